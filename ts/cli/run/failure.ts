import { constants } from "node:os";
import type { ExecuteResult } from "../../index.js";
import type { Source, SourceCell } from "./source.js";

/** How a run ends before its last cell has succeeded. */
export interface Ending {
  status: number;
  /** For stderr. */
  message?: string;
}

/** The exit status that the `timeout` command uses. */
const TIMED_OUT = 124;
const FRAME = /File "<cell (\d+)>", line (\d+)/g;

/** The exit status that a shell reports for a process that this signal ended. */
const statusOfSignal = (name: string): number => 128 + (constants.signals[name as NodeJS.Signals] ?? 0);

/** What a cell that did not succeed means for the run. `ran` has the cells so far, by their execution count. */
export function endingOf(
  result: ExecuteResult,
  source: Source,
  cell: SourceCell,
  ran: Map<number, SourceCell>,
): Ending {
  const { error, kernelExit, status, systemExit, timedOut } = result;
  if (status === "error") {
    if (error && systemExit) return { status: systemExit.code & 0xff, message: systemExit.prints ? error.evalue : "" };
    if (typeof kernelExit?.code === "number") {
      if (kernelExit.code === 0) return { status: 0 };
      return {
        status: kernelExit.code,
        message: `${place(source, cell)}: Python exited with status ${kernelExit.code}`,
      };
    }
  }

  const traceback = error?.traceback.join("\n") ?? "";
  const line = lineIn(traceback, result.executionCount);
  const inFile = traceback.replace(FRAME, (frame, count: string, number: string) => {
    const owner = ran.get(Number(count));
    if (!owner) return frame;
    return `File "${source.path}", ${source.kind === "notebook" ? `cell ${owner.number}, ` : ""}line ${number}`;
  });
  const ending = (code: number, what: string): Ending => ({
    status: code,
    message: [inFile, `${place(source, cell, line)}: ${what}`].filter(Boolean).join("\n\n"),
  });
  if (timedOut) return ending(TIMED_OUT, "timed out");
  if (status === "aborted") return ending(statusOfSignal("SIGINT"), "interrupted");
  if (kernelExit?.signal) return ending(statusOfSignal(kernelExit.signal), `Python was ended by ${kernelExit.signal}`);
  return ending(1, `failed with ${error?.ename}`);
}

/**
 * The line of the cell's top-level statement that was running. In a chain of exceptions, the last is the one that ended
 * it.
 */
function lineIn(traceback: string, count: number): string | undefined {
  const frames = [...traceback.matchAll(/^[ +|]*File "<cell (\d+)>", line (\d+)(, in <module>)?/gm)];
  const own = frames.filter((frame) => Number(frame[1]) === count);
  return (own.findLast((frame) => frame[3]) ?? own.at(-1))?.[2];
}

function place(source: Source, cell: SourceCell, line?: string): string {
  return `${source.path}, cell ${cell.number}${line ? `, line ${line}` : ""}`;
}
