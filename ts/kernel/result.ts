import type { StreamName } from "./options.js";

/** Content by MIME type. Binary content is base64, and JSON content is parsed. */
export interface MimeBundle {
  "text/plain": string;
  [mimeType: string]: unknown;
}

/** A Python exception, or `KernelDied`. */
export interface CellError {
  ename: string;
  evalue: string;
  /** Lines which, joined with newlines, read as Python's own traceback. */
  traceback: string[];
}

/** One item of what a cell put out. */
export type CellOutput =
  | { type: "stream"; name: StreamName; data: MimeBundle }
  | { type: "display"; data: MimeBundle }
  | { type: "result"; data: MimeBundle }
  | { type: "error"; error: CellError };

/** How a kernel's process ended. */
export interface KernelExit {
  code: number | null;
  /** A name such as `SIGSEGV`. */
  signal: string | null;
}

/** A variable that did not come back, and why. */
export interface LostVariable {
  name: string;
  reason: string;
}

/** Why the kernel is a new one, and what became of the old one's variables. */
export interface KernelRestart {
  reason: "crash" | "killed" | "requested";
  restored: string[];
  lost: LostVariable[];
}

/** What a cell came to. An optional field with nothing in it is absent. */
export interface ExecuteResult {
  status: "ok" | "error" | "aborted";
  stdout: string;
  stderr: string;
  durationMs: number;
  /** Numbers the cells from 1, across restarts. A cell that never ran has the number of the last that did. */
  executionCount: number;
  /** Everything in order. Between stdout and stderr the order is approximate. */
  outputs: CellOutput[];
  /** The `repr` of a final expression that is not None. */
  result?: string;
  /** For an aborted cell, where it was when it stopped. */
  error?: CellError;
  /** What was written between cells, or by an earlier cell's thread or task. */
  backgroundOutput?: string;
  /** A file with the whole text, when something was cut. */
  fullOutputPath?: string;
  timedOut?: boolean;
  /** The cell was aborted, but has not stopped. */
  stillRunning?: boolean;
  /** The kernel died or was killed during this cell. */
  kernelExit?: KernelExit;
  /** This is the first result of a kernel that replaced another. */
  restart?: KernelRestart;
}

/** `CellResult` in `src/kernel/result.rs`. */
export interface NativeResult extends Omit<ExecuteResult, "outputs" | "error"> {
  outputs: { type: "stream"; name: StreamName; text: string }[];
  error?: { ename: string; evalue: string; traceback: string };
}

/** Completes the engine's object in place, to spare every round trip a copy. */
export function toExecuteResult(native: NativeResult): ExecuteResult {
  const { outputs, error } = native;
  const cell = native as unknown as ExecuteResult;
  cell.outputs = outputs.map(({ type, name, text }) => ({ type, name, data: { "text/plain": text } }));
  if (cell.result !== undefined) cell.outputs.push({ type: "result", data: { "text/plain": cell.result } });
  if (error) {
    cell.error = { ...error, traceback: error.traceback.split("\n") };
    cell.outputs.push({ type: "error", error: cell.error });
  }
  return cell;
}
