import { beforeEach, describe, expect } from "vitest";
import { evaluate, lines, NO_FORK, plainLines, run, SLEEP_COMMAND, skipIf, test } from "../support/index.js";

describe.for(["fork", "spawn", "forkserver"])("with the %s start method", (method) => {
  if (method !== "spawn") beforeEach(() => skipIf(...NO_FORK));

  const CONTEXT = lines(
    "import multiprocessing",
    "from concurrent.futures import ProcessPoolExecutor",
    `context = multiprocessing.get_context("${method}")`,
  );
  const inPool = (expression: string, options = "") =>
    lines(CONTEXT, `with ProcessPoolExecutor(1, context${options}) as pool:`, `    got = ${expression}`, "got");

  test("a pool runs a cell's function, and later its redefinition", async ({ python }) => {
    await run(python, "def power(n):\n    return n ** 2");
    expect(await evaluate(python, inPool("list(pool.map(power, [2, 3]))"))).toBe("[4, 9]");
    await run(python, "def power(n):\n    return n ** 3");
    expect(await evaluate(python, inPool("list(pool.map(power, [2, 3]))"))).toBe("[8, 27]");
  });

  test("a worker runs a function that has a constant slice and a NewType", async ({ python }) => {
    await run(python, 'import typing\nHead = typing.NewType("Head", str)\ndef head(xs): return Head(xs[:3])');
    expect(await evaluate(python, inPool('pool.submit(head, "abcde").result()'))).toBe("'abc'");
  });

  test("a worker has the globals, imports and classes that its function uses", async ({ python }) => {
    await run(
      python,
      lines(
        "import dataclasses, math as m, threading",
        "unpicklable, SCALE = threading.Lock(), 10",
        "@dataclasses.dataclass",
        "class Size:",
        "    n: int",
        "def scaled(n): return m.isqrt(n) * SCALE",
        "def grow(size): return Size(scaled(size.n))",
      ),
    );
    expect(await evaluate(python, inPool("pool.submit(grow, Size(9)).result() == Size(30)"))).toBe("True");
  });

  test.for<[string, string]>([
    ["a cached function", "@functools.cache\ndef work(n): return n if n < 2 else work(n - 1) + work(n - 2)"],
    [
      "a singledispatch function",
      "@functools.singledispatch\ndef work(n): return 0\n@work.register\ndef _(n: int): return n",
    ],
    [
      "a class with a cached_property",
      "class Box:\n    @functools.cached_property\n    def size(self): return 5\ndef work(n): return Box().size",
    ],
    ["a global lock", "lock = threading.Lock()\ndef work(n):\n    with lock: return n"],
    [
      "a global that pickles but does not load",
      lines(
        "class Odd(Exception):",
        "    def __init__(self, a, b): super().__init__(a)",
        "last = Odd(1, 2)",
        "def unrelated(): return last",
        "def work(n): return n",
      ),
    ],
  ])("a pool works with %s", async ([, code], { python }) => {
    await run(python, lines("import functools, threading", code));
    expect(await evaluate(python, inPool("pool.submit(work, 5).result()"))).toBe("5");
  });

  test("a worker's function sees what the initializer set", async ({ python }) => {
    await run(python, "base = 0\ndef prepare(n):\n    global base\n    base = n\ndef add(n): return base + n");
    expect(await evaluate(python, inPool("pool.submit(add, 2).result()", ", prepare, (40,)"))).toBe("42");
  });

  test("what a process prints is the cell's, and no cell is run again", async ({ python }) => {
    await run(python, 'print("top level")\ndef greet(): print("from the child")');
    const cell = await run(python, lines(CONTEXT, "p = context.Process(target=greet)", "p.start()", "p.join()"));
    expect(plainLines(cell.stdout)).toBe("from the child\n");
  });
});

describe("a raw fork", () => {
  test.for<[string, string, number]>([
    ["runs off the end of the cell", "pass", 0],
    ["raises", "1 / 0", 1],
    ["calls sys.exit", "sys.exit(5)", 5],
  ])("whose child %s exits as in a script, without answering", async ([, statement, code], { python }) => {
    const forks = lines(
      "import os, sys",
      "child = os.fork()",
      `if not child: ${statement}`,
      'os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child else "the child answered"',
    );
    expect(await evaluate(python, forks)).toBe(`${code}`);
    expect(await evaluate(python, "child > 0")).toBe("True");
  });
});

test("a cell ends although its child still holds the output pipes", async ({ python }) => {
  await run(python, `import subprocess\nchild = subprocess.Popen(${SLEEP_COMMAND})`);
  expect(await evaluate(python, "1 + 1")).toBe("2");
});
