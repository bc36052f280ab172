import type { CellOutput, ExecuteResult } from "../kernel/result.js";

/** One item of what a managed kernel's cell put out. */
export type ManagedOutput =
  | Exclude<CellOutput, { type: "error" }>
  | { type: "error"; error: { name: string; message: string; traceback: string[] } };

/** What a managed kernel's cell came to. */
export interface ManagedResult {
  ok: boolean;
  outputs: ManagedOutput[];
  stdout: string;
  stderr: string;
  executionCount: number;
}

/** A managed kernel's cell timed out, was aborted, or died. */
export class CellStoppedError extends Error {
  override name = "CellStoppedError";
  /** What the cell had put out by then. */
  readonly result: ManagedResult;

  constructor(message: string, result: ManagedResult) {
    super(message);
    this.result = result;
  }
}

export function toManagedResult({ status, outputs, stdout, stderr, executionCount }: ExecuteResult): ManagedResult {
  const renamed = outputs.map((output): ManagedOutput => {
    if (output.type !== "error") return output;
    const { ename: name, evalue: message, traceback } = output.error;
    return { type: "error", error: { name, message, traceback } };
  });
  return { ok: status === "ok", outputs: renamed, stdout, stderr, executionCount };
}

/** The result of a cell that ran to its end. For any other it throws. */
export function finished(cell: ExecuteResult, timeoutMs: number): ManagedResult {
  const result = toManagedResult(cell);
  if (cell.timedOut)
    throw new CellStoppedError(`Cell execution timed out after ${Math.round(timeoutMs / 1000)}s`, result);
  if (cell.status === "aborted") throw new CellStoppedError("Execution aborted", result);
  if (cell.kernelExit) throw new CellStoppedError("Python kernel died during execution", result);
  return result;
}
