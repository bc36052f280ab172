import { spawnSync } from "node:child_process";
import { expect } from "vitest";
import { evaluate, lines, PYTHON, plainLines, run, test, tracebackOf, writeFile } from "../support/index.js";

test("an exception resolves with its name and value, and earlier statements stand", async ({ python }) => {
  const cell = await python.execute('keep = 7\nprint("so far")\nraise ValueError("bad input")');
  expect(cell).toMatchObject({ status: "error", stdout: "so far\n", stderr: "" });
  expect(cell.error).toMatchObject({ ename: "ValueError", evalue: "bad input" });
  expect(cell.result).toBeUndefined();
  expect(await evaluate(python, "keep")).toBe("7");
});

test.for<[string, string]>([
  ["a nested call", "def half(n):\n    return 1 // n\nx = half(0)"],
  ["a final expression", "def half(n):\n    return 1 // n\nhalf(0)"],
  ["a chained cause", "try:\n    {}['k']\nexcept KeyError as e:\n    raise RuntimeError('lookup') from e"],
  ["an error while handling another", "try:\n    1 / 0\nexcept Exception:\n    int('x')"],
  ["a message of several lines", "raise ValueError('one\\n\\ntwo')"],
  ["an error inside the standard library", "import json\njson.loads('{')"],
  ["a line after a form feed and a line separator", "s = '\f\u2028'\nt = 1\nraise OSError(2, 'gone')"],
  ["a syntax error", "x = 1\ny = = 2"],
  ["a top-level return", "x = 1\nreturn 3"],
  ["a wrong indent", "if True:\nx = 1"],
])("the traceback of %s reads as Python's own", async ([, code], { dir, python }) => {
  const script = spawnSync(PYTHON, ["-Xutf8", writeFile(dir, "script.py", `${code}\n`)], { encoding: "utf8" });
  // File names differ, and so do the carets of the interpreter's two printers.
  const comparable = (text: string) =>
    text
      .replace(/File ".*?"/g, "File")
      .replace(/^ *[~^]+\n/gm, "")
      .trim();
  expect(comparable(tracebackOf(await python.execute(code)))).toBe(comparable(plainLines(script.stderr)));
});

test("a frame from an earlier cell shows that cell's source", async ({ python }) => {
  await run(python, "def share(n):\n    return 100 // n");
  await run(python, "import linecache\nlinecache.checkcache()\nunrelated = 1");
  const traceback = tracebackOf(await python.execute("share(0)"));
  expect(traceback).toContain("return 100 // n");
  expect(traceback.match(/File "/g)).toHaveLength(2);
});

test("a thread's traceback shows the cell's source", async ({ python }) => {
  const code = 'import threading\ndef fail(): 1 / 0\nt = threading.Thread(target=fail, name="w")\nt.start()\nt.join()';
  const { stderr } = await run(python, code);
  expect(stderr).toMatch(/^Exception in thread w:\nTraceback.*def fail\(\): 1 \/ 0\n.*ZeroDivisionError.*\n$/s);
  expect((await run(python, "t = threading.Thread(target=exit)\nt.start()\nt.join()")).stderr).toBe("");
});

test("an error in an awaiting cell shows no frames of the event loop", async ({ python }) => {
  const traceback = tracebackOf(await python.execute("async def fail():\n    raise KeyError(1)\nawait fail()"));
  expect(traceback).toContain("await fail()");
  expect(traceback.match(/File "/g)).toHaveLength(2);
});

test("a syntax error anywhere keeps the whole cell from running", async ({ python }) => {
  expect(await python.execute('print("ran")\n(yield)')).toMatchObject({ stdout: "", error: { ename: "SyntaxError" } });
});

test("endless recursion gives a short traceback", async ({ python }) => {
  const cell = await python.execute("keep = 7\ndef down(n):\n    return down(n + 1)\ndown(0)");
  expect(cell.error?.ename).toBe("RecursionError");
  expect(tracebackOf(cell).length).toBeLessThan(20_000);
  expect(await evaluate(python, "keep")).toBe("7");
});

const odd = (member: string) => lines("class Odd(Exception):", `    ${member}`, "raise Odd()");

test.for<[string, string, RegExp]>([
  ["sys.exit(2)", "import sys\nsys.exit(2)", /^SystemExit$/],
  ["sys.exit(0)", "import sys\nsys.exit(0)", /^SystemExit$/],
  ["exit()", "exit()", /^SystemExit$/],
  ["quit()", "quit()", /^SystemExit$/],
  ["an exit after an await", "import asyncio\nawait asyncio.sleep(0)\nraise SystemExit", /^SystemExit$/],
  ["an argparse failure", "import argparse\np = argparse.ArgumentParser()\np.error('no')", /^SystemExit$/],
  ["its own KeyboardInterrupt", "raise KeyboardInterrupt", /^KeyboardInterrupt$/],
  ["its own CancelledError", "import asyncio\nawait asyncio.sleep(0)\nraise asyncio.CancelledError", /^Cancelled/],
  ["GeneratorExit", "raise GeneratorExit", /^GeneratorExit$/],
  ["StopIteration", "next(iter([]))", /^StopIteration$/],
  ["MemoryError", "bytearray(2**60)", /^MemoryError$/],
  ["an exception whose str raises", odd("def __str__(self): raise TypeError"), /^Odd$/],
  ["an exception whose str exits", odd("def __str__(self): raise SystemExit"), /^Odd$/],
  ["an exception that is false", odd("def __len__(self): return 0"), /^Odd$/],
  ["an exception with a failing __getattr__", odd("def __getattr__(self, name): raise KeyError(name)"), /^Odd$/],
  ["an exception that is its own cause", "e = ValueError()\nraise e from e", /^ValueError$/],
  ["a SyntaxError with nonsense details", "raise SyntaxError('x', (1, 'a', 'b', 2))", /^SyntaxError$/],
  ["a null byte in the source", "x = 1\0", /^(Syntax|Value)Error$/],
  ["source nested too deeply", `x = ${"[".repeat(500)}${"]".repeat(500)}`, /^(Syntax|Memory|Recursion)Error$/],
  ["a top-level return", "return 1", /^SyntaxError$/],
])("%s ends only its cell, as an error", async ([, code, ename], { python }) => {
  await run(python, "keep = 7");
  const cell = await python.execute(code);
  expect(cell).toMatchObject({ status: "error", error: { ename: expect.stringMatching(ename) } });
  expect(await evaluate(python, "keep")).toBe("7");
});

test("a failed cell's exception is not the context of the next one's", async ({ python }) => {
  await python.execute("1 / 0");
  expect(await evaluate(python, "import sys\nsys.exc_info()")).toBe("(None, None, None)");
  expect(tracebackOf(await python.execute("raise KeyError"))).not.toContain("ZeroDivisionError");
});
