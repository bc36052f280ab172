import * as check from "../common/checks.js";
import { type IpythonKernelProvisionerOptions, kernelOptionsOf } from "../kernel/options.js";
import { type ConversationOptions, conversationChecks } from "./setup.js";

/** Options of a manager. Those of a provisioner apply to each of its kernels, whose `sessionId` is its conversation's id. */
export interface PythonKernelManagerOptions extends IpythonKernelProvisionerOptions {
  /** A working directory that all kernels share: the host's by default, or with `sandbox` a private one for each. */
  cwd?: string | undefined;
  /** Give each conversation a working directory under this folder, with a `history` that its files follow. */
  workspaceRoot?: string | undefined;
  /** Keep each conversation's state under this folder, so that it outlasts the host: `workspaceRoot` by default. */
  snapshotRoot?: string | undefined;
  /** Gives a conversation options of its own. It is called before each start, so also after an eviction. */
  configure?:
    | ((sessionId: string) => ConversationOptions | undefined | PromiseLike<ConversationOptions | undefined>)
    | undefined;
  /** A kernel that is idle for this long is saved and shut down: 30 minutes by default. */
  idleMs?: number | undefined;
  /** A conversation that has not been used for this long, and has no kernel, is deleted. Never by default. */
  expireAfterMs?: number | undefined;
  /** How many kernels there may be, spares included. No limit by default. */
  maxKernels?: number | undefined;
  /** How many conversations may wait while every kernel is busy. The next gets `QUEUE_FULL`. No limit by default. */
  maxWaiting?: number | undefined;
  /** How many kernels to start ahead of need. None by default. */
  spares?: number | undefined;
}

const checks: check.Checks<PythonKernelManagerOptions> = {
  ...conversationChecks,
  workspaceRoot: check.path,
  snapshotRoot: check.path,
  configure: check.callback,
  idleMs: check.numberFrom(0, "milliseconds"),
  expireAfterMs: check.numberFrom(1, "milliseconds"),
  maxKernels: check.numberFrom(1, "kernels"),
  maxWaiting: check.wholeFrom(0),
  spares: check.wholeFrom(0),
};

const checkEach = kernelOptionsOf<PythonKernelManagerOptions>(checks);
const checkUnshared = check.absent(
  "left out with `workspaceRoot`, which gives each conversation a folder on this machine",
);

/** Checks the options, and gives a copy. */
export function readOptions(options: PythonKernelManagerOptions): PythonKernelManagerOptions {
  checkEach(options, "options");
  if (options.workspaceRoot) for (const name of ["cwd", "launcher"] as const) checkUnshared(options[name], name);
  return check.pick(options, checks);
}
