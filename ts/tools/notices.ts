import type { ExecuteResult, FormattedResult, formatForModel } from "../index.js";

const maxChars = 30_000;

/** Formats a cell after a tool's own notices, which count toward the same budget and are never cut. */
export function withPreface(
  notices: (string | false | undefined)[],
  format: typeof formatForModel,
  cell: ExecuteResult,
): FormattedResult {
  const preface = notices.map((notice) => (notice ? `${notice}\n` : "")).join("");
  const { text, images } = format(cell, { maxChars: Math.max(maxChars - preface.length, 1000) });
  return { text: preface + text, images };
}

/** Says what became of the variables of a cell that was interrupted. A death's own error says so already. */
export function noteSurvival(cell: ExecuteResult, hasKernel: boolean): void {
  if (cell.status !== "aborted" || cell.kernelExit || cell.executionCount === 0) return;
  const notice = hasKernel ? "The kernel is still running, and keeps its variables." : "The kernel was shut down.";
  cell.notices = [...(cell.notices ?? []), notice];
}
