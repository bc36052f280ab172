import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { evaluate, hasFile, lines, plainLines, pythonLine, run, test, waitUntil } from "../support/index.js";

const TOTAL = 40_000_000;
const never = new Promise(() => {});

const FLOODS = {
  Python: lines("for _ in range(400): print('x' * 100_000, end='')"),
  "a subprocess": `import os\nos.system(${pythonLine("[print('x' * 100_000, end='') for _ in range(400)]")})`,
};

test.for(Object.entries(FLOODS))(
  "a pending promise of onStream holds back %s, and nothing is lost",
  async ([, code], { python, dir }) => {
    let [received, resume] = [0, () => {}];
    const stalled = new Promise<void>((resolve) => {
      resume = resolve;
    });
    const onStream = (chunk: string) => {
      received += plainLines(chunk).length;
      return stalled;
    };
    const cell = run(python, `${code}\nopen('done', 'w').close()`, { onStream });
    await waitUntil(() => received > 0);
    // Long enough for all of it to arrive, were it not held back.
    await sleep(1000);
    expect([received < TOTAL / 10, hasFile(dir, "done")]).toEqual([true, false]);
    resume();
    await cell;
    expect(received).toBe(TOTAL);
  },
);

test.for([
  ["an abort", () => ({ signal: AbortSignal.timeout(300) })],
  ["its timeout", () => ({ timeoutMs: 300 })],
] as const)("a cell that is held back ends at %s, and keeps its variables", async ([, options], { python }) => {
  await run(python, "total = 7");
  const cell = await python.execute("while True: print('x' * 1000)", { ...options(), onStream: () => never });
  expect([cell.status, cell.kernelExit, await evaluate(python, "total")]).toEqual(["aborted", undefined, "7"]);
});

test("a cell that is held back does not hold up a dispose", async ({ python }) => {
  let isHeld = false;
  const onStream = () => {
    isHeld = true;
    return never;
  };
  const cell = python.execute("while True: print('x' * 1000)", { onStream });
  await waitUntil(() => isHeld);
  await python.dispose();
  expect((await cell).status).toBe("aborted");
});
