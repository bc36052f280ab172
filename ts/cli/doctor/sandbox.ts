import type { KernelSetup } from "../kernel-flags.js";
import { checkPython } from "./engine.js";
import type { Finding } from "./finding.js";

/** Having bubblewrap proves little: containers and some distributions forbid the namespaces that it needs. */
export async function checkSandbox({ cwd, options }: KernelSetup): Promise<Finding> {
  const trial = await checkPython({ cwd, options: { ...options, sandbox: options.sandbox ?? true } });
  if (trial.verdict === "ok") return { verdict: "ok", text: "a cell ran inside bubblewrap" };
  return { ...trial, verdict: options.sandbox ? "failed" : "warning" };
}
