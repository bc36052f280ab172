import { checkSkills, type PythonSkillRuntimeInfo, skillsCode } from "../host/skills.js";

/** Python that binds the helpers and these skills again, for a kernel whose cells have overwritten them. */
export function buildRlmBootstrapCode(skills: readonly PythonSkillRuntimeInfo[] = []): string {
  checkSkills(skills, "skills");
  return skillsCode(skills, "bind_again");
}
