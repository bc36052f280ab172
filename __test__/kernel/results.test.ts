import { expect } from "vitest";
import { evaluate, lines, run, test, tracebackOf } from "../support/index.js";

test("a quiet cell has the fields that are always present, and no others", async ({ python }) => {
  expect(await python.execute("x = 1")).toEqual({
    status: "ok",
    stdout: "",
    stderr: "",
    durationMs: expect.any(Number),
    usage: { cpuMs: expect.any(Number), peakMemoryBytes: expect.any(Number) },
    executionCount: 1,
    outputs: [],
  });
});

test.for<[string, string, string | undefined]>([
  ["a final expression", "x = 6 * 7\nx", "42"],
  ["a string", '"a\\nb"', "'a\\nb'"],
  ["a false value", "0", "0"],
  ["None", "None", undefined],
  ["an expression that is not last", "1\nx = 2", undefined],
  ["an expression inside a block", "if True:\n    5", undefined],
  ["an expression before blank lines and a comment", "5\n\n# done\n", "5"],
  ["an expression over several lines", "(1 +\n 2)", "3"],
  ["an expression after a semicolon", "x = 2; x + 1", "3"],
  ["a trailing semicolon", "5;", undefined],
  ["a trailing semicolon before a comment", "5 ;  # quiet\n", undefined],
  ["a trailing semicolon after wide characters", '"日本語";', undefined],
  ["a semicolon in a comment", "5  # loud;", "5"],
  ["a semicolon in a string", '"a;"', "'a;'"],
  ["an empty cell", "", undefined],
  ["only a comment", "# nothing", undefined],
  ["Windows line ends", "x = 1\r\nx + 1\r\n", "2"],
  ["a continuation line that starts with %", "n = (23\n     % 7)\nn", "2"],
  ["lines in a string that look like magics", "len('''\n%ls\n!ls\n''')", "9"],
  ["a line separator inside a string", "len('x\u2028y\u0085z\f')", "6"],
  ["an encoding comment", "# -*- coding: latin-1 -*-\nlen('é')", "1"],
  ["a value that refuses comparison", "class A:\n    __eq__ = __bool__ = None\n    __repr__ = lambda s: 'A'\nA()", "A"],
])("the result of %s", async ([, code, expected], { python }) => {
  expect(await evaluate(python, code)).toBe(expected);
});

test("the last result is bound to _ and survives cells without one", async ({ python }) => {
  await run(python, "[1, 2]");
  await run(python, "None");
  await python.execute("1 / 0");
  expect(await evaluate(python, "_ + [3]")).toBe("[1, 2, 3]");
});

test("the final expression is evaluated once", async ({ python }) => {
  await run(python, "calls = []\ncalls.append(1) or calls");
  expect(await evaluate(python, "len(calls)")).toBe("1");
});

test("a repr that raises is named in the one result, and the cell is not rerun", async ({ python }) => {
  const cell = await python.execute(
    lines("class Opaque:", "    def __repr__(self): raise LookupError('cannot show')", "print('ran')", "Opaque()"),
  );
  expect(cell.stdout).toBe("ran\n");
  expect(`${cell.result} ${tracebackOf(cell)}`).toMatch(/LookupError.*cannot show/);
});

test.for([
  ["returns a number", "return 5", "TypeError"],
  ["calls itself", "return repr(self)", "RecursionError"],
  ["exits", "raise SystemExit(3)", "SystemExit"],
])("a repr that %s costs only its cell", async ([, body, ename], { python }) => {
  const cell = await python.execute(`keep = 7\nclass Odd:\n    def __repr__(self): ${body}\nOdd()`);
  expect(`${cell.result} ${tracebackOf(cell)}`).toContain(ename);
  expect(await evaluate(python, "keep")).toBe("7");
});

test("outputs hold the stream and then the result", async ({ python }) => {
  expect((await python.execute('print("hello", end="")\n6 * 7')).outputs).toEqual([
    { type: "stream", name: "stdout", data: { "text/plain": "hello" } },
    { type: "result", data: { "text/plain": "42" } },
  ]);
});

test("outputs hold the stream and then the error", async ({ python }) => {
  const cell = await python.execute('import sys\nsys.stderr.write("careful")\n1 / 0');
  expect(cell.outputs).toEqual([
    { type: "stream", name: "stderr", data: { "text/plain": "careful" } },
    { type: "error", error: cell.error },
  ]);
});

test("the count numbers failed cells too", async ({ python }) => {
  const cells = await Promise.all(["1", "1 / 0", "def (", "2"].map((code) => python.execute(code)));
  expect(cells.map((cell) => cell.executionCount)).toEqual([1, 2, 3, 4]);
});

test("durationMs covers the cell's run", async ({ python }) => {
  expect((await run(python, "import time\ntime.sleep(0.1)")).durationMs).toBeGreaterThanOrEqual(99);
});
