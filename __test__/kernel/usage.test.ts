import { expect } from "vitest";
import { lines, NO_RESOURCE_LIMITS, pythonLine, run, skipIf, test } from "../support/index.js";

const MIB = 2 ** 20;
const burns = (seconds: number) =>
  `import time; end = time.process_time() + ${seconds}; any(time.process_time() > end for _ in iter(int, 1))`;

test("CPU time is the cell's own, and leaves out its waiting", async ({ python }) => {
  const [busy, waiting] = [await run(python, burns(0.3)), await run(python, "time.sleep(0.5)")];
  expect(busy.usage?.cpuMs).toBeGreaterThanOrEqual(300);
  expect(waiting.usage?.cpuMs).toBeLessThan(200);
});

test("the peak has memory that the cell has freed again, even if it fails", async ({ python }) => {
  const { usage } = await python.execute(lines("len(b'x' * (200 << 20))", "1 / 0"));
  expect(usage?.peakMemoryBytes).toSatisfy((bytes) => bytes > 200 * MIB && bytes < 300 * MIB);
});

test.runIf(process.platform === "linux")(
  "the peak of one cell is not that of the next, nor after an undo",
  async ({ provision }) => {
    const python = provision({ history: true });
    await run(python, "len(b'x' * (200 << 20))");
    expect((await run(python, "big = 1")).usage?.peakMemoryBytes).toBeLessThan(100 * MIB);
    await run(python, "big = b'x' * (200 << 20)");
    expect((await run(python, "1")).usage?.peakMemoryBytes).toBeGreaterThan(200 * MIB);
    await python.undo(2);
    expect((await run(python, "1")).usage?.peakMemoryBytes).toBeLessThan(100 * MIB);
  },
);

test("a child process that the cell waits for counts", async ({ python }) => {
  skipIf(...NO_RESOURCE_LIMITS);
  const { usage } = await run(python, `import os\nos.system(${pythonLine(`x = b'x' * (200 << 20); ${burns(0.3)}`)})`);
  expect(usage?.cpuMs).toBeGreaterThanOrEqual(290);
  expect(usage?.peakMemoryBytes).toBeGreaterThan(200 * MIB);
  expect((await run(python, "1")).usage).toSatisfy(
    ({ cpuMs, peakMemoryBytes }) => cpuMs < 200 && peakMemoryBytes < 100 * MIB,
  );
});
