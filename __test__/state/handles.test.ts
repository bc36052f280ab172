import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import {
  evaluate,
  hasFile,
  lines,
  NO_REMOVAL_IN_USE,
  namesOf,
  plainLines,
  reasonFor,
  run,
  save,
  skipIf,
  sorted,
  test,
  whenLoaded,
  writeFile,
} from "./support.js";

const IMPORTS = "import gzip, mmap, multiprocessing, socket, sqlite3, subprocess, tempfile, threading, types";

const HANDLES: [name: string, value: string, type: string][] = [
  ["reader", 'open("input.txt")', "TextIOWrapper"],
  ["writer", 'open("output.txt", "w")', "TextIOWrapper"],
  ["raw", 'open("input.txt", "rb", buffering=0)', "FileIO"],
  ["zipped", 'gzip.open("output.gz", "wb")', "GzipFile"],
  ["scratch", "tempfile.NamedTemporaryFile(dir='.')", "TemporaryFile"],
  ["mapped", "mmap.mmap(-1, 10)", "mmap"],
  ["plug", "socket.socket()", "socket"],
  ["pipe", "multiprocessing.Pipe()[0]", "Connection"],
  ["lock", "threading.Lock()", "lock"],
  ["numbers", "(n for n in range(3))", "generator"],
  ["database", 'sqlite3.connect("data.db")', "Connection"],
];

test("handles are left out, each named with its type", async ({ dir, open, resume }) => {
  writeFile(dir, "input.txt", "text");
  const first = open();
  await run(first, lines(IMPORTS, "plain = 1", ...HANDLES.map(([name, value]) => `${name} = ${value}`)));
  const { skipped } = await save(first);
  expect(namesOf(skipped)).toEqual(sorted(HANDLES.map(([name]) => name)));
  for (const [name, , type] of HANDLES) expect.soft(reasonFor(skipped, name)).toContain(type);

  const second = await resume(first);
  expect(second.lastRestore?.failed).toEqual(expect.arrayContaining(skipped));
  expect(await second.listNamespaceNames()).toEqual(sorted([...IMPORTS.slice(7).split(", "), "plain"]));
});

test("a handle is found at any depth", async ({ dir, open }) => {
  writeFile(dir, "input.txt", "text");
  const holders = {
    in_list: '[1, [{"k": (open("input.txt"),)}]]',
    in_object: "types.SimpleNamespace(lock=threading.Lock())",
    in_closure: '(lambda file: lambda: file)(open("input.txt"))',
    in_default: 'lambda file=open("input.txt"): file',
    in_class: 'type("Holder", (), {"file": open("input.txt")})',
    in_method: 'open("input.txt").read',
  };
  const python = open();
  await run(python, lines(IMPORTS, ...Object.entries(holders).map(([name, value]) => `${name} = ${value}`)));
  expect(namesOf((await save(python)).skipped)).toEqual(sorted(Object.keys(holders)));
});

test("restoring neither empties nor makes a file that a cell wrote", async ({ dir, open, resume }) => {
  skipIf(...NO_REMOVAL_IN_USE);
  const first = open();
  await run(
    first,
    lines(
      'with open("closed.txt", "w") as closed: closed.write("kept")',
      'nested = {"file": open("open.txt", "w")}; print("kept", end="", file=nested["file"], flush=True)',
      'removed = open("removed.txt", "w"); __import__("os").remove("removed.txt")',
    ),
  );
  const second = await resume(first);
  expect(namesOf(second.lastRestore?.failed)).toEqual(["closed", "nested", "removed"]);
  for (const name of ["closed.txt", "open.txt"]) expect(readFileSync(join(dir, name), "utf8")).toBe("kept");
  expect(hasFile(dir, "removed.txt")).toBe(false);
});

test("restoring a log handler or an array on disk leaves its file alone", async ({ dir, open, resume }) => {
  const first = open();
  await run(
    first,
    lines(
      "import logging, numpy",
      'handler = logging.FileHandler("run.log", "w"); handler.emit(logging.makeLogRecord({"msg": "kept"}))',
      'on_disk = numpy.memmap("array.bin", "u1", "w+", shape=4); on_disk[:] = list(b"kept"); on_disk.flush()',
    ),
  );
  const second = await resume(first);
  await second.execute("on_disk[:] = 0");
  expect(plainLines(readFileSync(join(dir, "run.log"), "utf8"))).toBe("kept\n");
  expect(readFileSync(join(dir, "array.bin"), "utf8")).toBe("kept");
});

test("saving leaves live handles as they were", async ({ dir, open }) => {
  writeFile(dir, "input.txt", "abcdef");
  const python = open();
  await run(
    python,
    lines(
      IMPORTS,
      'reader = open("input.txt", "rb", buffering=0); reader.read(2)',
      'writer = open("output.txt", "w"); writer.write("once")',
      'folder = tempfile.TemporaryDirectory(dir="."); numbers = (n for n in range(3))',
      'database = sqlite3.connect("data.db"); database.execute("create table t (n)")',
      'database.execute("insert into t values (7)");',
    ),
  );
  await save(python);
  await run(python, "writer.close(); database.commit()");
  const after =
    'reader.read(), next(numbers), __import__("os").listdir(folder.name), [*database.execute("select n from t")]';
  expect(await evaluate(python, after)).toBe("(b'cdef', 0, [], [(7,)])");
  expect(readFileSync(join(dir, "output.txt"), "utf8")).toBe("once");
});

test("a value that cannot be saved costs only the names that reach it", async ({ open, resume }) => {
  const first = open();
  await run(
    first,
    lines(
      "stream = (n for n in [1]); rows = [1]",
      "holder = [stream, rows, []]; above = {1: holder}; sibling = [holder[2]]",
      "def uses_stream(): return stream",
    ),
  );
  const { lastRestore } = await resume(first);
  expect(namesOf(lastRestore?.failed)).toEqual(["above", "holder", "stream"]);
  expect(sorted(lastRestore?.restored)).toEqual(["rows", "sibling", "uses_stream"]);
});

test("a value that cannot be loaded also costs the names that share an unnamed object with it", async ({
  open,
  resume,
}) => {
  const first = open();
  await run(
    first,
    lines(
      `named = [1]; broken = [[], named, ${whenLoaded('raise OSError("no such device")')}]`,
      "sharer = [broken[0]]; above = [broken]; beside = [named]",
    ),
  );
  const second = await resume(first);
  expect(namesOf(second.lastRestore?.failed)).toEqual(["above", "broken", "sharer"]);
  expect(reasonFor(second.lastRestore?.failed, "broken")).toContain("no such device");
  expect(await evaluate(second, "beside[0] is named")).toBe("True");
});

test("values are not tied together by a class, a module, a function or a constant", async ({ open, resume }) => {
  const first = open();
  const common = 'Row(), json, json.dumps, len, "text", (1, 2), decimal.Decimal, re.I, TAU';
  await run(
    first,
    lines(
      "import decimal, json, re",
      "class Row: pass",
      "TAU = 6.28",
      `broken = [${common}, ${whenLoaded("1 / 0")}]; sound = [${common}]`,
    ),
  );
  expect(namesOf((await resume(first)).lastRestore?.failed)).toEqual(["broken"]);
});
