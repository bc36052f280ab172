// 200 conversations with pandas state share 20 kernels under 20 callers. Every answer is checked.
import assert from "node:assert/strict";
import { subscribe } from "node:diagnostics_channel";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PythonKernelManager } from "ipython-provisioner";
import { report } from "../harness.js";

const [CONVERSATIONS, KERNELS, CALLERS, ROWS, WARM_CALLS] = [200, 20, 20, 100_000, 3];

const LOADS = `import numpy, pandas
sales = pandas.DataFrame({"shop": numpy.arange(${ROWS}) % 50, "amount": numpy.full(${ROWS}, float(seed))})`;
const ADDS = "sales['amount'] += 1\nint(sales.groupby('shop').amount.sum().sum())";

const workspaceRoot = mkdtempSync(join(tmpdir(), "ipython-provisioner-bench-"));
const manager = new PythonKernelManager({ workspaceRoot, maxKernels: KERNELS });
const totals = Array.from({ length: CONVERSATIONS }, (_, seed) => seed);

/** When each conversation's latest kernel was ready. */
const startedAt = new Map();
subscribe("ipython-provisioner:start", ({ sessionId }) => startedAt.set(sessionId, performance.now()));
const evictions = [];
subscribe("ipython-provisioner:evict", ({ durationMs }) => evictions.push({ ms: durationMs }));

async function visitAll(visit) {
  let next = 0;
  const call = async () => {
    while (next < CONVERSATIONS) await visit(next++);
  };
  await Promise.all(Array.from({ length: CALLERS }, call));
}

async function add(index) {
  const began = performance.now();
  const cell = await (await manager.client(`${index}`)).execute(ADDS);
  totals[index] += 1;
  assert.deepEqual([cell.result, cell.restart?.lost ?? []], [`${totals[index] * ROWS}`, []]);
  const startMs = Math.max(startedAt.get(`${index}`) - began, 0);
  return { ms: performance.now() - began, startMs, cellMs: cell.durationMs, cpuMs: cell.usage.cpuMs };
}

await visitAll(async (seed) => (await manager.client(`${seed}`)).execute(LOADS, { inputs: { seed } }));
evictions.length = 0;
const calls = [];
await visitAll(async (index) => {
  for (let turn = 0; turn <= WARM_CALLS; turn += 1) calls.push(await add(index));
});
const crowded = {
  warm: calls.filter((call) => !call.startMs),
  evicted: calls.filter((call) => call.startMs),
  "an eviction": [...evictions],
};

const alone = { warm: [], evicted: [] };
for (let index = 0; index < 20; index += 1) {
  alone.evicted.push(await add(index));
  alone.warm.push(await add(index));
}
await manager.shutdownAll();
rmSync(workspaceRoot, { recursive: true });

const at = (share, samples) => samples.toSorted((a, b) => a.ms - b.ms)[Math.ceil(share * samples.length) - 1];
const row = (measure, ms) => report(measure, { ours: ms, unit: "ms" });
for (const [kind, samples] of Object.entries(crowded)) {
  row(`200 conversations, 20 callers: ${kind}, median`, at(0.5, samples).ms);
  row(`200 conversations, 20 callers: ${kind}, 99th percentile`, at(0.99, samples).ms);
}
const worst = at(1, calls);
row("the worst call", worst.ms);
row("the worst call: until its kernel was ready", worst.startMs);
row("the worst call: its cell", worst.cellMs);
row("the worst call: CPU time of its cell", worst.cpuMs);
for (const [kind, samples] of Object.entries(alone))
  row(`200 conversations, one caller: ${kind}, median`, at(0.5, samples).ms);
