import { describe, expect } from "vitest";
import { abortCell, evaluate, run, SLEEPS, SWALLOWS_INTERRUPTS, test } from "../support/index.js";

/** Long enough for a trivial cell on a loaded machine. The tests wait side by side. */
const LIMIT = 2000;
const PAST_THE_LIMIT = LIMIT / 1000 + 0.3;

const sleepFor = (seconds: number) => `import time\ntime.sleep(${seconds})`;

describe.concurrent("timeoutMs", () => {
  test("aborts the cell, explains itself in one line and keeps the variables", async ({ python }) => {
    const cell = await python.execute(`keep = 7\n${SLEEPS}`, { timeoutMs: LIMIT });
    expect(cell).toMatchObject({ status: "aborted", timedOut: true, stdout: "ready\n" });
    expect(cell.kernelExit).toBeUndefined();
    expect(cell.stderr).toMatch(/^.*time.*\n?$/i);
    expect(await evaluate(python, "keep")).toBe("7");
  });

  test("puts its line after an unfinished one", async ({ python }) => {
    const cell = await python.execute(`import sys\nsys.stderr.write("half")\n${SLEEPS}`, { timeoutMs: LIMIT });
    expect(cell.stderr).toMatch(/^half\n.*time/i);
  });

  test("leaves a cell that ends in time alone, and the next one too", async ({ python }) => {
    expect((await run(python, "1", { timeoutMs: LIMIT })).timedOut).toBeUndefined();
    await run(python, sleepFor(PAST_THE_LIMIT));
  });

  test("on the provisioner is every cell's default", async ({ provision }) => {
    expect((await provision({ timeoutMs: 100 }).execute(SLEEPS)).timedOut).toBe(true);
  });

  test.for([0, 60_000, 2 ** 32])("of %d on a cell overrides the default", async (timeoutMs, { provision }) => {
    expect((await provision({ timeoutMs: 50 }).execute(sleepFor(0.3), { timeoutMs })).status).toBe("ok");
  });

  test("does not count the wait in the queue", async ({ python }) => {
    const [, queued] = await Promise.all([
      run(python, sleepFor(PAST_THE_LIMIT)),
      python.execute("1", { timeoutMs: LIMIT }),
    ]);
    expect(queued.status).toBe("ok");
  });

  test("counts neither the start nor bootstrapCode", async ({ provision }) => {
    expect((await provision({ bootstrapCode: sleepFor(PAST_THE_LIMIT), timeoutMs: LIMIT }).execute("1")).status).toBe(
      "ok",
    );
  });

  test("escalates after the killAfterMs that is given", async ({ python }) => {
    const cell = await python.execute(SWALLOWS_INTERRUPTS, { timeoutMs: LIMIT, killAfterMs: 100 });
    expect(cell).toMatchObject({ status: "aborted", timedOut: true, kernelExit: { signal: "SIGKILL" } });
    expect(await evaluate(python, "1 + 1")).toBe("2");
  });

  test("does not relabel a cell that was already aborted", async ({ python }) => {
    const cell = await abortCell(python, SWALLOWS_INTERRUPTS, { timeoutMs: LIMIT, killAfterMs: LIMIT + 500 });
    expect([cell.status, cell.timedOut]).toEqual(["aborted", undefined]);
  });
});
