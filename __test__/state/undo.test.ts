import { readdirSync } from "node:fs";
import type { KernelClient } from "ipython-provisioner";
import { describe, expect } from "vitest";
import {
  abortCell,
  test as base,
  CRASHES,
  evaluate,
  hasFile,
  isBound,
  lines,
  type ProvisionerOptions,
  pyPath,
  run,
  SLEEPS,
  sorted,
  TIED,
  tracebackOf,
  WAYS,
} from "./support.js";

const testWith = (way: ProvisionerOptions) =>
  base.extend<{ kernel: KernelClient }>({
    kernel: async ({ provision }, use) => use(await provision({ ...way, history: true }).ensure()),
  });
const test = testWith({});

async function runEach(kernel: KernelClient, ...cells: string[]): Promise<void> {
  for (const code of cells) await run(kernel, code);
}

describe("checkpoints", () => {
  test("list each cell with its count, code, status and time", async ({ kernel }) => {
    const began = Date.now();
    await run(kernel, "x = 1");
    await kernel.execute("1 / 0");
    await abortCell(kernel, SLEEPS);
    const listed = (await kernel.checkpoints()).filter(({ cell }) => cell > 0);
    expect(listed).toMatchObject([
      { cell: 1, code: "x = 1", status: "ok" },
      { cell: 2, code: "1 / 0", status: "error" },
      { cell: 3, code: SLEEPS, status: "aborted" },
    ]);
    for (const { at } of listed) expect(new Date(at).getTime()).toBeGreaterThanOrEqual(began);
  });

  test.for([
    [true, 20],
    [{ keep: 3 }, 3],
  ] as const)("with history %j go back %i cells and no further", async ([history, keep], { provision }) => {
    const kernel = await provision({ history }).ensure();
    for (let cell = 1; cell <= keep + 3; cell++) await run(kernel, `x = ${cell}`);
    await expect(kernel.undo(keep + 1)).rejects.toThrow();
    await kernel.undo(keep);
    expect(await evaluate(kernel, "x")).toBe("3");
  });

  test("go on after a resume", async ({ open, resume }) => {
    const first = open({ history: true });
    await runEach(await first.ensure(), "x = 1", "x = 2");
    const kernel = await (await resume(first, { history: true })).ensure();
    await kernel.undo();
    expect(await evaluate(kernel, "x")).toBe("1");
  });

  test("go on after a crash", async ({ kernel }) => {
    await runEach(kernel, "x = 1", "x = 2");
    await kernel.execute(CRASHES);
    await kernel.checkout(1);
    expect(await evaluate(kernel, "x")).toBe("1");
  });

  test("without snapshotDir live in a temporary folder that goes with the provisioner", async ({ dir, startHost }) => {
    const host = startHost(`
      import { readdirSync } from "node:fs";
      const python = provision({ history: true });
      await python.execute("x = 1");
      await python.manager.snapshotState();
      report(readdirSync(".", { recursive: true }).some((path) => path.includes("manifests")));
      await python.dispose();`);
    expect(await host.next()).toBe(true);
    await host.exit;
    expect(readdirSync(dir, { recursive: true }).filter((path) => path.includes("manifests"))).toEqual([]);
  });
});

describe.for(WAYS)("undo, %s,", ([, way, exact]) => {
  const test = testWith(way);

  test("puts back what a cell rebound, changed in place, deleted and made", async ({ kernel }) => {
    await runEach(kernel, "n = 1; items = [1]; gone = 2; same = [0]", "n = 5; items.append(2); del gone; made = 3");
    const { restored, removed, kept, ...how } = await kernel.undo();
    expect(how).toEqual(exact ? { exact } : { exact, inexactReason: expect.any(String) });
    expect([sorted(restored), removed, kept]).toEqual([["gone", "items", "n"], ["made"], []]);
    expect(await evaluate(kernel, 'n, items, gone, "made" in globals()')).toBe("(1, [1], 2, False)");
  });

  test("of the first cell leaves no variables", async ({ kernel }) => {
    await run(kernel, "x = 1");
    await kernel.undo();
    expect(await kernel.listNamespaceNames()).toEqual([]);
  });

  test("goes back several cells, and further when repeated", async ({ kernel }) => {
    await runEach(kernel, "x = 1", "x = 2", "x = 3", "x = 4");
    await kernel.undo(2);
    await kernel.undo();
    expect(await evaluate(kernel, "x")).toBe("1");
  });

  test("of a cell that followed an undo does not bring the undone cell back", async ({ kernel }) => {
    await runEach(kernel, "x = 1", "x = 2");
    await kernel.undo();
    await run(kernel, "x = 3");
    await kernel.undo();
    expect(await evaluate(kernel, "x")).toBe("1");
  });

  test("takes its turn among cells", async ({ kernel }) => {
    const calls = [run(kernel, "x = 1"), run(kernel, "x = 2"), kernel.undo(), evaluate(kernel, "x")];
    expect((await Promise.all(calls)).at(-1)).toBe("1");
  });

  test("keeps the identity of variables that did not change", async ({ kernel }) => {
    await run(
      kernel,
      lines(
        "import dataclasses, enum, sys",
        "@dataclasses.dataclass\nclass Row: n: int",
        "Colour = enum.Enum('Colour', 'RED')",
        "def total(): return sum(row.n for row in rows)",
        "rows = [Row(1)]; words = {'a', 'b'}; text = 'x' * 999; changed = []",
        "sys.before = Row, Colour, total, rows, words, text",
      ),
    );
    await run(kernel, "changed.append(total()); holder = [rows, words, text]; repr(rows), Colour(1)");
    expect((await kernel.undo()).restored).toEqual(["changed"]);
    await run(kernel, "assert all(a is b for a, b in zip(sys.before, (Row, Colour, total, rows, words, text)))");
  });

  test("keeps a holder and the variable that it holds as one", async ({ kernel }) => {
    await runEach(kernel, "inner = [1]; outer = {'k': inner}", "inner.append(2)");
    await kernel.undo();
    expect(await evaluate(kernel, "outer, outer['k'] is inner")).toBe("({'k': [1]}, True)");
  });

  test("tells a copy from an alias", async ({ kernel }) => {
    await runEach(kernel, "a = [1]; b = a; c = [1]", "b = [1]; c = a");
    await kernel.undo();
    expect(await evaluate(kernel, "b is a, c is a")).toBe("(True, False)");
  });

  test.for([
    ["changed", "Shape.sides = 9; Shape.extra = 1"],
    ["defined again", "class Shape: sides = 9; extra = 1"],
  ])("puts back a class that was %s, and its instances belong to it", async ([, change = ""], { kernel }) => {
    await runEach(kernel, "class Shape: sides = 3\nshape = Shape()", change);
    await kernel.undo();
    expect(await evaluate(kernel, "shape.sides, type(shape) is Shape, hasattr(Shape, 'extra')")).toBe(
      "(3, True, False)",
    );
  });

  test("puts back a variable that the cell bound to a value with no saved form", async ({ kernel }) => {
    await runEach(kernel, "rows = [1]", "rows = (n for n in rows)");
    await kernel.undo();
    expect(await evaluate(kernel, "rows")).toBe("[1]");
  });

  test("gives back a helper that the cell shadowed", async ({ kernel }) => {
    await run(kernel, "display = 1");
    await kernel.undo();
    expect(await evaluate(kernel, "callable(display)")).toBe("True");
  });

  test("as a checkout goes back to the state after a cell, and forward again", async ({ kernel }) => {
    await runEach(kernel, "items = [1]", "items.append(2)", "items.append(3); late = 1");
    await kernel.checkout(1);
    expect([await evaluate(kernel, "items"), await isBound(kernel, "late")]).toEqual(["[1]", false]);
    await kernel.checkout(0);
    expect(await isBound(kernel, "items")).toBe(false);
    await kernel.checkout(3);
    expect(await evaluate(kernel, "items, late")).toBe("([1, 2, 3], 1)");
  });

  test("as a rollback says which way it went", async ({ kernel }) => {
    await run(kernel, "rows = [1]");
    const cell = await kernel.execute("rows.clear()\n1 / 0", { rollbackOnError: true });
    expect([cell.rolledBack, cell.exact, await evaluate(kernel, "rows")]).toEqual([true, exact, "[1]"]);
  });

  test("holds after a crash", async ({ kernel }) => {
    await runEach(kernel, "x = 1", "x = 2");
    await kernel.undo();
    await kernel.execute(CRASHES);
    expect(await evaluate(kernel, "x")).toBe("1");
  });

  test("holds after a resume", async ({ open, resume }) => {
    const first = open({ ...way, history: true });
    await runEach(await first.ensure(), "x = 1", "x = 2");
    await first.undo();
    expect(await evaluate(await resume(first), "x")).toBe("1");
  });
});

describe("an undo the variables way", () => {
  const test = testWith(TIED);

  test("leaves a value with no saved form as it is, and names it", async ({ kernel }) => {
    await runEach(kernel, "numbers = (n for n in [1, 2])", "next(numbers)");
    expect((await kernel.undo()).kept).toEqual(["numbers"]);
    expect(await evaluate(kernel, "next(numbers)")).toBe("2");
  });

  test("keeps the process and the files, and puts back the folder, the environment and the path", async ({
    dir,
    kernel,
  }) => {
    await runEach(
      kernel,
      "import os, sys\nos.environ['KEPT'] = 'old'; path = sys.path.copy()",
      "os.mkdir('made'); os.chdir('made'); os.environ.update(KEPT='new', SET='yes'); sys.path.insert(0, '/lib')",
    );
    const pid = kernel.pid;
    await kernel.undo();
    expect(kernel.pid).toBe(pid);
    expect(hasFile(dir, "made")).toBe(true);
    expect(await evaluate(kernel, "os.getcwd(), os.environ['KEPT'], 'SET' in os.environ, sys.path == path")).toBe(
      `(${pyPath(dir)}, 'old', False, True)`,
    );
  });
});

describe("an undo", () => {
  test("without history rejects, naming the option", async ({ open }) => {
    const kernel = await open().ensure();
    await run(kernel, "x = 1");
    await expect(kernel.undo()).rejects.toThrow("history");
  });

  test.for([5, -1, 1.5])("of %d cells rejects, and changes nothing", async (cells, { kernel }) => {
    await runEach(kernel, "x = 1", "x = 2");
    await expect(kernel.undo(cells)).rejects.toThrow(`${cells}`);
    expect(await evaluate(kernel, "x")).toBe("2");
  });

  test("to a cell with no checkpoint rejects", async ({ kernel }) => {
    await run(kernel, "x = 1");
    await expect(kernel.checkout(42)).rejects.toThrow("42");
  });
});

describe.for([
  ["no state kept", { snapshotDir: undefined }],
  ["snapshotDir", {}],
  ["history", { history: true }],
] as const)("rollbackOnError, with %s,", ([, options]) => {
  const rollback = { rollbackOnError: true };
  const STATE = 'items, "half" in globals()';

  test("undoes a cell that fails, and keeps its output and error", async ({ open }) => {
    const python = open(options);
    await run(python, "items = [1]");
    const cell = await python.execute("items.append(2); half = 1; print('said')\n1 / 0", rollback);
    expect(cell).toMatchObject({ status: "error", rolledBack: true, stdout: "said\n" });
    expect(tracebackOf(cell)).toContain("ZeroDivisionError");
    expect(await evaluate(python, STATE)).toBe("([1], False)");
  });

  test("undoes a cell that is aborted", async ({ open }) => {
    const python = open(options);
    await run(python, "items = [1]");
    const cell = await abortCell(python, lines("items.append(2); half = 1", SLEEPS), rollback);
    expect(cell).toMatchObject({ status: "aborted", rolledBack: true });
    expect(await evaluate(python, STATE)).toBe("([1], False)");
  });

  test("leaves a cell that succeeds, and goes back no further than it", async ({ open }) => {
    const python = open(options);
    expect((await run(python, "items = [1]", rollback)).rolledBack).toBeUndefined();
    await python.execute("items.clear(); 1 / 0", rollback);
    expect(await evaluate(python, STATE)).toBe("([1], False)");
  });
});
