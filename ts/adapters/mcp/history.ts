// What a model is told of its cells when it goes back among them.

import type { Checkpoint } from "../../index.js";

const RECENT_CELLS = 5;
const START = /^.{0,60}/u;

function quote({ cell, code, status }: Checkpoint): string {
  const whole = code.trim();
  const start = whole.match(START)?.[0];
  return `${cell} \`${start}${start === whole ? "" : " ..."}\`${status === "ok" ? "" : ` (${status})`}`;
}

function listed(heading: string, cells: Checkpoint[]): string[] {
  const earlier = cells.length > RECENT_CELLS ? [`${cells.length - RECENT_CELLS} earlier`] : [];
  return cells.length > 0 ? [`${heading}: ${[...earlier, ...cells.slice(-RECENT_CELLS).map(quote)].join(", ")}`] : [];
}

/** A line each for the cells that were taken back, those that were brought back, and those in effect now. */
export function describeMove(before: Checkpoint[], after: Checkpoint[]): string[] {
  const wasUndone = new Set(before.filter(({ undone }) => undone).map(({ cell }) => cell));
  const moved = after.filter(({ cell, undone = false }) => undone !== wasUndone.has(cell));
  const [undone, inEffect] = [(each: Checkpoint) => each.undone, (each: Checkpoint) => !each.undone];
  return [
    ...listed("Cells taken back", moved.filter(undone)),
    ...listed("Cells brought back", moved.filter(inEffect)),
    ...listed("Cells in effect (give `to` a number to go to the state after it)", after.filter(inEffect)),
  ];
}
