// Every call into the package goes through `watch`, which holds its promise to a deadline.
import { setTimeout as sleep } from "node:timers/promises";
import { fault, tally } from "./report.js";

/** It only ends a hang: on a busy machine, fifty kernels can keep each other waiting for a long time. */
export const DEADLINE_MS = 120_000;

const pending = new Set();

const watchdog = setInterval(() => {
  const late = [...pending].filter(({ since }) => performance.now() - since > DEADLINE_MS);
  if (late.length === 0) return;
  fault(`no answer within ${DEADLINE_MS / 1000} s`, ...late.map(({ what }) => what));
  process.exit();
}, 1000);

/** `call` gets a wrapper for the callbacks that it passes, none of which may run once its promise has settled. */
export async function watch(what, call) {
  const entry = { what, since: performance.now() };
  const whilePending =
    (callback) =>
    (...args) =>
      pending.has(entry) ? callback(...args) : fault(`a callback ran after its promise had settled: ${what}`, args);
  pending.add(entry);
  tally("promises");
  try {
    return await call(whilePending);
  } finally {
    pending.delete(entry);
  }
}

/** Runs a cell, with its callbacks watched. */
export function execute(what, python, code, options) {
  return watch(`${what}: execute(${JSON.stringify(code)})`, (whilePending) => {
    const wrap = ([name, value]) => [name, typeof value === "function" ? whilePending(value) : value];
    return python.execute(code, options && Object.fromEntries(Object.entries(options).map(wrap)));
  });
}

/** Polls for something that has no event, and says whether it came. */
export async function eventually(condition, everyMs = 5) {
  const deadline = performance.now() + DEADLINE_MS;
  while (!(await condition())) {
    if (performance.now() > deadline) return false;
    await sleep(everyMs);
  }
  return true;
}

export function stopWatching() {
  clearInterval(watchdog);
  if (pending.size > 0) fault("promises were left pending", ...[...pending].map(({ what }) => what));
}
