import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { describe, expect } from "vitest";
import { evaluate, isPythonFrom, lines, namesOf, PYTHON, reasonFor, run, sorted, test, writeFile } from "./support.js";

const minorVersion = (python: string): number =>
  Number(spawnSync(python, ["-c", "import sys; print(sys.version_info[1])"], { encoding: "utf8" }).stdout);

/** A supported Python of another minor version than the one under test. */
function findOtherPython(): string | undefined {
  const installed = [resolve(".cache/tools"), join(homedir(), ".pyenv/versions")]
    .filter(existsSync)
    .flatMap((folder) => readdirSync(folder).map((name) => join(folder, name, "bin/python")))
    .filter((path) => /3\.1\d[^/]*\/bin\/python$/.test(path));
  const ours = minorVersion(PYTHON);
  const isOther = (minor: number) => minor >= 10 && minor !== ours;
  return process.env.IPYTHON_PROVISIONER_OTHER_PYTHON || installed.find((path) => isOther(minorVersion(path)));
}

const other = findOtherPython();

describe.skipIf(!other)("a snapshot from another Python version", () => {
  const MIXED = lines(
    "import datetime",
    'data = {"day": datetime.date(2020, 1, 2)}; alias = data',
    "def double(x): return x * 2",
    "class Thing:\n    def size(self): return 3",
    "thing = Thing()",
  );

  test.for([
    ["read here", other, PYTHON],
    ["written here", PYTHON, other],
  ])("%s gives back its data, and names its code", async ([, writer, reader], { open, resume }) => {
    const first = open({ python: writer });
    await run(first, MIXED);
    const second = await resume(first, { python: reader });
    expect(namesOf(second.lastRestore?.failed)).toEqual(["Thing", "double", "thing"]);
    expect(reasonFor(second.lastRestore?.failed, "double")).toMatch(/Python 3\.\d+/);
    expect(await evaluate(second, 'alias is data, data["day"].year')).toBe("(True, 2020)");
  });

  test("still has its code for the version that wrote it", async ({ open, resume }) => {
    const first = open();
    await run(first, MIXED);
    const visitor = await resume(first, { python: other });
    await run(visitor, "added = 1");
    expect(await evaluate(await resume(visitor), "double(thing.size()) + added")).toBe("7");
  });
});

describe("kernel-state.dill", () => {
  /** Saves every variable that `code` binds as older harnesses did, and gives the file's path. */
  function writeLegacy(dir: string, store: string, code: string): string {
    const path = join(store, "kernel-state.dill");
    const dump = lines(
      "import dill as _dill, pickle as _pickle",
      '_values = {k: _dill.dumps(v, recurse=True) for k, v in list(globals().items()) if not k.startswith("_")}',
      `with open(${JSON.stringify(path)}, "wb") as _file: _pickle.dump(_values, _file)`,
    );
    mkdirSync(store);
    execFileSync(PYTHON, ["-c", lines(code, dump)], { cwd: dir });
    return path;
  }

  // dill cannot yet write a function on Python 3.15, so no such file comes from there.
  const withFunctions = test.skipIf(isPythonFrom(15));

  withFunctions("is imported, with functions that see the live globals", async ({ dir, store, open }) => {
    writeLegacy(
      dir,
      store,
      "import math\nrate = 2\ndef price(n): return math.floor(n * rate)\nclass Row: n = 4\nrow = Row()",
    );
    const python = open();
    expect(await evaluate(python, "rate = 10\nprice(1.55), row.n")).toBe("(15, 4)");
    expect(sorted(python.lastRestore?.restored)).toEqual(["Row", "math", "price", "rate", "row"]);
  });

  withFunctions.for([
    ["a private helper", "def _rate(): return 2\ndef price(): return len([_rate()]) * rate", "price() == 10"],
    [
      "a cell's decorator",
      "def scaled(f): return functools.wraps(f)(lambda: f() * rate)\n@scaled\ndef one(): return 1",
      "one() == 10",
    ],
    ["a library's decorator", "@contextlib.contextmanager\ndef held(): yield 3", "held().__enter__() == 3"],
    [
      "globals of its own",
      "own = eval('lambda: rate * fee', {'rate': 3, 'fee': 4})",
      "own() == 12 and 'fee' not in globals()",
    ],
    [
      "a method that names its class",
      "class Cent:\n    def __eq__(self, other): return isinstance(other, Cent)\ncents = [Cent(), Cent()]",
      "cents[0] == cents[1]",
    ],
  ] as const)("keeps working code with %s", async ([, code, check], { dir, store, open }) => {
    writeLegacy(dir, store, `import contextlib, functools\nrate = 2\n${code}`);
    expect(await evaluate(open(), `rate = 10\n${check}`)).toBe("True");
  });

  test("is imported only once, and stays as it was", async ({ dir, store, open, resume }) => {
    const path = writeLegacy(dir, store, "x = 1; y = 2");
    const before = readFileSync(path);
    const first = open();
    await run(first, "x += 10; del y");
    const second = await resume(first);
    expect(second.lastRestore?.restored).toEqual(["x"]);
    expect(await evaluate(second, "x")).toBe("11");
    expect(readFileSync(path)).toEqual(before);
  });

  test("does not get its file handles opened again", async ({ dir, store, open }) => {
    writeLegacy(dir, store, 'with open("report.txt", "w") as file: file.write("kept")\nnested = [file]; x = 1');
    const python = open();
    await python.ensure();
    expect(namesOf(python.lastRestore?.failed)).toEqual(["file", "nested"]);
    expect(readFileSync(join(dir, "report.txt"), "utf8")).toBe("kept");
  });

  test("says that it needs dill, where there is none", async ({ dir, store, open }) => {
    writeLegacy(dir, store, "x = 1");
    writeFile(dir, "hidden/dill.py", "raise ModuleNotFoundError(name='dill')");
    const python = open({ env: { PYTHONPATH: join(dir, "hidden") } });
    await python.ensure();
    expect(python.lastRestore).toMatchObject({ restored: [], failed: [{ reason: expect.stringContaining("`dill`") }] });
  });

  test("that is damaged is named, and the kernel starts", async ({ store, open }) => {
    writeFile(store, "kernel-state.dill", "not a pickle");
    const python = open();
    expect(await evaluate(python, "1 + 1")).toBe("2");
    expect(JSON.stringify(python.lastRestore?.failed)).toContain("kernel-state.dill");
  });
});
