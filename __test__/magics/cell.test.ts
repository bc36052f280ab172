import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import {
  abortCell,
  displaysOf,
  evaluate,
  failure,
  fetchValue,
  NO_POSIX_SHELL,
  pythonLine,
  run,
  SLEEPS,
  skipIf,
  test,
} from "../support/index.js";

test.for(["%%bash", "%%sh"])("%s runs its body as one script", async (magic, { python }) => {
  const cell = await run(python, `${magic}\nfor n in 1 2; do\n  echo $n\ndone\ncat <<EOF\n%cd /\n!ls\nEOF`);
  expect(cell.stdout).toBe("1\n2\n%cd /\n!ls\n");
});

test("%%bash has the features of bash", async ({ python }) => {
  expect((await run(python, "%%bash\n[[ ab == a* ]] && echo x{1..2}")).stdout).toBe("x1 x2\n");
});

test("nothing is expanded in a %%bash body", async ({ python }) => {
  await run(python, "name = 'python'");
  expect((await run(python, "%%bash\nname=shell\necho $name {name} {{name}}")).stdout).toBe("shell {name} {{name}}\n");
});

test("a failing %%bash raises CalledProcessError, and keeps its output", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  const cell = await python.execute("%%bash\necho why >&2\nexit 3");
  expect(cell.error).toMatchObject({ ename: "CalledProcessError", evalue: expect.stringContaining("status 3") });
  expect(cell.stdout).toBe("why\n");
});

test("%%bash --no-raise-error lets a failure pass", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  expect((await python.execute("%%bash --no-raise-error\nexit 3")).status).toBe("ok");
});

test("a command that reads stdin does not eat the rest of a %%bash body", async ({ python }) => {
  expect((await run(python, "%%bash\ncat\necho after")).stdout).toBe("after\n");
});

test("a %%bash body may be longer than an argument can be", async ({ python }) => {
  const cell = await run(python, `%%bash\nwc -c <<EOF\n${"x".repeat(300_000)}\nEOF`);
  expect(cell.stdout.trim()).toBe("300001");
});

test.for<[string, string]>([
  ["plain Python", "x = 6\nx * 7"],
  ["an await", "x = await asyncio.sleep(0, 6)\nx * 7"],
  ["a magic", "%env A=1\nx = 6\nx * 7"],
])("%%%%time runs %s as a cell, and prints the times", async ([, body], { python }) => {
  const cell = await run(python, `%%time\n${body}`);
  expect(cell.stdout).toMatch(/^CPU times: .*\nWall time: .*\n$/);
  expect([cell.result, await evaluate(python, "x")]).toEqual(["42", "6"]);
});

test("%%timeit runs its first line once a run, and its body once a loop", async ({ python }) => {
  await run(python, "calls = []");
  const cell = await run(python, "%%timeit -n 2 -r 2 calls.append('setup')\ntext = '''a\nb'''\ncalls.append(text)");
  expect(cell.stdout).toContain("2 runs, 2 loops each");
  expect(await fetchValue(python, "calls")).toEqual(["setup", "a\nb", "a\nb", "setup", "a\nb", "a\nb"]);
});

test("%%writefile writes its body untouched, making the folders", async ({ python, dir }) => {
  await run(python, "name = 'a b'");
  const body = "\n  {name} $name é\n!ls\n%%bash\n";
  expect((await run(python, `%%writefile new/{name}.txt\n${body}`)).stdout).toBe("Writing new/a b.txt\n");
  expect(readFileSync(join(dir, "new/a b.txt"), "utf8")).toBe(body);
});

test.for<[string, string, string]>([
  ["f", "Overwriting f\n", "two\n"],
  ["-a f", "Appending to f\n", "one\ntwo\n"],
])("%%%%writefile %s says what it does to an existing file", async ([words, said, content], { python, dir }) => {
  await run(python, "%%writefile f\none");
  expect((await run(python, `%%writefile ${words}\ntwo`)).stdout).toBe(said);
  expect(readFileSync(join(dir, "f"), "utf8")).toBe(content);
});

const PRINTS_B = pythonLine("import sys; sys.stdout.buffer.write(bytes([98, 10]))");
const NOISY = `import os, sys\nprint('a')\nos.system(${PRINTS_B})\n!echo c\nprint('e', file=sys.stderr)\ndisplay(1)\n2`;

test("%%capture keeps all output from the result, and in its variable", async ({ python }) => {
  expect((await run(python, `%%capture held\n${NOISY}`)).outputs).toEqual([]);
  expect(await fetchValue(python, "held.stdout, held.stderr, len(held.outputs)")).toEqual(["a\nb\nc\n", "e\n", 2]);
});

test("what %%capture held comes out with show()", async ({ python }) => {
  await run(python, `%%capture held\n${NOISY}`);
  const cell = await run(python, "held.show()");
  expect([cell.stdout, cell.stderr, displaysOf(cell).length]).toEqual(["a\nb\nc\n", "e\n", 2]);
});

test.for<[string, unknown[]]>([
  ["--no-stdout", ["a\nb\nc\n", "", 0]],
  ["--no-stderr", ["", "e\n", 0]],
  ["--no-display", ["", "", 1]],
])("%%%%capture %s lets that part through", async ([flag, expected], { python }) => {
  const cell = await run(python, `%%capture ${flag}\n${NOISY}`);
  expect([cell.stdout, cell.stderr, displaysOf(cell).length]).toEqual(expected);
});

test("%%capture does not hide an error, and keeps the output before it", async ({ python }) => {
  expect(await failure(python, "%%capture held\nprint('a')\n1 / 0")).toMatch(/^ZeroDivisionError/);
  expect((await run(python, "print(held.stdout, end='')")).stdout).toBe("a\n");
});

test("output is back after an abort under %%capture", async ({ python }) => {
  expect((await abortCell(python, `%%capture --no-stdout\n${SLEEPS}`)).status).toBe("aborted");
  const cell = await run(python, "import sys\nprint('e', file=sys.stderr)\ndisplay(1)");
  expect([cell.stderr, displaysOf(cell).length]).toEqual(["e\n", 1]);
});
