// Many provisioners, each disposed of at another moment of its life.
import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { isAlive } from "./processes.js";
import { DEADLINE_MS, execute, watch } from "./promises.js";
import { fault, tally } from "./report.js";

const SIDE_BY_SIDE = 4;
/** Somewhat longer than a start, so that a delay below it can land in any part of one. */
const START_MS = 80;
const DISPOSED = { message: "Kernel has been shut down" };

/** One provisioner, with every call watched. */
function open(what, options) {
  const python = new IpythonKernelProvisioner(process.cwd(), { startupTimeoutMs: DEADLINE_MS, ...options });
  return {
    ensure: (signal) => watch(`${what}: ensure`, (whilePending) => python.ensure(whilePending(String), signal)),
    execute: (code, how) => execute(what, python, code, how),
    kill: () => watch(`${what}: kill`, () => python.kill()),
    async dispose() {
      const pid = python.manager?.pid;
      await watch(`${what}: dispose`, () => python.dispose());
      assert.ok(!(pid && isAlive(pid)), "the kernel outlived its disposal");
      await assert.rejects(this.execute("1"), DISPOSED);
    },
  };
}

/** Disposes of the provisioner once the cell has printed, and gives the cell's result. */
async function disposeDuring(python, code) {
  let disposal;
  const cell = await python.execute(code, { onStream: () => (disposal ??= python.dispose()) });
  await disposal;
  return cell;
}

const LIVES = {
  "after a cell": {
    weight: 3,
    async run({ open, n }) {
      const python = open();
      const cell = await python.execute(`print("x" * 100_000)\n${n}`);
      assert.deepEqual([cell.result, existsSync(cell.fullOutputPath)], [`${n}`, true]);
      await python.dispose();
    },
  },
  "during the start": {
    weight: 4,
    async run({ open, n, delay }) {
      const python = open({ history: n % 2 === 0 });
      const started = python.ensure().catch(({ message }) => assert.equal(message, DISPOSED.message));
      await Promise.all([started, sleep(delay).then(() => python.dispose())]);
    },
  },
  "after an aborted start": {
    weight: 1,
    async run({ open, delay }) {
      const python = open();
      await python.ensure(AbortSignal.timeout(delay)).catch(({ name }) => assert.equal(name, "AbortError"));
      await python.dispose();
    },
  },
  "after a failed start": {
    weight: 1,
    async run({ open }) {
      const python = open({ bootstrapCode: "1 / 0" });
      await assert.rejects(python.ensure(), { name: "KernelStartError", message: /ZeroDivisionError/ });
      await python.dispose();
    },
  },
  "during a cell": {
    weight: 3,
    async run({ open, n }) {
      const code = ["while True: pass", "await asyncio.sleep(3600)", "while True: print('flood')"][n % 3];
      assert.equal((await disposeDuring(open(), `print("ready")\n${code}`)).status, "aborted");
    },
  },
  "with a daemon": {
    weight: 1,
    async run({ open }) {
      const python = open();
      const cell = await python.execute(
        "import subprocess\nsubprocess.Popen(['sleep', '600'], start_new_session=True).pid",
      );
      assert.ok(isAlive(cell.result));
      await python.dispose();
      assert.ok(!isAlive(cell.result), "the daemon outlived the disposal");
    },
  },
  "with queued cells": {
    weight: 2,
    async run({ open }) {
      const python = open();
      const first = disposeDuring(python, "print('ready')\nwhile True: pass");
      const queued = ["1", "2", "3"].map((code) => assert.rejects(python.execute(code), DISPOSED));
      const [cell] = await Promise.all([first, ...queued]);
      assert.equal(cell.status, "aborted");
    },
  },
  "with a kill": {
    weight: 1,
    async run({ open, n }) {
      const python = open({ history: true });
      assert.equal((await python.execute(`x = ${n}`)).status, "ok");
      await Promise.all(n % 2 ? [python.kill(), python.dispose()] : [python.dispose(), python.kill()]);
    },
  },
  "with a snapshot": {
    weight: 2,
    // The disposal in the middle lands in a restore, and must leave the snapshot whole.
    async run({ open, n, delay }) {
      const options = { snapshotDir: `state-${n}`, history: n % 2 === 0 };
      const [first, second, third] = [open(options), open(options), open(options)];
      await first.execute(`rows = list(range(${n}, 50_000))`);
      await first.dispose();
      await Promise.allSettled([second.ensure()].concat(sleep(delay).then(() => second.dispose())));
      await second.dispose();
      assert.equal((await third.execute("rows[0]")).result, `${n}`);
      await third.dispose();
      rmSync(options.snapshotDir, { recursive: true });
    },
  },
};

export async function starts(random, { count }) {
  let begun = 0;
  const lane = async () => {
    while (begun < count) {
      const [n, kind, delay] = [++begun, random.weighted(LIVES), random.below(START_MS)];
      const what = `life ${n} (disposed ${kind}, delay ${delay} ms)`;
      tally(kind);
      await LIVES[kind].run({ open: (options) => open(what, options), n, delay }).catch((error) => fault(what, error));
    }
  };
  await Promise.all(Array.from({ length: SIDE_BY_SIDE }, lane));
}
