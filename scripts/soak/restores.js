// Exact restores of kernels that have threads and descriptors, side by side so that each loads the machine for the rest.
import assert from "node:assert/strict";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { execute, watch } from "./promises.js";
import { fault, tally } from "./report.js";
import { descriptorsOf, surplus, threadsOf } from "./resources.js";

const SIDE_BY_SIDE = 4;

const SET_UP = `
import asyncio, concurrent.futures, os, sqlite3
pool = concurrent.futures.ThreadPoolExecutor(3)
db = sqlite3.connect(":memory:", check_same_thread=False)
db.execute("create table counter as select 0 n")
def step(by): return db.execute("update counter set n = n + ? returning n", (by,)).fetchall()[0][0]
barrier = __import__("threading").Barrier(3)
list(pool.map(lambda _: barrier.wait(), range(3)))
await asyncio.sleep(0)`;

const stepBy = (by) => `await asyncio.get_running_loop().run_in_executor(pool, step, ${by})`;
const WRECKS = stepBy(-1000);

/** Each wrecks the counter and brings it back, and gives what says how that went. */
const RESTORES = {
  undo: {
    weight: 5,
    async run({ python, cell, what }) {
      await cell(WRECKS);
      return watch(`${what}: undo`, () => python.undo());
    },
  },
  rollback: { weight: 3, run: ({ cell }) => cell(`${WRECKS}\n1 / 0`, { rollbackOnError: true }) },
  crash: {
    weight: 2,
    async run({ cell }) {
      await cell(`${WRECKS}\nos._exit(1)`);
      return (await cell("1")).restart;
    },
  },
  kill: {
    weight: 1,
    async run({ python, cell, what }) {
      await watch(`${what}: kill`, () => python.kill());
      return (await cell("1")).restart;
    },
  },
  adoption: {
    weight: 1,
    async run({ python, cell, what }) {
      const fork = await watch(`${what}: fork`, () => python.fork());
      try {
        await cell(WRECKS);
        return await watch(`${what}: adopt`, () => python.adopt(fork));
      } finally {
        await watch(`${what}: dispose of a fork`, () => fork.dispose());
      }
    },
  },
};

const holdings = (pid) => [
  ...descriptorsOf(pid).map((name) => name.replace(/-\w{16} /, " ")),
  ...threadsOf(pid).map(() => "a thread"),
];

async function lane(random, name, count) {
  const python = new IpythonKernelProvisioner(process.cwd(), { history: { keep: 4 } });
  let what = name;
  const cell = (code, options) => execute(what, python, code, options);
  try {
    assert.equal((await cell(SET_UP)).status, "ok");
    const before = holdings(python.manager.pid);
    for (let round = 1; round <= count; round++) {
      const kind = random.weighted(RESTORES);
      what = `${name}, round ${round} (${kind})`;
      const { exact, inexactReason } = await RESTORES[kind].run({ python, cell, what });
      assert.ok(exact, inexactReason);
      const next = await cell(stepBy(1));
      assert.equal(next.result, `${round}`, next.error?.traceback.join("\n"));
      tally(kind);
    }
    assert.deepEqual(surplus(before, holdings(python.manager.pid)), [], "the kernel holds more than it began with");
  } catch (error) {
    fault(what, error);
  } finally {
    await watch(`${name}: dispose`, () => python.dispose());
  }
}

export async function restores(random, { count }) {
  const names = Array.from({ length: SIDE_BY_SIDE }, (_, index) => `kernel ${index + 1}`);
  await Promise.all(names.map((name) => lane(random.branch(name), name, count / SIDE_BY_SIDE)));
}
