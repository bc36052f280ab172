import type { FileChange, UndoneFiles } from "../files/changes.js";
import type { CellResult, Cut, NoticeKind, Output, Part } from "../native/generated/kernel.js";
import type { RlmCellResult } from "../rlm/cell.js";
import { readEmitted } from "../rlm/emitted.js";
import type { CellChanges } from "./inspection.js";
import type { StreamName } from "./options.js";
import {
  type DisplayOutput,
  imagesIn,
  type KernelAttachment,
  type MimeBundle,
  toBundle,
  toDisplay,
} from "./outputs.js";
import type { Exactness, LostVariable } from "./state-results.js";

/** A Python exception, or `KernelDied`. */
export interface CellError {
  /** The name of the exception's class. */
  ename: string;
  /** Its message, as `str()` gives it. */
  evalue: string;
  /** Lines which, joined with newlines, read as Python's own traceback. */
  traceback: string[];
}

/** One item of what a cell put out. */
export type CellOutput =
  | {
      type: "stream";
      name: StreamName;
      data: MimeBundle;
      /** @internal */
      cut?: Cut;
    }
  | DisplayOutput
  | {
      type: "result";
      data: MimeBundle;
      /** @internal */
      cut?: Cut;
    }
  | { type: "error"; error: CellError };

/** How a kernel's process ended. */
export interface KernelExit {
  /** The exit status. Null if a signal ended the process. */
  code: number | null;
  /** A name such as `SIGSEGV`. */
  signal: string | null;
}

/** Why the kernel is a new one, and what became of the old one's variables. */
export interface KernelRestart extends Exactness {
  /** The old one died by itself, was killed, or was shut down in good order. */
  reason: "crash" | "killed" | "requested";
  /** The variables that came back from a snapshot. */
  restored: string[];
  /** The variables that did not, each with the reason. */
  lost: LostVariable[];
  /** The cell that the variables are from, when later cells had finished and were not saved. */
  asOfCell?: number;
  /** How many such cells there were. */
  missingCells?: number;
}

/** What a cell used: in the kernel, and except on Windows in the child processes that it waited for. */
export interface CellUsage {
  /** Of all threads, so it can exceed `durationMs`. */
  cpuMs: number;
  /** The most that one of those processes held, earlier variables included. Off Linux, since the kernel began. */
  peakMemoryBytes: number;
}

/** A cell's result. An optional field with nothing in it is absent. */
export interface ExecuteResult extends RlmCellResult {
  /** `error` is an exception or a death. `aborted` is a stop by a signal or a timeout. */
  status: "ok" | "error" | "aborted";
  /** What the cell and its child processes wrote there. Past `maxOutputChars`, only the start and the end. */
  stdout: string;
  /** The same for stderr, with the `notices`. The traceback is in `error`. */
  stderr: string;
  /** How long the cell ran, without its wait in the queue. 0 only if it never ran. */
  durationMs: number;
  /** What it used. Absent if the kernel did not see it end. */
  usage?: CellUsage;
  /** Numbers the cells from 1, across restarts. A cell that never ran has the number of the last that did. */
  executionCount: number;
  /** Everything in order. Between stdout and stderr the order is approximate, and goes by whole lines. */
  outputs: CellOutput[];
  /** The `repr` of a final expression that is not None. */
  result?: string;
  /** For an aborted cell, where it was when it stopped. */
  error?: CellError;
  /** @internal How a script would have ended, if `error` is a `SystemExit`. With `prints`, its message is shown. */
  systemExit?: { code: number; prints: boolean };
  /** What was written between cells, or by an earlier cell's thread or task. */
  backgroundOutput?: string;
  /** A file with the whole text, when something was cut. */
  fullOutputPath?: string;
  /** @internal Where `formatForModel` keeps what it cuts. A field, so that a copy of the result has it too. */
  outputFolder?: string;
  /** @internal Of the traceback, with its lines joined. */
  tracebackCut?: Cut;
  /** @internal Of `backgroundOutput`. */
  backgroundCut?: Cut;
  /** Every PNG, JPEG, GIF and WebP that was displayed, and what skills attached. */
  attachments?: KernelAttachment[];
  /** The cell failed with `rollbackOnError` set, and the variables are as they were before it. */
  rolledBack?: boolean;
  /** Whether that brought the whole process back, rather than its variables alone. */
  exact?: boolean;
  /** Why not, as a phrase that can follow "because". */
  inexactReason?: string;
  /** The abort came from `timeoutMs`. */
  timedOut?: boolean;
  /** The cell was aborted, but has not stopped. */
  stillRunning?: boolean;
  /** The kernel died or was killed during this cell. */
  kernelExit?: KernelExit;
  /** This is the first result of a kernel that replaced another. */
  restart?: KernelRestart;
  /** With `reportChanges`, if the kernel saw the cell end: what it did, before any rollback. */
  changes?: CellChanges;
  /** Those of `changes.added` that hold a module, or a module's class or function. */
  imported?: string[];
  /** With `reportFiles`: what the cell did to the files under `cwd`, before any rollback. Sorted by path. */
  files?: FileChange[];
  /** Why that is not known, as a phrase that can follow "because". */
  filesUnknown?: string;
  /** With `history.files`: what the rollback did to the files. */
  rolledBackFiles?: UndoneFiles;
  /** The lines that we added to stderr about the cell's fate and the kernel's state, without their brackets. */
  notices?: string[];
  /** @internal What each of `notices` is about. */
  noticeKinds?: NoticeKind[];
}

export const neverRan = (): ExecuteResult => ({
  status: "aborted",
  stdout: "",
  stderr: "",
  durationMs: 0,
  executionCount: 0,
  outputs: [],
});

/** False of a cell that was aborted before its turn. `executionCount` cannot tell, since it repeats the last number. */
export const hasRun = (cell: ExecuteResult): boolean => cell.status !== "aborted" || cell.durationMs > 0;

/** @internal Whether a model is told that the cell succeeded. As in a script, `sys.exit(0)` is a success. */
export const hasSucceeded = ({ status, systemExit }: ExecuteResult): boolean =>
  status === "ok" || (status === "error" && systemExit?.code === 0);

function append<Item>(list: Item[] | undefined, item: Item): Item[] {
  list?.push(item);
  return list ?? [item];
}

function attachImages(cell: ExecuteResult, parts: Part[]): void {
  for (const image of imagesIn(parts)) cell.attachments = append(cell.attachments, image);
}

type OnStream = ((chunk: string, name: StreamName) => void) | undefined;

/** Adds a line to stderr, once, however often a cell repeats its mistake. */
function reportDropped(cell: ExecuteResult, line: string, onStream: OnStream): void {
  if (cell.stderr.includes(line)) return;
  const text = cell.stderr === "" || cell.stderr.endsWith("\n") ? line : `\n${line}`;
  cell.stderr += text;
  cell.outputs.push({ type: "stream", name: "stderr", data: { "text/plain": text } });
  onStream?.(text, "stderr");
}

function place(cell: ExecuteResult, output: Output, onStream: OnStream): void {
  switch (output.type) {
    case "stream":
      cell.outputs.push({
        type: "stream",
        name: output.name,
        data: { "text/plain": output.text },
        ...(output.cut && { cut: output.cut }),
      });
      break;
    case "display":
      cell.outputs.push(toDisplay(output.parts));
      attachImages(cell, output.parts);
      break;
    case "data": {
      const emitted = readEmitted(output.data);
      if ("diff" in emitted) cell.diffs = append(cell.diffs, emitted.diff);
      else if ("attachment" in emitted) cell.attachments = append(cell.attachments, emitted.attachment);
      else if ("message" in emitted) cell.sentAgentMessages = append(cell.sentAgentMessages, emitted.message);
      else reportDropped(cell, `[An output of type ${output.data.mime} was dropped: ${emitted.problem}.]\n`, onStream);
      break;
    }
  }
}

/** Completes the engine's object in place, to spare every round trip a copy. */
export function toExecuteResult(native: CellResult, onStream?: OnStream): ExecuteResult {
  const { outputs, error, resultParts, resultCut } = native;
  // The other fields are public as they are, and this assignment checks that their types agree.
  const unchanged: Omit<ExecuteResult, "outputs" | "error"> = native;
  const cell = unchanged as ExecuteResult;
  cell.outputs = [];
  for (const output of outputs) place(cell, output, onStream);
  if (resultParts) {
    delete native.resultParts;
    attachImages(cell, resultParts);
  }
  if (cell.result !== undefined || resultParts) {
    const data = { ...(resultParts && toBundle(resultParts)), "text/plain": cell.result ?? "" };
    cell.outputs.push({ type: "result", data, ...(resultCut && { cut: resultCut }) });
    if (resultCut) delete native.resultCut;
  }
  if (error) {
    cell.error = { ...error, traceback: error.traceback.split("\n") };
    cell.outputs.push({ type: "error", error: cell.error });
  }
  return cell;
}
