import type { ExecuteResult } from "../kernel/result.js";
import type { KernelExecuteResult } from "./types.js";

const INTERRUPTED = 130;
const KILLED = -1;

/** For a call whose cell never ran. */
export const emptyResult = (): KernelExecuteResult => ({
  exitCode: 0,
  cancelled: false,
  timedOut: false,
  kernelKilled: false,
  error: null,
  stdout: "",
  stderr: "",
  displays: [],
  variables: [],
  restarted: false,
  addedPackages: [],
});

export const cancelledStart = (): KernelExecuteResult => ({ ...emptyResult(), exitCode: INTERRUPTED, cancelled: true });

export function failedStart({ message: value }: Error, kernelKilled: boolean): KernelExecuteResult {
  const error = { name: "StartupError", value, traceback: `StartupError: ${value}` };
  return { ...emptyResult(), exitCode: 1, kernelKilled, error, stderr: `${error.traceback}\n` };
}

export function cutByShutdown(result: KernelExecuteResult): KernelExecuteResult {
  return { ...result, exitCode: KILLED, cancelled: true, kernelKilled: true, variables: [] };
}

/** Its `stderr` is the cell's, then the `notice`, then what Python would have printed as it ended. */
export function fromCell(cell: ExecuteResult, notice: string): KernelExecuteResult {
  const { exitText, ...outcome } = outcomeOf(cell);
  const closing = [notice, exitText].map((text) => text && `${text}\n`).join("");
  const gap = closing && cell.stderr && !cell.stderr.endsWith("\n") ? "\n" : "";
  return {
    ...emptyResult(),
    ...outcome,
    stdout: (cell.backgroundOutput ?? "") + cell.stdout,
    stderr: cell.stderr + gap + closing,
    displays: cell.outputs.flatMap((it) =>
      it.type === "display" || it.type === "result" ? [it.data["text/plain"]] : [],
    ),
  };
}

function outcomeOf({ status, error, kernelExit, systemExit, timedOut = false }: ExecuteResult) {
  const flags = { cancelled: status === "aborted" || Boolean(kernelExit), timedOut, kernelKilled: Boolean(kernelExit) };
  if (error && systemExit && !flags.cancelled) {
    return { ...flags, exitCode: systemExit.code, error: null, exitText: systemExit.prints ? error.evalue : "" };
  }
  const failure = error ? { name: error.ename, value: error.evalue, traceback: error.traceback.join("\n") } : null;
  const isInterrupted = flags.cancelled || error?.ename === "KeyboardInterrupt";
  const exitCode = kernelExit ? KILLED : isInterrupted ? INTERRUPTED : error ? 1 : 0;
  return { ...flags, exitCode, error: failure, exitText: failure?.traceback ?? "" };
}
