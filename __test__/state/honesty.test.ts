import { existsSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, vi } from "vitest";
import {
  evaluate,
  lines,
  NO_FROZEN_COPIES,
  namesOf,
  reasonFor,
  run,
  save,
  skipIf,
  TIED,
  test,
  WAYS,
  whenLoaded,
  writeFile,
} from "./support.js";

test("a freeze runs no finalizer of another thread's locals", async ({ open, dir }) => {
  const python = open();
  await run(
    python,
    lines(
      "import os, tempfile, threading, concurrent.futures",
      "local, pool = threading.local(), concurrent.futures.ThreadPoolExecutor(1)",
      "def fill():",
      "    local.log = open('log', 'w'); local.log.write('once;')",
      "    local.folder = tempfile.TemporaryDirectory(dir='.')",
      "    return os.path.basename(local.folder.name)",
      "folder = pool.submit(fill).result()",
    ),
  );
  await save(python);
  await run(python, "pool.submit(lambda: local.log.flush()).result()");
  expect(readFileSync(join(dir, "log"), "utf8")).toBe("once;");
  expect(existsSync(join(dir, (await evaluate(python, "folder"))?.slice(1, -1) ?? "?"))).toBe(true);
});

test("what a large variable shares with small ones is shared again", async ({ open, resume }) => {
  const python = open();
  await run(
    python,
    lines(
      "import types",
      "rows = [{'n': str(n)} for n in range(50_000)] + [types.SimpleNamespace()]",
      "first, last, apart = [rows[0]], {'it': rows[-1]}, [{'n': '0'}]",
      `fragile = [[], ${whenLoaded("1 / 0")}]`,
    ),
  );
  const next = await resume(python);
  expect(namesOf(next.lastRestore?.failed)).toEqual(["fragile"]);
  expect(await evaluate(next, "first[0] is rows[0], last['it'] is rows[-1], apart[0] is rows[0]")).toBe(
    "(True, True, False)",
  );
});

test("a value that crashed its pickler is saved once a cell has mended it", async ({ open }) => {
  skipIf(...NO_FROZEN_COPIES);
  const python = open();
  await run(python, "import os\nclass Bad:\n    def __reduce__(self): os.abort()\nitems = [1, Bad()]");
  expect(namesOf((await save(python)).skipped)).toEqual(["items"]);
  await run(python, "items.pop()");
  expect((await save(python)).saved).toContain("items");
});

test("a memory map is named, not turned into a copy", async ({ open }) => {
  const python = open();
  await run(python, "import numpy\nmapped = numpy.memmap('data', mode='w+', shape=4)");
  expect(reasonFor((await save(python)).skipped, "mapped")).toContain("numpy.memmap");
});

test("an undo names what it could not bring back", async ({ provision }) => {
  const kernel = await provision({ ...TIED, history: true }).ensure();
  await run(kernel, `fragile = ${whenLoaded("1 / 0")}\nnumbers = (n for n in [1])`);
  await run(kernel, "del fragile, numbers");
  const undone = await kernel.undo();
  expect([undone.kept, namesOf(undone.failed)]).toEqual([[], ["fragile", "numbers"]]);
});

test("an undo removes a special method that the cell added", async ({ provision }) => {
  const kernel = await provision({ ...TIED, history: true }).ensure();
  await run(kernel, "class Box: pass");
  await run(kernel, "Box.__len__ = lambda self: 3");
  await kernel.undo();
  expect(await evaluate(kernel, "hasattr(Box, '__len__')")).toBe("False");
});

test("a rollback names what it left as it was", async ({ provision }) => {
  const python = provision(TIED);
  await run(python, "settings = {'numbers': (n for n in [1]), 'tries': 1}");
  const cell = await python.execute("settings['tries'] = 2\n1 / 0", { rollbackOnError: true });
  expect(cell.stderr).toMatchInlineSnapshot(`
    "[The cell was rolled back, except for \`settings\` (it has no saved form, and stays as it is).]
    "
  `);
});

test("a rolled back cell does not cost a variable that is waiting for its module", async ({ open, resume, dir }) => {
  const first = open();
  await run(first, "open('shapes.py', 'w').write('class Shape: sides = 3')\nimport shapes\nshape = shapes.Shape()");
  await first.dispose();
  renameSync(join(dir, "shapes.py"), join(dir, "away"));
  const second = open({ history: true });
  expect((await second.execute("shape = None\n1 / 0", { rollbackOnError: true })).rolledBack).toBe(true);
  renameSync(join(dir, "away"), join(dir, "shapes.py"));
  expect(await evaluate(await resume(second), "shape.sides")).toBe("3");
});

test.for(WAYS)("a last save that fails is a warning, %s", async ([, way], { open, store }) => {
  const python = open(way);
  await run(python, "count = 1");
  renameSync(join(store, "chunks"), join(store, "away"));
  writeFile(store, "chunks", "not a folder");
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  await python.dispose();
  const warnings = warn.mock.calls.map(([message]) => message);
  warn.mockRestore();
  expect(warnings).toEqual([expect.stringContaining("last state could not be saved")]);
});

test("a fork does not replace a snapshot that its folder holds", async ({ open, python, store }) => {
  const owner = open();
  await run(owner, "precious = 1");
  await owner.dispose();
  await expect(python.fork({ snapshotDir: store })).rejects.toThrow("holds a snapshot already");
  expect(await evaluate(open(), "precious")).toBe("1");
});

test("a spawned worker has the asyncio that a cell imported", async ({ python }) => {
  await run(python, "import asyncio, multiprocessing\ndef wait(n): return asyncio.run(asyncio.sleep(0, n))");
  await run(python, "with multiprocessing.get_context('spawn').Pool(1) as pool: got = pool.map(wait, [4])");
  expect(await evaluate(python, "got")).toBe("[4]");
});
