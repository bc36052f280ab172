// The cells of the `cells` scenario. Each `run` gets a way to execute, a number of its own, and checks its result.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { DEADLINE_MS } from "./promises.js";

export const TOOLS = { double: ({ n }) => 2 * n };

/** The other fields must be empty, which shows whatever strays in from a neighbouring cell. */
function expectOnly(cell, expected) {
  const { status, result, stdout, stderr, backgroundOutput, restart } = cell;
  const empty = { result: undefined, stdout: "", stderr: "", backgroundOutput: undefined, restart: undefined };
  const actual = { status, result, stdout, stderr, backgroundOutput, restart, ename: cell.error?.ename };
  assert.deepEqual(actual, { status: "ok", ename: undefined, ...empty, ...expected });
}

/** Without it, a busy machine would turn an abort into `stillRunning`. */
const patient = { killAfterMs: DEADLINE_MS };

const abortedWhenReady = (code) => async (execute) => {
  const stop = new AbortController();
  const onStream = (chunk) => chunk.endsWith("\n") && stop.abort();
  const cell = await execute(`print("ready")\n${code}`, { ...patient, signal: stop.signal, onStream });
  expectOnly(cell, { status: "aborted", stdout: "ready\n", ename: cell.error?.ename });
};

export const KINDS = {
  value: {
    weight: 400,
    // The sum is right only if each of these cells has run once, and in the order of the calls.
    async run(execute, n, model) {
      model.total += n;
      const result = `${model.total}`;
      expectOnly(await execute(`total += ${n}\ntotal`), { result });
    },
  },
  print: {
    weight: 200,
    async run(execute, n) {
      const streamed = { stdout: "", stderr: "" };
      const code = `print("é🐍", ${n})\nprint(-${n}, file=sys.stderr)`;
      const cell = await execute(code, { onStream: (chunk, name) => (streamed[name] += chunk) });
      assert.deepEqual(streamed, { stdout: `é🐍 ${n}\n`, stderr: `-${n}\n` });
      expectOnly(cell, streamed);
    },
  },
  error: {
    weight: 80,
    async run(execute, n) {
      const cell = await execute(`{}[${n}]`);
      expectOnly(cell, { status: "error", ename: "KeyError" });
      assert.equal(cell.error.evalue, `${n}`);
    },
  },
  definition: {
    weight: 50,
    run: async (execute, n) => expectOnly(await execute(`def f(): return ${n}\nf()`), { result: `${n}` }),
  },
  await: {
    weight: 80,
    run: async (execute, n) => expectOnly(await execute(`await asyncio.sleep(0, ${n})`), { result: `${n}` }),
  },
  display: {
    weight: 80,
    async run(execute, n) {
      const shown = [];
      const cell = await execute(`display(${n})`, { onDisplay: (output) => shown.push(output) });
      expectOnly(cell, {});
      assert.deepEqual([shown.map(({ data }) => data["text/plain"]), cell.outputs], [[`${n}`], shown]);
    },
  },
  "host call": {
    weight: 80,
    async run(execute, n) {
      const code = n % 2 ? `tool.double(n=${n})` : `await tool.double.aio(n=${n})`;
      expectOnly(await execute(code), { result: `${2 * n}` });
    },
  },
  "abort of a loop": { weight: 8, run: abortedWhenReady("while True: pass") },
  "abort of an await": { weight: 8, run: abortedWhenReady("await asyncio.sleep(3600)") },
  "abort in a race": {
    weight: 13,
    // It lands before, in or after the cell, and must never reach the next one.
    async run(execute, n) {
      const cell = await execute(`sum(range(${n % 50_000})) and None`, { ...patient, signal: AbortSignal.timeout(1) });
      expectOnly(cell, cell.status === "ok" ? {} : { status: "aborted", ename: cell.error?.ename });
    },
  },
  "long output": {
    weight: 1,
    async run(execute, n) {
      const cell = await execute(`print("${n}," * 50_000)`);
      assert.ok(readFileSync(cell.fullOutputPath, "utf8") === `${`${n},`.repeat(50_000)}\n`, "the file differs");
    },
  },
};
