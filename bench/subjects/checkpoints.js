// Cells, undos, forks and crashes with a history, each as a multiple of `os.fork()` in a process with the same state.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { FORKS, run, time } from "../cells.js";
import { medians, megabytes, report, timesFloor, under } from "../harness.js";

const makeData = (scale) => `
import numpy, pandas
frame = pandas.DataFrame(numpy.random.default_rng(0).random((${8_000_000 * scale}, 8)))
rows = [{"id": n, "name": f"row {n}", "score": n / 7} for n in range(${1_000_000 * scale})]`;

const STARTS_THREADS = `
import duckdb, polars
table = polars.DataFrame({"k": numpy.arange(1_000_000) % 100}).group_by("k").len()
db = duckdb.connect()
db.execute("create table t as select range n from range(5000000)").execute("select sum(n) from t").fetchall()`;

const LISTS_FAMILY = `
import os
supervisor = os.getppid()
with open(f"/proc/{supervisor}/task/{supervisor}/children") as file: children = file.read().split()
[supervisor, *map(int, children)]`;

const STATES = {
  "512 MB and a million dicts": makeData(1),
  "the same, after polars and DuckDB": makeData(1) + STARTS_THREADS,
  "a tenth of the size": makeData(0.1),
};
const TARGETS = { "a trivial cell": 4, undo: 10, fork: 10, "recovery from a crash": 15 };
const CELLS_IN_A_ROW = 20;
const FORKS_AT_ONCE = 100;

/** Each gives the milliseconds up to the result of the next cell. */
const MEASURES = {
  async "a trivial cell"(python) {
    const cells = async () => {
      for (let cell = 0; cell < CELLS_IN_A_ROW; cell++) await run(python, `x = ${cell}`);
    };
    return (await time(cells)) / CELLS_IN_A_ROW;
  },
  async undo(python) {
    await run(python, "frame.iloc[0, 0] = -1; rows[0] = None");
    return time(async () => {
      assert.ok((await python.undo()).exact);
      assert.equal(await run(python, "rows[0]['id']"), "0");
    });
  },
  async fork(python) {
    let fork;
    const ms = await time(async () => {
      fork = await python.fork();
      assert.equal(await run(fork, "rows[0]['id']"), "0");
    });
    assert.ok(fork.lastRestore.exact);
    await fork.dispose();
    return ms;
  },
  "recovery from a crash": (python) =>
    time(async () => {
      await python.execute("import os; os._exit(1)");
      assert.ok((await python.execute("rows[0]['id']")).restart.exact);
    }),
};

/** The mean private memory of all of a fork's processes, once all of them have run a cell. */
async function memoryOfForks(python) {
  const [forks, pids] = [[], []];
  try {
    while (forks.length < FORKS_AT_ONCE) {
      forks.push(await python.fork());
      pids.push(...JSON.parse(await run(forks.at(-1), LISTS_FAMILY)));
    }
    return pids.reduce((sum, pid) => sum + megabytes(pid, "smaps_rollup", "Private_Dirty"), 0) / forks.length;
  } finally {
    await Promise.all(forks.map((fork) => fork.dispose()));
  }
}

for (const [state, code] of Object.entries(STATES)) {
  const folder = mkdtempSync(join(tmpdir(), "checkpoints-bench-"));
  const python = new IpythonKernelProvisioner(folder, { history: true, snapshotDir: "state" });
  const plain = new IpythonKernelProvisioner(folder);
  try {
    for (const each of [python, plain]) await run(each, code);
    for (const [measure, limit] of Object.entries(TARGETS)) {
      const ms = await medians({ rounds: 7, turns: { ours: 1, floor: 1 } }, async (name) => {
        await sleep(200);
        return name === "ours" ? MEASURES[measure](python) : Number(await run(plain, FORKS));
      });
      report(`${state}: ${measure} (floor: a fork)`, { ...ms, unit: "ms" }, timesFloor(limit));
    }
    report(
      `${state}: private memory of each of 100 forks`,
      { ours: await memoryOfForks(python), unit: "MB" },
      under(20),
    );
  } finally {
    await Promise.all([python.dispose({ snapshot: false }), plain.dispose()]);
    rmSync(folder, { recursive: true, force: true });
  }
}
