// A cell behaves as it would in a script.
import { describe, expect } from "vitest";
import { CAT_COMMAND, evaluate, IS_WINDOWS, lines, run, SLEEP_COMMAND, test, writeFile } from "../support/index.js";

test.for<[string, ...string[]]>([
  ["__name__ is __main__", '__name__ == "__main__"'],
  ["the globals are those of the real __main__", "x = 1", "import __main__\nvars(__main__) is globals() is locals()"],
  ["sys.argv holds no arguments", "import argparse, sys\nargparse.ArgumentParser().parse_args()\nlen(sys.argv) == 1"],
  [
    "the interpreter's folder leads PATH",
    'import os, sys\nos.environ["PATH"].split(os.pathsep)[0] == os.path.dirname(sys.executable)',
  ],
  ["cells run on the main thread", "import threading\nthreading.current_thread() is threading.main_thread()"],
  ["a function sees later globals", "def get(): return later", "later = 5", "get() == 5"],
  [
    "a dataclass instance pickles",
    "from dataclasses import dataclass\n@dataclass\nclass Point:\n    x: int",
    "import pickle\npickle.loads(pickle.dumps(Point(1))) == Point(1)",
  ],
  ["a function pickles by name", "def f(): pass", "import pickle\npickle.loads(pickle.dumps(f)) is f"],
  [
    "a function has its source",
    "def cube(n):\n    return n ** 3",
    'import inspect\ninspect.getsource(cube).strip() == "def cube(n):\\n    return n ** 3"',
  ],
  ["a class has its source", "class Crate:\n    size = 3", 'import inspect\n"size = 3" in inspect.getsource(Crate)'],
  [
    "a redefined class has its newest source",
    "class Crate:\n    size = 3",
    "x = 1\nclass Crate:\n    size = 4",
    'import inspect\n"size = 4" in inspect.getsource(Crate)',
  ],
  [
    "a class keeps its source when its name is defined again",
    "class Crate:\n    class Lid:\n        size = 3",
    "old = Crate",
    "class Crate:\n    class Lid:\n        size = 4",
    'import inspect\nall("size = 3" in inspect.getsource(each) for each in (old, old.Lid))',
  ],
  [
    "a decorated class and its method have their source",
    "import dataclasses\n@dataclasses.dataclass\nclass Crate:\n    def area(self): return 9",
    'import inspect\n"@data" in inspect.getsource(Crate) and "return 9" in inspect.getsource(Crate.area)',
  ],
  [
    "a class has its source although its cell has a magic",
    "!true\nclass Lid: pass\nclass Crate:\n    class Lid:\n        size = 3\n%pwd",
    'import inspect\n[inspect.getsource(each).split()[-1] for each in (Lid, Crate.Lid)] == ["pass", "3"]',
  ],
  [
    "a class under cell magics has its source, which a file's text does not replace",
    "%%capture\n%%time\nimport typing\n@typing.final\nclass Crate:\n    def area(self): return 9\nclass Lid: size = 3",
    "%%writefile lid.py\nclass Lid: size = 4",
    'import inspect\ninspect.getsource(Crate).startswith("@typing") and inspect.getsource(Lid) == "class Lid: size = 3\\n"',
  ],
  ["annotations are evaluated", 'def f(x: int): pass\nf.__annotations__["x"] is int'],
  [
    "a cell's own __future__ import covers its final expression too",
    "from __future__ import annotations\ndef f(x: Missing): pass\nf.__annotations__['x'] == 'Missing'",
  ],
  [
    "type hints resolve against cells",
    'class Node:\n    parent: "Node"',
    'import typing\ntyping.get_type_hints(Node) == {"parent": Node}',
  ],
  [
    "a context variable keeps its value",
    'import contextvars\nv = contextvars.ContextVar("v")\nv.set(1)',
    "v.get() == 1",
  ],
  ["the decimal context is kept", "import decimal\ndecimal.getcontext().prec = 3", "decimal.getcontext().prec == 3"],
  [
    "a change of directory is kept",
    'import os\nos.mkdir("sub")\nos.chdir("sub")',
    'os.getcwd().endswith(os.sep + "sub")',
  ],
  [
    "the seeded random sequence is undisturbed",
    "import random\nrandom.seed(1)",
    "random.random() == random.Random(1).random()",
  ],
  [
    "a signal handler is kept",
    "import signal\nseen = []\nsignal.signal(signal.SIGUSR1, lambda *_: seen.append(1))",
    "signal.raise_signal(signal.SIGUSR1)\nseen == [1]",
  ],
  ["there are no children to wait for", "import os\ntry: os.wait()\nexcept ChildProcessError: none = True\nnone"],
  [
    "a deleted object is finalized at once",
    "import weakref\nclass Big: pass\nbig = Big()\nref = weakref.ref(big)",
    "del big\nref() is None",
  ],
  [
    "doctest finds a cell's functions",
    'def two():\n    """\n    >>> two()\n    2\n    """\n    return 2',
    "import doctest\ntuple(doctest.testmod()) == (0, 1)",
  ],
  [
    "unittest finds a cell's tests",
    "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass",
    "unittest.main(exit=False).result.testsRun == 1",
  ],
  [
    "a child inherits no socket",
    lines(
      "import subprocess",
      'probe = "for fd in /dev/fd/*; do [ -S $fd ] && echo $fd; done; true"',
      'subprocess.check_output(probe, shell=True, close_fds=False) == b""',
    ),
  ],
  [
    "a child can be ended by SIGINT and SIGTERM",
    lines(
      "import subprocess",
      `children = {n: subprocess.Popen(${SLEEP_COMMAND}) for n in (2, 15)}`,
      "for n, child in children.items(): child.send_signal(n)",
      "[child.wait() for child in children.values()] == [-2, -15]",
    ),
  ],
  ["os.system gives a wait status", `import os\nos.system("exit 3") == ${IS_WINDOWS ? 3 : 3 << 8}`],
  [
    "os.system sees os.environ and os.putenv",
    'import os\nos.environ["ONE"] = "a=b"\nos.putenv("TWO", "c")',
    IS_WINDOWS ? `os.system('if "%ONE%%TWO%" == "a=bc" exit 5') == 5` : 'os.system("test $ONE$TWO = a=bc") == 0',
  ],
])("%s", async ([, ...cells], { python }) => {
  let result: string | undefined;
  for (const code of cells) result = await evaluate(python, code);
  expect(result).toBe("True");
});

test("logging that one cell configures writes to the cell that logs", async ({ python }) => {
  await run(python, 'import logging\nlogging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")');
  expect((await run(python, 'logging.info("hello")')).stderr).toBe("INFO hello\n");
});

test("a warning shows on stderr with its source line", async ({ python }) => {
  const { stderr } = await run(python, 'import warnings\nwarnings.warn("old", DeprecationWarning)');
  expect(stderr).toMatch(/:2: DeprecationWarning: old\n {2}warnings\.warn/);
});

test("a warning shows once in each cell that raises it, though on the same line", async ({ python }) => {
  for (let n = 0; n < 2; n++) {
    const { stderr } = await run(python, 'import warnings\nfor _ in range(3): warnings.warn("old")');
    expect(stderr.match(/UserWarning: old/g)).toHaveLength(1);
  }
});

test("a pool of interpreters works, where Python has one", async ({ python, skip }) => {
  skip((await evaluate(python, "import sys\nsys.version_info < (3, 14)")) === "True");
  const code = lines(
    "from concurrent.futures import InterpreterPoolExecutor",
    "with InterpreterPoolExecutor(1) as pool: got = pool.submit(abs, -1).result()",
    "got",
  );
  expect(await evaluate(python, code)).toBe("1");
});

describe("the working directory", () => {
  test("is importable", async ({ dir, python }) => {
    writeFile(dir, "settings.py", "RETRIES = 3\n");
    expect(await evaluate(python, "import settings\nsettings.RETRIES")).toBe("3");
  });

  test("may gain a module after the start", async ({ dir, python }) => {
    await python.execute("import fresh");
    writeFile(dir, "fresh.py", "N = 4\n");
    expect(await evaluate(python, "import importlib\nimportlib.invalidate_caches()\nimport fresh\nfresh.N")).toBe("4");
  });

  test("may hold files named like standard modules", async ({ dir, python }) => {
    const names = "json random ast token tokenize traceback linecache types signal socket select re inspect textwrap";
    for (const name of names.split(" ")) writeFile(dir, `${name}.py`, `raise RuntimeError("the user's ${name}")\n`);
    expect(await evaluate(python, "1 + 1")).toBe("2");
    const failed = await python.execute("x = 1 / 0");
    expect(failed.error?.ename).toBe("ZeroDivisionError");
    expect(failed.error?.traceback.join("\n")).toContain("x = 1 / 0");
    expect(await evaluate(python, "async def two(): return 2\nawait two()")).toBe("2");
  });

  test("comes before a standard module that only a traceback has used", async ({ dir, python }) => {
    writeFile(dir, "token.py", "MINE = True\n");
    await python.execute("1 / 0");
    expect(await evaluate(python, "import token\ntoken.MINE")).toBe("True");
    expect((await python.execute("1 / 0")).error?.traceback.join("\n")).toContain("1 / 0");
  });

  test("comes before the standard library", async ({ dir, python }) => {
    writeFile(dir, "colorsys.py", "MINE = True\n");
    expect(await evaluate(python, "import colorsys\ncolorsys.MINE")).toBe("True");
  });
});

describe("stdin is at end of file", () => {
  test("input raises EOFError", async ({ python }) => {
    expect(await python.execute('input("name? ")')).toMatchObject({ stdout: "name? ", error: { ename: "EOFError" } });
  });

  test.for<[string, string, string]>([
    ["sys.stdin", "import sys\nsys.stdin.read()", "''"],
    ["fd 0", "import os\nos.read(0, 10)", "b''"],
    ["a child", `import subprocess\nsubprocess.run(${CAT_COMMAND}).returncode`, "0"],
  ])("for %s", async ([, code, expected], { python }) => {
    expect(await evaluate(python, code)).toBe(expected);
  });

  test.for<[string, string]>([
    ["a debugger", "breakpoint()\nx = 1"],
    ["a password prompt", "import getpass\ngetpass.getpass()"],
    ["an interactive console", "import code\ncode.interact()"],
    ["interactive help", "help()"],
  ])("so %s cannot hold the kernel", async ([, code], { python }) => {
    await run(python, "keep = 7");
    await python.execute(code);
    expect(await python.execute("keep")).toMatchObject({ result: "7", stdout: "" });
  });
});
