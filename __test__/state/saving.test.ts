import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import {
  abortCell,
  evaluate,
  hasFile,
  isBound,
  lines,
  manifestsOf,
  NO_FROZEN_COPIES,
  NO_OUTPUT_IN_STORE,
  NO_SCRIPT_PROGRAMS,
  namesOf,
  noise,
  readLines,
  reasonFor,
  run,
  SLEEPS,
  SWALLOWS_INTERRUPTS,
  save,
  skipIf,
  sorted,
  startCell,
  test,
  waitForFile,
  waitUntil,
  whenPickled,
  writeFile,
} from "./support.js";

describe("state is saved", () => {
  test.for(["ok", "error", "aborted"])("after a cell that ends as %s", async (status, { store, open, resume }) => {
    const first = open({ snapshot: { debounceMs: 20 } });
    const cell = await (status === "aborted"
      ? abortCell(first, lines("x = 7", SLEEPS))
      : first.execute(`x = 7\nassert "${status}" == "ok"`));
    expect(cell.status).toBe(status);
    await waitUntil(() => manifestsOf(store).length > 0);
    await first.dispose({ snapshot: false });
    expect(await evaluate(await resume(first), "x")).toBe("7");
  });

  test("once for a burst of cells", async ({ dir, open }) => {
    const python = open();
    await run(python, `counted = ${whenPickled('print("pickled", file=open("saves", "a"), flush=True)')}`);
    for (let cell = 0; cell < 5; cell++) await run(python, `x = ${cell}`);
    await python.dispose();
    expect(readLines(join(dir, "saves"))).toEqual(["pickled"]);
  });

  test("while a later cell is still running, as it was before that cell", async ({ store, open, resume }) => {
    skipIf(...NO_FROZEN_COPIES);
    const first = open({ snapshot: { debounceMs: 100 } });
    await run(first, "items = [1]");
    await startCell(first, lines("items.append(2)", SLEEPS));
    await waitUntil(() => manifestsOf(store).length > 0);
    await first.kill();
    expect(await evaluate(await resume(first), "items")).toBe("[1]");
  });

  test("beside the next cell, which does not wait for it", async ({ dir, open, resume }) => {
    skipIf(...NO_FROZEN_COPIES);
    const first = open({ snapshot: { debounceMs: 0 } });
    await run(first, `slow = ${whenPickled(lines('open("begun", "w").close()', waitForFile("go")))}`);
    await waitUntil(() => hasFile(dir, "begun"));
    await run(first, 'open("go", "w").close()');
    expect(await evaluate(await resume(first), "slow")).toBe("'loaded'");
  });

  test("on dispose, unless it is told not to", async ({ open, resume }) => {
    const first = open();
    await run(first, "x = 1");
    const second = await resume(first);
    await run(second, "x = 2");
    await second.dispose({ snapshot: false });
    expect(await evaluate(await resume(second), "x")).toBe("1");
  });

  test("on dispose, though a cell will not stop", async ({ open, resume }) => {
    skipIf(...NO_FROZEN_COPIES);
    const first = open();
    await run(first, "x = 1");
    const stuck = await startCell(first, SWALLOWS_INTERRUPTS);
    stuck.done.catch(() => {});
    expect(await evaluate(await resume(first), "x")).toBe("1");
  });

  test("on a shutdown", async ({ open, resume }) => {
    const first = open();
    await run(first, "x = 1");
    await (await first.ensure()).shutdown();
    await first.dispose({ snapshot: false });
    expect(await evaluate(await resume(first), "x")).toBe("1");
  });

  test("on the host's natural exit, which does not wait for the delay", async ({ store, open, startHost }) => {
    const options = JSON.stringify({ snapshotDir: store, snapshot: { debounceMs: 3_600_000 } });
    const host = startHost(`await provision(${options}).execute("x = 7");`);
    expect(await host.exit, host.stderr).toEqual({ code: 0, signal: null });
    expect(await evaluate(open(), "x")).toBe("7");
  });
});

describe("snapshotState", () => {
  test("says what it saved, what it skipped, how much and where", async ({ store, open }) => {
    const python = open();
    await run(python, `data = ${noise(1, 100_000)}; small = 1; stream = (n for n in [1])`);
    const result = await save(python);
    expect(sorted(result.saved)).toEqual(["data", "small"]);
    expect(result.skipped).toEqual([{ name: "stream", reason: expect.stringContaining("generator") }]);
    for (const bytes of [result.bytes, result.bytesWritten]) expect(bytes / 100_000).toBeCloseTo(1, 0);
    expect(result.path.startsWith(store) && existsSync(result.path)).toBe(true);
  });

  test("gives null when no state is kept", async ({ python }) => {
    expect(await (await python.ensure()).snapshotState()).toBeNull();
  });

  test("gives null when no kernel runs", async ({ open }) => {
    const kernel = await open().ensure();
    await kernel.kill();
    expect(await kernel.snapshotState()).toBeNull();
  });

  test.for([
    ["a new variable", "other = 1"],
    ["a new name for a value", "alias = data"],
    ["a new holder of a value", "holder = [data]"],
    ["a change to one byte", "data[10_000_000] ^= 1"],
  ])("writes under 2 percent of the bytes after %s", async ([, change = ""], { open }) => {
    const python = open();
    await run(python, `data = bytearray(${noise(1, 20_000_000)})`);
    await save(python);
    await run(python, change);
    const { bytes, bytesWritten } = await save(python);
    expect(bytes / 20_000_000).toBeCloseTo(1, 1);
    expect(bytesWritten).toBeLessThan(bytes * 0.02);
  });

  test("writes little after a resume and a change to one element of a frame", async ({ open, resume }) => {
    const first = open();
    await run(first, "import numpy, pandas\nframe = pandas.DataFrame(numpy.random.rand(500_000, 8))");
    const second = await resume(first);
    await run(second, "frame.iloc[250_000, 3] = 0");
    const { bytes, bytesWritten } = await save(second);
    expect(bytesWritten).toBeGreaterThan(0);
    expect(bytesWritten).toBeLessThan(bytes * 0.02);
  });
});

describe("limits", () => {
  const SIZES = `small = 1; medium = ${noise(1, 40_000)}; large = ${noise(2, 200_000)}`;

  test("a variable over maxVariableBytes is skipped, and stays alive", async ({ open }) => {
    const python = open({ snapshot: { maxVariableBytes: 100_000 } });
    await run(python, SIZES);
    const { saved, skipped } = await save(python);
    expect(sorted(saved)).toEqual(["medium", "small"]);
    expect(reasonFor(skipped, "large")).toContain("maxVariableBytes");
    expect(await isBound(python, "large")).toBe(true);
  });

  test("a snapshot stays within maxBytes, and names what did not fit", async ({ open }) => {
    const python = open({ snapshot: { maxBytes: 220_000 } });
    await run(python, SIZES);
    const { bytes, skipped } = await save(python);
    expect(bytes).toBeLessThanOrEqual(220_000);
    expect(skipped).toEqual([{ name: "large", reason: expect.stringContaining("maxBytes") }]);
  });

  test("pruning saves, and deletes the oversized variables alone", async ({ open, resume }) => {
    const first = open({ snapshot: { maxVariableBytes: 100_000, debounceMs: 3_600_000 } });
    await run(first, `${SIZES}; alias = large; stream = (n for n in [1])`);
    expect(sorted((await first.pruneOversizedVariables()) ?? [])).toEqual(["alias", "large"]);
    expect(await first.listNamespaceNames()).toEqual(["medium", "small", "stream"]);
    await first.kill();
    const { lastRestore } = await resume(first);
    expect(sorted(lastRestore?.restored)).toEqual(["medium", "small"]);
    expect(namesOf(lastRestore?.failed)).toContain("stream");
  });

  test("pruning also deletes what holds an oversized value, or nothing would be freed", async ({ open }) => {
    const python = open({ snapshot: { maxVariableBytes: 1000, debounceMs: 3_600_000 } });
    await run(python, "large = bytes(5000); holder = {'it': large}; outer = [holder]; small = 1");
    expect(await python.pruneOversizedVariables()).toEqual(["large", "holder", "outer"]);
    expect(await python.listNamespaceNames()).toEqual(["small"]);
  });

  test("pruning gives null with no kernel, or with no snapshots", async ({ open, python }) => {
    expect(await open().pruneOversizedVariables()).toBeNull();
    await python.ensure();
    expect(await python.pruneOversizedVariables()).toBeNull();
  });

  test.for([
    ["snapshotDir", { snapshotDir: 5 }],
    ["history", { history: "yes" }],
    ["keep", { history: { keep: -1 } }],
    ["debounceMs", { snapshot: { debounceMs: -1 } }],
    ["maxVariableBytes", { snapshot: { maxVariableBytes: "big" } }],
    ["maxBytes", { snapshot: { maxBytes: Number.NaN } }],
    ["onRestore", { onRestore: true }],
  ] as const)("a bad %s is refused by name", ([name, options], { provision }) => {
    expect(() => provision(options as never)).toThrow(name);
  });
});

describe("the snapshot folder", () => {
  test("holds the whole text of output that was cut", async ({ store, open, skip }) => {
    skip(...NO_OUTPUT_IN_STORE);
    const cell = await run(open(), 'print("x" * 5000)', { maxOutputChars: 500 });
    expect(cell.fullOutputPath?.startsWith(join(store, "/"))).toBe(true);
  });

  test("holds the end of what Python wrote to stderr as it failed, within a bound", async ({ dir, store, open }) => {
    skipIf(...NO_SCRIPT_PROGRAMS);
    const script = '#!/bin/sh\nyes noise | head -n 3000000 >&2\necho "last words" >&2\nexit 1';
    await expect(open({ python: writeFile(dir, "noisy-python", script, 0o755) }).ensure()).rejects.toThrow();
    const log = join(store, "kernel-stderr.log");
    expect(readLines(log).at(-1)).toBe("last words");
    expect(statSync(log).size).toBeLessThan(10_000_000);
  });
});
