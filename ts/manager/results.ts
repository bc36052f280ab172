import type { ErrorCode } from "../common/error-codes.js";
import type { CellOutput, ExecuteResult, KernelRestart } from "../kernel/result.js";

/** One item of what a managed kernel's cell put out. */
export type ManagedOutput =
  | Exclude<CellOutput, { type: "error" }>
  | {
      /** Distinguishes it from the other kinds. */
      type: "error";
      /** The exception's class, its message, and the lines of its traceback. */
      error: { name: string; message: string; traceback: string[] };
    };

/** The result of a managed kernel's cell. */
export interface ManagedResult {
  /** The cell ran to its end without an exception. */
  ok: boolean;
  /** Everything in order. Figures are `display` outputs, and an exception comes last. */
  outputs: ManagedOutput[];
  /** All that went to stdout, as one text within `maxOutputChars`. */
  stdout: string;
  /** The same for stderr. The traceback is in `outputs`. */
  stderr: string;
  /** Numbers the cells from 1. */
  executionCount: number;
  /** What was written between cells, or by an earlier cell's thread or task. Absent if nothing was. */
  backgroundOutput?: string;
  /** The kernel has replaced another, and this says what became of the variables. */
  restart?: KernelRestart;
}

/** A managed kernel's cell timed out, was aborted, or died. */
export class CellStoppedError extends Error {
  /** Identifies the error where `instanceof` cannot, as between two copies of the package. */
  override name = "CellStoppedError";
  /** `TIMED_OUT`, `ABORTED` or `KERNEL_DIED`. */
  readonly code: ErrorCode;
  /** What the cell had put out by then. */
  readonly result: ManagedResult;

  /** Both `message` and `code` say which of the three it was. */
  constructor(message: string, result: ManagedResult, code: ErrorCode = "ABORTED") {
    super(message);
    this.code = code;
    this.result = result;
  }
}

function toManagedResult(cell: ExecuteResult): ManagedResult {
  const { status, outputs, stdout, stderr, executionCount, backgroundOutput, restart } = cell;
  const renamed = outputs.map((output): ManagedOutput => {
    if (output.type !== "error") return output;
    const { ename: name, evalue: message, traceback } = output.error;
    return { type: "error", error: { name, message, traceback } };
  });
  const result = { ok: status === "ok", outputs: renamed, stdout, stderr, executionCount };
  return { ...result, ...(backgroundOutput && { backgroundOutput }), ...(restart && { restart }) };
}

/** The result of a cell that ran to its end. For any other it throws. */
export function finished(cell: ExecuteResult, timeoutMs: number): ManagedResult {
  const result = toManagedResult(cell);
  if (cell.timedOut)
    throw new CellStoppedError(`Cell execution timed out after ${Math.round(timeoutMs / 1000)}s`, result, "TIMED_OUT");
  if (cell.status === "aborted") throw new CellStoppedError("Execution aborted", result);
  if (cell.kernelExit) throw new CellStoppedError("Python kernel died during execution", result, "KERNEL_DIED");
  return result;
}
