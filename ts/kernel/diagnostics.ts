// What kernels publish on `node:diagnostics_channel`. No message has a cell's code or output.
import { channel } from "node:diagnostics_channel";
import type { ExecuteResult, KernelExit } from "./result.js";
import type { RestoreResult } from "./state-results.js";

/** The message of each channel, by what follows `ipython-provisioner:` in its name. Each also has the `sessionId`. */
export interface KernelDiagnostics {
  /** A kernel is ready. A spare has no `sessionId` yet. */
  start: { pid: number | undefined };
  /** That kernel has begun from saved state. */
  restore: Pick<RestoreResult, "restored" | "failed">;
  /** A cell has ended. */
  cell: Pick<ExecuteResult, "status" | "executionCount" | "durationMs"> & {
    timedOut: boolean;
    usage: ExecuteResult["usage"];
  };
  /** A kernel has ended though nobody asked it to. `cause` completes "The Python kernel …". */
  crash: KernelExit & { cause: string };
  /** A manager has saved a conversation and ended its kernel, which took `durationMs`. */
  evict: { reason: "idle" | "maxKernels" | "requested"; durationMs: number };
}

const CHANNELS = {
  start: channel("ipython-provisioner:start"),
  restore: channel("ipython-provisioner:restore"),
  cell: channel("ipython-provisioner:cell"),
  crash: channel("ipython-provisioner:crash"),
  evict: channel("ipython-provisioner:evict"),
};

/** `message` is called only if somebody listens. */
export function publish<Name extends keyof KernelDiagnostics>(
  name: Name,
  sessionId: string | undefined,
  message: () => KernelDiagnostics[Name],
): void {
  if (CHANNELS[name].hasSubscribers) CHANNELS[name].publish({ sessionId, ...message() });
}
