import type { KernelSetup } from "../kernel-flags.js";
import { findProject, tryCell } from "./engine.js";
import type { Finding } from "./finding.js";

/** Having bubblewrap proves little: containers and some distributions forbid the namespaces that it needs. */
export async function checkSandbox({ cwd, options }: KernelSetup): Promise<Finding> {
  // Any Python shows whether bubblewrap works, and the project's is not to be run.
  const python = (await findProject({ cwd, options })) ? "python3" : options.python;
  const trial = await tryCell({ cwd, options: { ...options, python, sandbox: options.sandbox ?? true } });
  if (trial.verdict === "ok") return { verdict: "ok", text: "a cell ran inside bubblewrap" };
  return { ...trial, verdict: options.sandbox ? "failed" : "warning" };
}
