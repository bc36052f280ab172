// What a store comes to when its host dies, its folder is deleted or its disk is full.
import { spawnSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { formatForModel } from "ipython-provisioner";
import { describe, expect } from "vitest";
import {
  CRASHES,
  evaluate,
  filesUnder,
  manifestsOf,
  NO_FROZEN_COPIES,
  NO_REMOVAL_IN_USE,
  namesOf,
  noise,
  ON_REQUEST,
  readLines,
  removeDir,
  run,
  save,
  skipIf,
  TIED,
  test,
  WAYS,
  waitUntil,
  writeFile,
} from "./support.js";

const manifestWith = (store: string, text: string): string | undefined =>
  manifestsOf(store).find((path) => readLines(path).join().includes(text));

describe("after a host that died", () => {
  test.for([
    ["two cells after its last save", "await python.manager.snapshotState();", 1, 2, "x"],
    ["before any save", "", 0, 3, ""],
  ] as const)("%s, the first result says so", async ([, saves, cell, missing, names], { store, open, startHost }) => {
    const host = startHost(`
      const python = provision(${JSON.stringify({ snapshotDir: store, ...ON_REQUEST })});
      await python.execute("x = 1");
      ${saves}
      await python.execute("x = 2");
      await python.execute("y = 3");
      python.execute("print('begun', flush=True); __import__('time').sleep(99)", { onStream: () => process.exit() });`);
    await host.exit;
    const python = open();
    const first = await run(python, "1");
    expect(first).toMatchObject({ executionCount: 5, restart: { asOfCell: cell, missingCells: missing } });
    expect(first.restart?.restored.join()).toBe(names);
    expect(formatForModel(first).text).toContain(`after cell ${cell}, without the ${missing} cells after it`);
    expect((await run(python, "1")).restart).toBeUndefined();
  });

  test("an undo that had not been saved holds", async ({ store, open, resume, startHost }) => {
    const host = startHost(`
      const python = provision(${JSON.stringify({ snapshotDir: store, history: true })});
      for (const code of ["x = 1", "x = 2"]) await python.execute(code);
      await python.manager.snapshotState();
      await python.undo();
      process.exit();`);
    await host.exit;
    const second = open({ history: true });
    expect(await evaluate(second, "x")).toBe("1");
    await run(second, "x = 3");
    expect(await evaluate(await resume(second), "x")).toBe("3");
  });

  test.for(WAYS)("a rolled-back cell's state is not resumed, %s", async ([, way], { store, open, resume }) => {
    const options = { ...way, history: true };
    const first = open(options);
    await run(first, "accounts = {'a': 100}");
    await first.execute("accounts['a'] -= 100\naccounts['b'] += 100", { rollbackOnError: true });
    await first.dispose();
    // As if the host had died when the failed cell's checkpoint was the newest.
    const failed = manifestWith(store, '"status":"error"')?.replace(/json$/, "twin");
    const later = filesUnder(join(store, "manifests")).filter((path) => failed && path > failed);
    expect(later).not.toEqual([]);
    for (const path of later) rmSync(path);

    const second = await resume(first, options);
    expect(await evaluate(second, "accounts")).toBe("{'a': 100}");
    await second.checkout(2);
    expect(await evaluate(await resume(second), "accounts")).toBe("{'a': 0}");
  });
});

test("what a resume has lost is in the first result, and a whole one is not mentioned", async ({ open, resume }) => {
  const first = open();
  await run(first, "x = 1; numbers = (n for n in [1])");
  const second = await resume(first);
  const cell = await run(second, "x");
  expect([cell.restart?.restored, namesOf(cell.restart?.lost)]).toEqual([["x"], ["numbers"]]);
  expect(formatForModel(cell).text).toContain("Lost: numbers");
  expect((await run(await resume(second), "x")).restart).toBeUndefined();
});

test.for([
  ["maxVariableBytes", { maxVariableBytes: 100_000 }],
  ["maxBytes", { maxBytes: 100_000 }],
] as const)("a model hears once of a variable past %s, when it is first skipped", async ([limit, option], { open }) => {
  const python = open({ snapshot: { ...ON_REQUEST.snapshot, ...option } });
  await run(python, `large = ${noise(1, 200_000)}`);
  await save(python);
  expect(formatForModel(await run(python, "1")).text).toMatch(new RegExp(`Too large to save.*\`large\`.*${limit}`));
  await save(python);
  expect((await run(python, "1")).notices).toBeUndefined();
});

describe.for(WAYS)("a folder that has been deleted, %s,", ([, way]) => {
  test.for(["", "chunks"])("is made again, with `%s` gone", async (part, { store, open, resume }) => {
    skipIf(...NO_REMOVAL_IN_USE);
    const first = open({ ...way, history: true });
    await run(first, "a = 1");
    await save(first);
    removeDir(join(store, part));
    await run(first, "b = 2");
    expect((await save(first)).saved).toEqual(["a", "b"]);
    await expect(open().ensure()).rejects.toThrow("in use");
    expect(await evaluate(await resume(first), "a, b")).toBe("(1, 2)");
  });

  test("is written again by a dispose with no cell in between", async ({ store, open, resume }) => {
    skipIf(...NO_REMOVAL_IN_USE);
    const first = open(way);
    await run(first, "a = 1");
    const second = await resume(first, way);
    removeDir(store);
    expect(await evaluate(await resume(second), "a")).toBe("1");
  });
});

test("a folder that another provisioner has taken since is left to it", async ({ store, open, resume }) => {
  skipIf(...NO_REMOVAL_IN_USE);
  const first = open();
  await run(first, "mine = 1");
  removeDir(store);
  const second = open();
  await run(second, "theirs = 2");
  await save(second);
  await expect(save(first)).rejects.toThrow("was deleted");
  await first.dispose({ snapshot: false });
  await second.dispose({ snapshot: false });
  expect(await evaluate(await resume(second), "theirs")).toBe("2");
});

describe("on a small disk", () => {
  const onSmallDisk = test.extend<{ disk: undefined }>({
    disk: [
      async ({ store, skip }, use) => {
        mkdirSync(store);
        const mounted = spawnSync("mount", ["-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", store]).status === 0;
        if (!mounted) skip("this user cannot mount a small file system");
        await use(undefined);
        spawnSync("umount", ["-l", store]);
      },
      { auto: true },
    ],
  });

  onSmallDisk("output that does not fit leaves room for the state", async ({ open, resume }) => {
    const first = open();
    await run(first, "print('x' * 10_000_000)");
    await run(first, `data = ${noise(1, 1_000_000)}`);
    expect(await evaluate(await resume(first), "len(data)")).toBe("1000000");
  });

  onSmallDisk.for(WAYS)("an undo crosses a cell whose save failed, %s", async ([, way], { store, open, resume }) => {
    const options = { ...way, history: true };
    const first = open(options);
    await run(first, "a = 1");
    await save(first);
    expect(() => writeFileSync(join(store, "fill"), Buffer.alloc(5e6))).toThrow();
    await run(first, "a = 2");
    await expect(save(first)).rejects.toThrow(/space/);
    rmSync(join(store, "fill"));
    await run(first, "a = 3");
    await first.undo(2);
    expect(await evaluate(await resume(first), "a")).toBe("1");
  });
});

test("an import that hangs costs only itself, and is tried again once it has worked", { timeout: 120_000 }, async ({
  dir,
  open,
}) => {
  writeFile(dir, "pkg/__init__.py", "");
  writeFile(dir, "pkg/slow.py", "import os, time\nif os.path.exists('hang'): time.sleep(600)");
  writeFile(dir, "pkg/well.py", "");
  const python = open();
  const kernel = await python.ensure();
  const restart = async (hangs: boolean) => {
    await run(python, "import random, pkg.slow, pkg.well\nrandom.seed(1)");
    if (hangs) writeFile(dir, "hang", "");
    await kernel.restart();
    rmSync(join(dir, "hang"), { force: true });
    const state = "hasattr(pkg, 'slow'), hasattr(pkg, 'well'), random.random() == random.Random(1).random()";
    return [namesOf(python.lastRestore?.failed), await evaluate(python, state)];
  };
  expect(await restart(true)).toEqual([["<import pkg.slow>"], "(False, True, True)"]);
  expect(await restart(false)).toEqual([[], "(True, True, True)"]);
});

test("a shutdown saves the latest state before an older one that is slow", async ({ dir, store, open, resume }) => {
  skipIf(...NO_FROZEN_COPIES);
  const python = open({ history: true });
  const waits = "import os, time\nopen('pickling', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.01)";
  await run(
    python,
    `slow = type("Slow", (), {"__reduce__": lambda self: exec(${JSON.stringify(waits)}) or (int, ())})()`,
  );
  await waitUntil(() => filesUnder(dir).includes(join(dir, "pickling")), "the older save");
  await run(python, "del slow; latest = 1");
  const disposed = python.dispose();
  await waitUntil(() => manifestWith(store, '"latest":') !== undefined, "the latest state");
  writeFile(dir, "go", "");
  await disposed;
  const next = await resume(python, { history: true });
  await next.undo();
  expect(await evaluate(next, "slow")).toBe("0");
});

test("a tied kernel's states outlast their folder, through an undo and a crash", async ({ store, open }) => {
  skipIf(...NO_REMOVAL_IN_USE);
  const python = open({ ...TIED, history: true });
  await run(python, "data = [1, 2]");
  await save(python);
  removeDir(store);
  await run(python, "data.clear()");
  await python.undo();
  await save(python);
  removeDir(store);
  await python.execute(CRASHES);
  expect(await evaluate(python, "data")).toBe("[1, 2]");
});

test("a name that bootstrapCode binds again is not reported to the model as lost", async ({ open, resume }) => {
  const options = { bootstrapCode: "log = open('log', 'a')" };
  const first = open(options);
  await run(first, "x = 1");
  expect((await run(await resume(first, options), "x")).restart).toBeUndefined();
});
