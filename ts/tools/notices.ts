import { MAX_CHARS } from "../common/defaults.js";
import type { ExecuteResult, FormattedResult } from "../index.js";
import { hasRun } from "../kernel/result.js";
import { formatForTool, type ToolFormatOptions } from "../report/format.js";

const MIN_CELL_CHARS = 1000;
const MAX_NAMES = 30;

/** How many characters are left for a cell's text after the tool's `own`. */
export function roomBeside(own: string, maxChars = MAX_CHARS): number {
  return Math.max(maxChars - own.length, Math.min(maxChars, MIN_CELL_CHARS));
}

/** The first few of `names`, and a count of the rest. */
export function listOf(names: string[]): string {
  const more = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : "";
  return names.slice(0, MAX_NAMES).join(", ") + more;
}

/** @internal Formats a cell between a tool's own lines, which count toward the same budget and are never cut. */
export async function withPreface(
  notices: (string | false | undefined)[],
  cell: ExecuteResult,
  options: ToolFormatOptions = {},
  lastLine?: string,
): Promise<FormattedResult> {
  const preface = notices.map((notice) => (notice ? `${notice}\n` : "")).join("");
  const ending = lastLine ? `\n${lastLine}` : "";
  const own = preface + ending;
  const { maxBytes, maxLines } = options;
  const { text, images } = await formatForTool(cell, {
    ...options,
    maxChars: roomBeside(own),
    ...(maxBytes && { maxBytes: maxBytes - Buffer.byteLength(own) }),
    ...(maxLines && { maxLines: maxLines - (own.split("\n").length - 1) }),
  });
  return { text: preface + (ending ? text.replace(/\n$/, "") : text) + ending, images };
}

/** Says what became of the variables of a cell that was interrupted. A death's own error says so already. */
export function noteSurvival(cell: ExecuteResult, hasKernel: boolean): void {
  if (cell.status !== "aborted" || cell.kernelExit || !hasRun(cell)) return;
  const notice = hasKernel ? "The kernel is still running, and keeps its variables." : "The kernel was shut down.";
  cell.notices = [...(cell.notices ?? []), notice];
}
