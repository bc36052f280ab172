import * as check from "../../common/checks.js";
import { kernelOptionsOf } from "../../kernel/options.js";
import { ipythonChecks } from "../../tools/ipython-options.js";
import type { IpythonToolOptions } from "../../tools/ipython-types.js";

/** The options of the `ipython` tool, for each conversation's kernel. `history` is on by default. */
export interface PythonExtensionOptions extends Omit<IpythonToolOptions, "provisioner" | "snapshotDir" | "sessionId"> {
  /** Where conversations keep their state: `ipython/` beside pi's session files by default. */
  snapshotRoot?: string | undefined;
  /** Whether cells can call pi's other tools as `tool.NAME(...)`. True by default. */
  harnessTools?: boolean | undefined;
}

const shared = check.absent(
  "left out, since each conversation has its own kernel and state. `snapshotRoot` says where they are kept",
);

const checks = {
  ...ipythonChecks,
  snapshotRoot: check.path,
  harnessTools: check.boolean,
  snapshotDir: shared,
  provisioner: shared,
  sessionId: check.absent("left out, since each kernel has the id of its session in pi"),
  cwd: check.absent("left out, since each kernel runs in the folder of its session in pi"),
};

const checkOptions = kernelOptionsOf<typeof checks>(checks);

/** Checks the options, and fills in the defaults. */
export function withDefaults(options: PythonExtensionOptions): PythonExtensionOptions {
  checkOptions(options, "options");
  return { history: true, harnessTools: true, ...check.pick(options, checks) };
}

/** A copy of the options that the `ipython` tool takes. */
export const toolOptionsIn = (options: IpythonToolOptions): IpythonToolOptions => check.pick(options, ipythonChecks);
