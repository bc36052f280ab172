// What the host holds, and the check that a scenario gives it all back.
import { readdirSync, readlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { about, field, startedProcesses } from "./processes.js";
import { eventually } from "./promises.js";
import { fault } from "./report.js";

/** In MB. docs/soak.md says why these. */
const TOLERANCE = process.versions.bun ? { heap: 4, resident: 48 } : { heap: 2, resident: 16 };

/** Bun starts and ends these as it sees fit. */
const RUNTIME_THREADS = /^(Bun Pool|HeapHelper|JITWorker)/;
/** The engine's threads for slow work, which end after ten idle seconds. The baseline has none. */
const POOL_THREADS = /^tokio/;

export function descriptorsOf(pid) {
  return readdirSync(`/proc/${pid}/fd`).flatMap((number) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${number}`).replace(/:\[\d+\]$/, "");
    } catch {
      // The listing's own.
      return [];
    }
  });
}

export const threadsOf = (pid) => readdirSync(`/proc/${pid}/task`).map((id) => about(pid, `task/${id}/comm`).trim());

export const residentOf = (pid) => (field(pid, "RssAnon") * 1024) / 1e6;

export async function hostMemory() {
  // The addon's objects are finalized a turn after they are collected, which frees more.
  for (let round = 0; round < 3; round++) {
    globalThis.gc();
    await sleep(10);
  }
  return { heap: process.memoryUsage().heapUsed / 1e6, resident: residentOf(process.pid) };
}

async function measure() {
  const memory = await hostMemory();
  const held = {
    descriptors: descriptorsOf(process.pid),
    threads: threadsOf(process.pid).filter((name) => !RUNTIME_THREADS.test(name)),
    processes: startedProcesses(),
    "temporary files": readdirSync(tmpdir()),
  };
  return { memory, held };
}

/** What a warm-up leaves of processes and files is a leak already, so the baseline has none. */
export async function takeBaseline() {
  const { memory, held } = await measure();
  const threads = held.threads.filter((name) => !POOL_THREADS.test(name));
  return { memory, held: { ...held, threads, processes: [], "temporary files": [] } };
}

/** The items of `now` that are left when each of `before` has cancelled one. */
export function surplus(before, now) {
  const left = [...now];
  for (const item of before) if (left.includes(item)) left.splice(left.indexOf(item), 1);
  return left;
}

export const memoryLeaks = (before, now) =>
  Object.keys(TOLERANCE)
    .filter((kind) => now[kind] - before[kind] > TOLERANCE[kind])
    .map((kind) => `${kind} memory: ${growth(before[kind], now[kind])}, past the ${TOLERANCE[kind]} MB allowed`);

function leaks(baseline, now) {
  const extra = Object.entries(now.held).map(([kind, items]) => [kind, surplus(baseline.held[kind], items)]);
  const held = extra.filter(([, items]) => items.length > 0);
  const lines = held.map(([kind, items]) => `${kind}: ${items.length} more (${items.slice(0, 10).join(", ")})`);
  return [...lines, ...memoryLeaks(baseline.memory, now.memory)];
}

/** Waits for the baseline to return, and gives the last measurement. */
export async function returnTo(baseline) {
  let now;
  const isBack = async () => {
    now = await measure();
    return leaks(baseline, now).length === 0;
  };
  if (!(await eventually(isBack, 1000))) fault("the baseline did not return", ...leaks(baseline, now));
  return now;
}

export const growth = (before, now) => `${before.toFixed(1)} to ${now.toFixed(1)} MB`;

export function describeGrowth(baseline, now) {
  const memory = Object.entries(now.memory).map(([kind, size]) => `${kind} ${growth(baseline.memory[kind], size)}`);
  const held = Object.entries(now.held).map(
    ([kind, { length }]) => `${kind} ${baseline.held[kind].length} to ${length}`,
  );
  return [...memory, ...held].join(", ");
}
