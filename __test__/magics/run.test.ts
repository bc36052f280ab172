import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { evaluate, failure, fetchValue, run, test, tracebackOf, writeFile } from "../support/index.js";

test("%run runs a file as __main__ with its arguments, and keeps its variables", async ({ python, dir }) => {
  writeFile(dir, "my script.py", "import sys\nseen = __name__, sys.argv, __file__");
  await run(python, "n = 3\n%run 'my script.py' --n {n} 'a b'");
  expect(await fetchValue(python, "seen")).toEqual([
    "__main__",
    ["my script.py", "--n", "3", "a b"],
    join(dir, "my script.py"),
  ]);
});

test("%run finds a file without its suffix, and the modules beside it", async ({ python, dir }) => {
  writeFile(dir, "tools/main.py", "from sibling import N");
  writeFile(dir, "tools/sibling.py", "N = 3");
  expect(await evaluate(python, "%run tools/main\nN")).toBe("3");
});

test("a script sees the cells' variables only with -i", async ({ python, dir }) => {
  writeFile(dir, "add.py", "total += 1");
  expect(await failure(python, "total = 1\n%run add.py")).toMatch(/^NameError/);
  expect(await evaluate(python, "%run -i add.py\ntotal")).toBe("2");
});

test("a script's functions and classes work in later cells", async ({ python, dir }) => {
  writeFile(
    dir,
    "lib.py",
    "import dataclasses\nK = 2\n@dataclasses.dataclass\nclass P:\n    x: int\ndef f(): return P(K)",
  );
  await run(python, "%run lib.py");
  expect(await evaluate(python, "import pickle\npickle.loads(pickle.dumps(f()))")).toBe("P(x=2)");
});

test.for(["pass", "1 / 0", "raise SystemExit(2)"])(
  "sys is as it was after the script %j",
  async (script, { python, dir }) => {
    writeFile(dir, "sub/s.py", script);
    const state = "sys.argv, sys.path, id(sys.modules['__main__']), '__file__' in globals()";
    await run(python, "import sys");
    const before = await fetchValue(python, state);
    await python.execute("%run sub/s.py argument");
    expect(await fetchValue(python, state)).toEqual(before);
  },
);

test("a script that exits with 0 lets the cell go on, and any other code is an error", async ({ python, dir }) => {
  writeFile(dir, "exit.py", "import sys\nsys.exit(int(sys.argv[1]))");
  expect(await evaluate(python, "%run exit.py 0\n5")).toBe("5");
  expect(await failure(python, "%run exit.py 3")).toBe("SystemExit: 3");
});

test("a script's error shows its file and line, and keeps the variables so far", async ({ python, dir }) => {
  writeFile(dir, "bad.py", "early = 1\n1 / 0");
  expect(tracebackOf(await python.execute("%run bad.py"))).toMatch(/bad\.py", line 2.*\n +1 \/ 0/);
  expect(await evaluate(python, "early")).toBe("1");
});

test("a missing script is named", async ({ python }) => {
  expect(await failure(python, "%run missing.py")).toMatch(/^FileNotFoundError.*missing\.py/);
});

test.for<[string, Buffer]>([
  ["a byte order mark", Buffer.from("\ufeffword = 'é'\n")],
  ["Windows line ends", Buffer.from("word = \\\r\n  'é'\r\n")],
  ["a declared encoding", Buffer.from("# coding: latin-1\nword = 'é'", "latin1")],
])("%%run reads a script with %s as Python does", async ([, bytes], { python, dir }) => {
  writeFileSync(join(dir, "s.py"), bytes);
  expect(await evaluate(python, "%run s.py\nword")).toBe("'é'");
});
