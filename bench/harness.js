// Sampling and reporting for the scripts in subjects/.
import { readFileSync } from "node:fs";
import { startFloor } from "./contenders/floor.js";
import { startIpykernel } from "./contenders/ipykernel.js";
import { startOurs } from "./contenders/ours.js";

/**
 * Each starts a Python, evaluates `1+1` in it, and resolves to a session:
 * `{ startMs, pids, time(code), timeAbort(code), close() }`. Both timers resolve to `{ ms, streamed }`, the second
 * being the number of characters printed. `timeAbort` counts from an interrupt sent shortly after the first output.
 */
export const contenders = { ours: startOurs, floor: startFloor, ipykernel: startIpykernel };

/** Calls `use` with a fresh session of one contender. `options` are for our provisioner. */
export async function withSession(name, use, options) {
  const session = await contenders[name](options);
  try {
    return await use(session);
  } finally {
    await session.close();
  }
}

/** Calls `use` with a session of every contender, by name. */
export const withSessions = (use) =>
  withSession("ours", (ours) =>
    withSession("floor", (floor) => withSession("ipykernel", (ipykernel) => use({ ours, floor, ipykernel }))),
  );

/**
 * The median of `sample(name)` for each name in `turns`, which says how many samples it takes in a round.
 * The names take turns, in rotating order, so that a busy moment costs them all alike. One extra round warms up.
 */
export async function medians({ rounds, turns }, sample) {
  const names = Object.keys(turns);
  const samples = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const name of names) {
      for (let turn = 0; turn < turns[name]; turn++) {
        const value = await sample(name);
        if (round > 0) samples[name].push(value);
      }
    }
    names.push(names.shift());
  }
  return Object.fromEntries(names.map((name) => [name, median(samples[name])]));
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** A field of `/proc/<pid>/<file>` that is given in kB, as MB. */
export function megabytes(pid, file, field) {
  const [, kibibytes] = readFileSync(`/proc/${pid}/${file}`, "utf8").match(new RegExp(`^${field}:\\s+(\\d+) kB`, "m"));
  return (Number(kibibytes) * 1024) / 1e6;
}

/** Returns a function that stops watching and gives the longest gap between ticks of a 1 ms timer. */
export function watchEventLoop() {
  let longest = 0;
  let last = performance.now();
  const tick = () => {
    const now = performance.now();
    longest = Math.max(longest, now - last);
    last = now;
  };
  const timer = setInterval(tick, 1);
  return () => {
    clearInterval(timer);
    tick();
    return longest;
  };
}

/** Three significant digits. */
export const figure = (value) => Number(value.toPrecision(3)).toLocaleString("en-US", { maximumFractionDigits: 4 });

export const timesFloor = (limit) => (row) => ({
  text: `at most ${limit} × floor`,
  met: row.ours <= limit * row.floor,
  detail: ` (${(row.ours / row.floor).toFixed(2)} ×)`,
});

export const under = (limit) => (row) => ({ text: `under ${limit} ${row.unit}`, met: row.ours < limit, detail: "" });

/** Prints one row of the table. One without a target has no verdict. */
export function report(measure, row, target) {
  const { text = "", met, detail } = target?.(row) ?? {};
  const figures = Object.keys(contenders).map((name) => (name in row ? `${figure(row[name])} ${row.unit}` : ""));
  const verdict = target ? `${met ? "met" : "**missed**"}${detail}` : "";
  console.log(`| ${[measure, ...figures, text, verdict].join(" | ")} |`);
}
