import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { IpythonKernelProvisioner } from "ipython-provisioner";
import { test as base } from "../environment/support.js";
import { evaluate, type ProvisionerOptions, py, type Runner } from "../support/index.js";

interface Fixtures {
  /** The kernels' working directory. The rest of `dir` is outside of their sandbox. */
  work: string;
  /** Makes a provisioner in `work`, with a sandbox unless the options say otherwise. */
  confine: (options?: ProvisionerOptions) => IpythonKernelProvisioner;
}

export const test = base.extend<Fixtures>({
  work: async ({ dir }, use) => {
    mkdirSync(join(dir, "work"));
    await use(join(dir, "work"));
  },
  confine: ({ provision, work }, use) => use((options) => provision({ sandbox: true, ...options }, work)),
});

/** A string as a Python literal. */
export const quoted = (text: string): string => JSON.stringify(text);

/** Whether a statement gets through, rather than raising `OSError`. */
export async function succeeds(python: Runner, statement: string): Promise<boolean> {
  const code = py`
    import os, socket
    try: ${statement}; _worked = True
    except OSError: _worked = False
    _worked`;
  return (await evaluate(python, code)) === "True";
}

export const reads = (python: Runner, path: string) => succeeds(python, `open(${quoted(path)}).read()`);
export const writes = (python: Runner, path: string) => succeeds(python, `open(${quoted(path)}, "w").close()`);

/** Python that leaves a shell script at `path`, as a cell could. */
export const leavesProgram = (path: string, script: string): string => py`
  import os
  os.makedirs(os.path.dirname(${quoted(path)}), exist_ok=True)
  if os.path.lexists(${quoted(path)}): os.remove(${quoted(path)})
  with open(${quoted(path)}, "w") as _file: _file.write(${quoted(`#!/bin/sh\n${script}\n`)})
  os.chmod(${quoted(path)}, 0o755)`;
