import * as check from "../common/checks.js";

/** A Python package that is imported and bound in every kernel. */
export interface PythonSkillRuntimeInfo {
  /** The harness's own label. The kernel does not use it. */
  name: string;
  /** What it is imported as, and bound under. */
  importName: string;
  /** The package, or a project that holds it directly or under `src/`. Not needed if it is installed. */
  packagePath?: string | undefined;
}

const checkSkill = check.fieldsOf<PythonSkillRuntimeInfo>({
  name: check.string,
  importName: check.string,
  packagePath: check.path,
});
const checkImportName = check.expecting(
  "the name of a Python module",
  (name) => check.isSystemText(name) && name !== "",
);

export const checkSkills = check.arrayOf((skill, name) => {
  checkSkill(skill, name);
  checkImportName((skill as PythonSkillRuntimeInfo).importName, `${name}.importName`);
});

/** Python that calls a function of `prelude/helpers/skills.py`. */
export function skillsCode(skills: readonly PythonSkillRuntimeInfo[], call: "bind" | "bind_again"): string {
  const json = JSON.stringify(skills.map(({ importName, packagePath }) => ({ importName, packagePath })));
  // A JSON string is also a Python string, so no name or path can become code.
  return `__import__("_ipython_provisioner.helpers.skills", fromlist=["bind"]).${call}(${JSON.stringify(json)})`;
}
