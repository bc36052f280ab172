// What a kernel is asked to do in a round. `needs` names an option without which it cannot be.
import assert from "node:assert/strict";
import { append, PACKAGES } from "./programs.js";

const FLOOD_LINES = 2000;

/** Queues a cell that adds an entry to the ledger and then runs `code`. `check` gets a result that ran to its end. */
const writing =
  (code, { ename, check, ...options } = {}) =>
  async (subject, _, signal) => {
    const entry = subject.nextEntry();
    const cell = await subject.execute(`${append(entry)}\n${code}`, { signal, ...options }, entry);
    if (!cell || cell.kernelExit) return;
    if (cell.status === "aborted") return assert.ok(signal.aborted || subject.model.mayEnd, "nothing aborted the cell");
    assert.equal(cell.error?.ename, ename);
    if (options.rollbackOnError && !subject.model.mayEnd) assert.ok(cell.rolledBack, cell.stderr);
    check?.();
  };

const write = writing("");
const slowWrite = writing("import time\ntime.sleep(0.05)\nawait asyncio.sleep(0.05)");

export const ACTIONS = {
  write: { weight: 4, run: write },
  queue: {
    weight: 4,
    run: (subject, random, signal) =>
      Promise.all([1, 2, 3].map(() => random.oneOf([write, slowWrite])(subject, random, signal))),
  },
  command: { weight: 1, run: writing("import subprocess\nsubprocess.run('sleep 600 & sleep 0.1', shell=True)") },
  raise: { weight: 1, run: writing("1 / 0", { ename: "ZeroDivisionError" }) },
  rollback: { weight: 2, run: writing("1 / 0", { ename: "ZeroDivisionError", rollbackOnError: true }) },
  crash: {
    weight: 1,
    run(subject, random, signal) {
      subject.model.expectEnd({ losesUnsaved: false });
      return writing("import os\nos._exit(3)", { ename: "KernelDied" })(subject, random, signal);
    },
  },
  flood: {
    weight: 2,
    run(subject, random, signal) {
      let streamed = 0;
      const onStream = (chunk, name) => (streamed += name === "stdout" ? chunk.length : 0);
      const check = () => assert.equal(streamed, FLOOD_LINES * 4096);
      return writing(`for _ in range(${FLOOD_LINES}): print("x" * 4095)`, { onStream, check })(subject, random, signal);
    },
  },
  snapshot: {
    weight: 2,
    async run(subject) {
      if (await subject.call("snapshotState", () => subject.client.snapshotState())) subject.model.saved();
    },
  },
  undo: {
    weight: 2,
    needs: "history",
    // Where a step back leads after a loss depends on what was lost. `checkout` is the disturbed form.
    undisturbed: true,
    async run(subject, random, signal) {
      const before = subject.model.possible;
      await write(subject, random, signal);
      subject.model.putBack(before, await subject.call("undo", () => subject.client.undo()));
    },
  },
  checkout: {
    weight: 3,
    needs: "history",
    async run(subject, random) {
      const listed = (await subject.call("checkpoints", () => subject.client.checkpoints())) ?? [];
      // The oldest may be gone by the time that it is asked for.
      const known = listed.slice(-4).filter(({ cell }) => subject.model.inspected.has(cell));
      if (known.length === 0) return;
      const { cell } = random.oneOf(known);
      const undone = await subject.call(`checkout(${cell})`, () => subject.client.checkout(cell));
      subject.model.putBack([subject.model.inspected.get(cell)], undone);
    },
  },
  fork: {
    weight: 1,
    async run(subject, random) {
      const fork = await subject.fork();
      if (!fork) return;
      try {
        await fork.inspect();
        await write(fork, random, new AbortController().signal);
        await fork.inspect();
      } finally {
        await fork.close();
      }
    },
  },
  install: {
    weight: 2,
    async run(subject, random, signal) {
      const name = random.oneOf(PACKAGES);
      const outcome = await subject.call(`install(${name})`, () => subject.client.install([name], { signal }), signal);
      subject.model.installed(name, outcome);
    },
  },
  resume: { weight: 1, needs: "snapshotDir", undisturbed: true, run: (subject) => subject.resume() },
};
