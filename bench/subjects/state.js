// Saving and restoring, beside `dill.dumps(value, recurse=True)` for each variable, as other agent kernels do it.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { FORKS, run, time } from "../cells.js";
import { medians, megabytes, report, timesFloor, under } from "../harness.js";

const makeData = (scale) => `
import numpy, pandas
frame = pandas.DataFrame(numpy.random.default_rng(0).random((${4_000_000 * scale}, 8)))
rows = [{"id": n, "name": f"row {n}", "score": n / 7} for n in range(${200_000 * scale})]`;

const DILL_SAVES = `
import dill, pickle
with open("state.dill", "wb") as file:
    pickle.dump({name: dill.dumps(globals()[name], recurse=True) for name in ("frame", "rows")}, file)`;

const DILL_LOADS = `
import dill, pickle
with open("state.dill", "rb") as file:
    globals().update({name: dill.loads(data) for name, data in pickle.load(file).items()})`;

const KEEPS_STATE = { snapshotDir: "state", snapshot: { debounceMs: 3_600_000 } };

const folder = mkdtempSync(join(tmpdir(), "state-bench-"));
process.chdir(folder);
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));

async function withKernel(options, use) {
  const python = new IpythonKernelProvisioner(folder, options);
  try {
    return await use(await python.ensure());
  } finally {
    await python.dispose({ snapshot: false });
  }
}

async function save(kernel) {
  const result = await kernel.snapshotState();
  assert.deepEqual(result.skipped, []);
  return result;
}

function timeFirstSave(name) {
  const snapshotDir = name === "tenth" ? "tenth" : "state";
  rmSync(name === "dill" ? "state.dill" : snapshotDir, { recursive: true, force: true });
  return withKernel(name === "dill" ? {} : { ...KEEPS_STATE, snapshotDir }, async (kernel) => {
    await run(kernel, makeData(name === "tenth" ? 0.1 : 1));
    return time(() => (name === "dill" ? run(kernel, DILL_SAVES) : save(kernel)));
  });
}

/** From nothing to a usable kernel, so that both pay for a start and for importing pandas. */
function timeRestore(name) {
  const began = performance.now();
  return withKernel(name === "dill" ? {} : KEEPS_STATE, async (kernel) => {
    if (name === "dill") await run(kernel, DILL_LOADS);
    assert.equal(await run(kernel, "len(frame), len(rows)"), "(4000000, 200000)");
    return performance.now() - began;
  });
}

const fasterThanDill = (factor) => (row) => ({
  text: `${factor > 1 ? `at least ${factor} × faster` : "no slower"} than dill (${Math.round(row.dill)} ms)`,
  met: row.dill >= factor * row.ours,
  detail: ` (${(row.dill / row.ours).toFixed(2)} ×)`,
});

writeFileSync("/proc/self/clear_refs", "5"); // Resets the peak.
const hostBefore = megabytes("self", "status", "VmRSS");

const saves = await medians({ rounds: 3, turns: { ours: 1, dill: 1, tenth: 1 } }, timeFirstSave);
report("state: first save", { ...saves, unit: "ms" }, fasterThanDill(4));
report("state: first save, against a tenth of the data", { ours: saves.ours / saves.tenth, unit: "×" }, under(13));

const restores = await medians({ rounds: 5, turns: { ours: 1, dill: 1 } }, timeRestore);
report("state: start and restore", { ...restores, unit: "ms" }, fasterThanDill(1));

await withKernel(KEEPS_STATE, async (ours) => {
  await run(ours, "frame.iloc[2_000_000, 3] = 0");
  const { bytes, bytesWritten } = await save(ours);
  report("state: written after a change to one element", { ours: (100 * bytesWritten) / bytes, unit: "%" }, under(2));

  // In a row, so that each cell waits for the freeze that follows the one before.
  const cellsInARow = async () => {
    for (let cell = 0; cell < 10; cell++) await run(ours, "1+1");
  };
  const waits = await medians({ rounds: 10, turns: { ours: 1, floor: 1 } }, async (name) =>
    name === "ours" ? (await time(cellsInARow)) / 10 : Number(await run(ours, FORKS)),
  );
  report("state: from one cell to the next (floor: a fork)", { ...waits, unit: "ms" }, timesFloor(2));
});

report(
  "state: growth of the host",
  { ours: megabytes("self", "status", "VmHWM") - hostBefore, unit: "MB" },
  under(100),
);
