// What a scenario did, and what went wrong.
import { inspect } from "node:util";

const MAX_FAULTS = 20;

const counts = new Map();
let faults = 0;

export function tally(what) {
  counts.set(what, (counts.get(what) ?? 0) + 1);
}

/** The counts since the last call, as a line. */
export function takeTally() {
  const line = [...counts].sort().map(([what, count]) => `${what} ${count}`);
  counts.clear();
  return line.join(", ");
}

/** Fails the run, which goes on to show what else is wrong. */
export function fault(what, ...details) {
  const lines = details.map((detail) => (typeof detail === "string" ? detail : inspect(detail, { depth: 4 })));
  console.error([`FAULT: ${what}`, ...lines].join("\n"));
  process.exitCode = 1;
  if (++faults === MAX_FAULTS) process.exit();
}
