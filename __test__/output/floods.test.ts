import { existsSync, statSync } from "node:fs";
import { expect } from "vitest";
import {
  evaluate,
  lines,
  NO_FAST_PIPES,
  plainLines,
  pythonLine,
  run,
  skipIf,
  test,
  tracebackOf,
} from "../support/index.js";

const MIB = 2 ** 20;

const ENDLESS = pythonLine("while True: print('y')");

const writeMebibytes = (count: number) =>
  lines("import sys", `for _ in range(${count * 16}): sys.stdout.write("x" * 65536)`, 'print("END")');

test.for<[string, string]>([
  ["Python", writeMebibytes(100)],
  [
    "a subprocess",
    `import os\nos.system(${pythonLine("[print('x' * 100_000, end='') for _ in range(1000)]; print('END')")})`,
  ],
])("100 MB on one line from %s keeps its tail and leaves the kernel's memory flat", async ([, code], { python }) => {
  const before = Number((await run(python, "None")).usage?.peakMemoryBytes);
  const cell = await run(python, code);
  expect(plainLines(cell.stdout).slice(-6)).toBe("xxEND\n");
  expect(Number(cell.usage?.peakMemoryBytes) - before).toBeLessThan(50 * MIB);
});

test("the host's memory does not follow the size of what it streams", async ({ startHost }) => {
  skipIf(...NO_FAST_PIPES);
  const host = startHost(`
    const python = provision();
    let [heard, peak] = [0, 0];
    const onStream = (chunk) => {
      heard += chunk.length;
      peak = Math.max(peak, process.memoryUsage.rss());
    };
    // The first flood lets the runtime's heap reach its working size.
    await python.execute(${JSON.stringify(writeMebibytes(64))}, { onStream });
    const before = peak;
    await python.execute(${JSON.stringify(writeMebibytes(192))}, { onStream });
    await python.dispose();
    report({ heard, growth: peak - before });
  `);
  const { heard, growth } = await host.next<{ heard: number; growth: number }>();
  expect(heard).toBe(256 * MIB + 8);
  expect(growth).toBeLessThan(50 * MIB);
});

test.for<[string, string]>([
  ["Python", 'while True: print("x" * 65536)'],
  ["a subprocess", `import os\nos.system(${ENDLESS})`],
])("the host's timers run during an endless flood from %s", async ([, code], { python }) => {
  const stop = new AbortController();
  const onStream = () => setTimeout(() => stop.abort(), 50);
  expect((await python.execute(code, { signal: stop.signal, onStream })).status).toBe("aborted");
  expect(await evaluate(python, "1 + 1")).toBe("2");
});

test("cells still end while an earlier child floods the pipe", async ({ python }) => {
  await run(python, `import subprocess\nflood = subprocess.Popen(${ENDLESS}, shell=True)`);
  for (let n = 0; n < 5; n++) expect(await evaluate(python, `${n}`)).toBe(`${n}`);
  await python.kill();
});

test("a result of 30 million characters is cut, with a marker", async ({ python }) => {
  const cell = await run(python, '"y" * 30_000_000');
  expect(cell.result?.length).toBeLessThanOrEqual(65_536);
  expect(cell.result?.replaceAll("y", "")).toContain(`${cell.fullOutputPath}`.replaceAll("y", ""));
});

test.for<[string, string]>([
  ["a result", '"y" * 70_000_000'],
  ["an error", 'raise ValueError("y" * 70_000_000)'],
])("%s too large for one frame is cut or refused, and the kernel lives", async ([, code], { python }) => {
  const cell = await python.execute(`keep = 7\n${code}`);
  expect(cell.fullOutputPath !== undefined || tracebackOf(cell).includes("64 MiB")).toBe(true);
  expect(await evaluate(python, "keep")).toBe("7");
});

test("a file stops at 256 MiB, and the oldest go once there is over 1 GiB", { timeout: 120_000 }, async ({
  python,
}) => {
  const oldest = await run(python, writeMebibytes(1));
  const paths: string[] = [];
  for (let n = 0; n < 4; n++) {
    const cell = await run(python, writeMebibytes(260));
    expect(cell.stdout.slice(-4)).toBe("END\n");
    expect(statSync(`${cell.fullOutputPath}`).size / MIB).toBeCloseTo(256, 1);
    expect(n === 3 || existsSync(`${oldest.fullOutputPath}`)).toBe(true);
    paths.push(`${cell.fullOutputPath}`);
  }
  await run(python, writeMebibytes(1));
  expect(existsSync(`${oldest.fullOutputPath}`)).toBe(false);
  expect(paths.slice(1).map(existsSync)).toEqual([true, true, true]);
});
