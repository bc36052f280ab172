import { expect } from "vitest";
import { evaluate, failure, hasFile, lines, NO_POSIX_SHELL, run, skipIf, test, tracebackOf } from "../support/index.js";

const LOOKALIKES: [string, string, string][] = [
  ["a remainder that continues a bracket", "n = (17\n     % 5)\nn", "2"],
  ["a remainder by a name like a magic's", "time = 5\nn = [17\n%time]\nn", "[2]"],
  ["a remainder after a backslash", "cd = 5\nn = 17 \\\n%cd\nn", "2"],
  ["a != that continues a bracket", "(1\n!= 2)", "True"],
  ["lines of a string", "s = '''a\n%cd /\n!echo no\n'''\ns.count('%cd /') + s.count('!echo no')", "2"],
  ["lines of a string with an escaped quote", 's = """\\"""\n!ls\n"""\nlen(s)', "8"],
  ["a continued string", "s = 'a\\\n!b'\ns", "'a!b'"],
  ["an assignment in a string", "s = 'x = !ls'\ns", "'x = !ls'"],
  ["a conversion in an f-string", "x = 'a'\nf'{x=!s}'", "'x=a'"],
  ["a comment", "# x = !ls, isn't it?\n3  # why?", "3"],
  ["a line separator in a string", "s = 'a\u2028!b'\nlen(s)", "4"],
  ["a form feed and a NEL in a string", "s = '\f%cd\u0085!b'\nlen(s)", "7"],
  ["an augmented remainder", "n = pwd = 7\nn %=pwd\nn", "0"],
];

test.for(LOOKALIKES)("%s is left alone, with or without a magic in the cell", async ([, code, result], { python }) => {
  expect(await run(python, code)).toMatchObject({ result, stdout: "" });
  expect(await run(python, `!echo first\n${code}`)).toMatchObject({ result, stdout: "first\n" });
});

test.for<[string, string, string]>([
  ["in a loop", "for n in range(2):\n    !echo {n}", "0\n1\n"],
  ["under a tab", "if True:\n\t!echo a", "a\n"],
  ["in a branch that is not taken", "if False:\n    !echo a\nelse:\n    !echo b", "b\n"],
  ["in a function", "def f(word):\n    got = !echo {word}\n    return got\nf('a');", "a\n"],
  ["in an async function", "async def f():\n    !echo a\nawait f()", "a\n"],
  ["in a class", "class C:\n    word = 'a'\n    !echo $word", "a\n"],
  ["right of a tuple", "a, b = !printf '1\\n2\\n'\nprint(b)", "1\n2\n2\n"],
  ["right of a subscript", "d = {}\nd['a=b'] = !echo a\nprint(d)", "a\n{'a=b': ['a']}\n"],
  ["right of an annotation", "x: list =!echo a", "a\n"],
  ["with a backslash continuation", "!echo a \\\n  b\nprint('c')", "a b\nc\n"],
  ["with an open quote in a shell comment", "!echo a # it's (\n!echo b", "a\nb\n"],
  ["with Windows line ends", "x = 1\r\n!echo a \\\r\n b\r\nprint(x)\r\n", "a b\n1\n"],
  ["after a string of several lines", "s = '''\n(\n'''\n!echo a", "a\n"],
  ["with quotes, backslashes and accents", `!printf '%s\\n' "é'\\\\"`, "é'\\\n"],
  ["as a cell magic after blank lines", "\n\n%%bash\necho a", "a\n"],
  ["as a cell magic with Windows line ends", "%%bash\r\necho a\r\necho b\r\n", "a\nb\n"],
])("a magic is recognised %s", async ([, code, stdout], { python }) => {
  if (/printf|\\|#/.test(code)) skipIf(...NO_POSIX_SHELL);
  expect(await run(python, code)).toMatchObject({ stdout, stderr: "" });
});

test.for(["print(!touch ran)", "x = [\n!touch ran\n]", "f(a=!touch ran)", "x == !touch ran", "x = '''\n!touch ran"])(
  "%j is a syntax error and runs nothing",
  async (code, { python, dir }) => {
    expect(await failure(python, code)).toMatch(/^SyntaxError/);
    expect(hasFile(dir, "ran")).toBe(false);
  },
);

test.for<[string, string, number]>([
  ["a shell escape", "!true\n1 / 0", 2],
  ["a continued magic", "x = !true \\\n a \\\n b\n1 / 0", 4],
  ["a syntax error", "!true \\\n a\n1 / 0 +", 3],
  ["%time", "pass\n%time 1 / 0", 2],
  ["%%time", "%%time\npass\n1 / 0", 3],
  ["%%capture", "\n%%capture\n1 / 0", 3],
])("a traceback has the true line and its source with %s", async ([, code, line], { python }) => {
  const traceback = tracebackOf(await python.execute(code));
  expect(traceback).toMatch(new RegExp(`line ${line}\\b.*\\n.*1 / 0`));
});

test("a failing magic is quoted as it was written, with none of our frames", async ({ python }) => {
  const traceback = tracebackOf(await python.execute("pass\n%cd missing"));
  expect(traceback.match(/File .*\n.*/g)).toEqual([expect.stringMatching(/line 2.*\n +%cd missing$/)]);
});

test("inspect.getsource gives a function's magic as it was written", async ({ python }) => {
  await run(python, "def f():\n    !echo a\n    return 1");
  expect((await run(python, "import inspect\nprint(inspect.getsource(f))")).stdout).toContain("!echo a");
});

test.for(["%nope", "x = %nope 1", "%%nope\nbody"])(
  "%j is an error that lists the known magics",
  async (code, { python }) => {
    const message = await failure(python, code);
    expect(message).toMatch(/unknown magic %+nope/);
    const known = "%cd %pwd %ls %env %time %timeit %who %whos %reset %run %matplotlib";
    const cells = "%%bash %%sh %%time %%timeit %%writefile %%capture";
    expect(message.split(/[ ,]+/)).toEqual(expect.arrayContaining(`${known} ${cells}`.split(" ")));
  },
);

test("a cell magic below the first line says where it belongs", async ({ python }) => {
  expect(await failure(python, "x = 1\n%%bash\ntrue")).toMatch(/%%bash.*first line/);
});

test("magics leave no names of their own behind", async ({ python }) => {
  await run(python, lines("!true", "%time pass", "here = %pwd", "len?"));
  expect(await python.listNamespaceNames()).toEqual(["here"]);
});

test("magics work after a cell has rebound the helpers", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  await run(python, "bash = env = display = write = None");
  expect(await evaluate(python, "%env A=1\ngot = !echo $A\ngot")).toBe("['1']");
});
