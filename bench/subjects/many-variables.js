// How saving and resuming grow with the number of variables, and with the cycles between them.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { run, time } from "../cells.js";
import { medians, report, timesFloor, under } from "../harness.js";

const SHAPES = {
  "small variables": [10_000, (count) => `globals().update({f"v{n}": [n] for n in range(${count})})`],
  objects: [
    10_000,
    (count) => `import types\nglobals().update({f"v{n}": types.SimpleNamespace(n=n) for n in range(${count})})`,
  ],
  cycles: [
    5000,
    (count) => `for n in range(${count}):\n  a = globals()[f"v{n}"] = []; a.append([a]); globals()[f"w{n}"] = a[0]`,
  ],
};

const PLAIN_LOADS = `
import pickle, time
pickled = pickle.dumps({f"v{n}": [n] for n in range(10_000)}, 5)
began = time.perf_counter(); pickle.loads(pickled); (time.perf_counter() - began) * 1000`;

const folder = mkdtempSync(join(tmpdir(), "many-bench-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));

async function withProvisioner(snapshotDir, use) {
  const python = new IpythonKernelProvisioner(folder, snapshotDir && { snapshotDir, snapshot: { debounceMs: 3e6 } });
  try {
    return await use(python);
  } finally {
    await python.dispose({ snapshot: false });
  }
}

function timeSave(store, code) {
  rmSync(join(folder, store), { recursive: true, force: true });
  return withProvisioner(store, async (python) => {
    await run(python, code);
    return time(async () => assert.deepEqual((await python.manager.snapshotState()).skipped, []));
  });
}

const timeResume = (store) => withProvisioner(store, (python) => time(() => run(python, "v99")));

for (const [shape, [count, make]] of Object.entries(SHAPES)) {
  const sampling = { rounds: 3, turns: { all: 1, tenth: 1 } };
  const saves = await medians(sampling, (name) => timeSave(name, make(name === "all" ? count : count / 10)));
  const resumes = await medians(sampling, timeResume);
  for (const [verb, { all, tenth }] of Object.entries({ save: saves, resume: resumes })) {
    const measure = `${verb} of ${count.toLocaleString("en-US")} ${shape} (${Math.round(all)} ms), against a tenth`;
    report(measure, { ours: all / tenth, unit: "×" }, under(12));
  }
  if (shape !== "small variables") continue;
  const plain = (python) =>
    time(() => run(python, "1+1")).then(async (ms) => ms + Number(await run(python, PLAIN_LOADS)));
  const ms = await medians({ rounds: 11, turns: { ours: 1, floor: 1 } }, (name) =>
    name === "ours" ? timeResume("all") : withProvisioner(undefined, plain),
  );
  report("resume of 10,000 small variables (floor: a start and `pickle.loads`)", { ...ms, unit: "ms" }, timesFloor(5));
}
