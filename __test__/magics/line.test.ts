import { join } from "node:path";
import { expect } from "vitest";
import {
  evaluate,
  failure,
  fetchValue,
  IS_WINDOWS,
  NO_POSIX_SHELL,
  NO_REMOVAL_IN_USE,
  py,
  pyPath,
  run,
  skipIf,
  test,
  writeFile,
} from "../support/index.js";

const homeAt = (folder: string) => ({ HOME: folder, USERPROFILE: folder });

test.for(["a b", "'a b'", '"a b"', "a\\ b", "{name}", "$name", "~/a b", "$HOME/a b"])(
  "%%cd %s changes the folder of Python and of commands",
  async (target, { provision, dir }) => {
    if (target.includes("\\")) skipIf(IS_WINDOWS, "Windows: a backslash is part of a path");
    writeFile(dir, "a b/file");
    const cell = await run(provision({ env: homeAt(dir) }), `name = 'a b'\n%cd ${target}\n%ls\n%pwd`);
    const folder = join(dir, "a b");
    expect([cell.stdout, cell.result]).toEqual([`${folder}\nfile\n`, pyPath(folder)]);
  },
);

test("%cd - goes back, %cd alone goes home, and -q prints nothing", async ({ provision, dir }) => {
  writeFile(dir, "home/file");
  const python = provision({ env: homeAt(join(dir, "home")) });
  expect(await run(python, "%cd -q\n%pwd")).toMatchObject({ stdout: "", result: pyPath(dir, "home") });
  expect(await evaluate(python, "%cd -\n%pwd")).toBe(pyPath(dir));
});

test("%cd to a missing folder names it and stays put", async ({ python, dir }) => {
  expect(await failure(python, "%cd missing")).toMatch(/^FileNotFoundError.*missing/);
  expect(await evaluate(python, "%pwd")).toBe(pyPath(dir));
});

test("%cd gets out of a folder that has been deleted", async ({ python, dir }) => {
  skipIf(...NO_REMOVAL_IN_USE);
  await run(python, "import os\nos.mkdir('gone')\n%cd gone\nos.rmdir('../gone')");
  expect(await evaluate(python, `%cd ${dir}\n%pwd`)).toBe(pyPath(dir));
});

test("%ls lists the folder, and takes the options of ls", async ({ python, dir }) => {
  skipIf(...NO_POSIX_SHELL);
  for (const name of ["a.txt", "b.py", ".hidden"]) writeFile(dir, name);
  expect((await run(python, "%ls")).stdout).toBe("a.txt\nb.py\n");
  expect((await run(python, "%ls -d .h* *.py")).stdout.split("\n").sort()).toEqual(["", ".hidden", "b.py"]);
});

test.for<[string, string]>([
  ["KEY=a b", "a b"],
  ["KEY a=b", "a=b"],
  ["KEY = a", "a"],
  ["KEY=", ""],
  ["KEY={1 + 1}", "2"],
])("%%env %s sets the variable for Python and for commands", async ([text, value], { python }) => {
  const cell = await run(python, `%env ${text}\n!python -Sc "import os; print([os.environ['KEY']])"\n%env KEY`);
  expect([cell.stdout, cell.result]).toEqual([`['${value}']\n`, `'${value}'`]);
});

test("%env alone gives every variable", async ({ provision }) => {
  expect(await evaluate(provision({ env: { KEY: "v" } }), "everything = %env\neverything['KEY']")).toBe("'v'");
});

test("%time runs its statement once, prints the times and gives the value", async ({ python }) => {
  const cell = await run(python, "calls = []\n%time calls.append(1)\n%time total = 6 * 7\n%time len(calls), total");
  expect(cell.result).toBe("(1, 42)");
  expect(cell.stdout).toMatch(/^(CPU times: .*\nWall time: [\d.]+ \S?s\n){3}$/);
});

test("%time sees a function's locals, and can be assigned", async ({ python }) => {
  expect(await evaluate(python, "def f(n):\n    twice = %time n * 2\n    return twice\nf(4)")).toBe("8");
});

test("%timeit runs the loops and runs that it is given", async ({ python }) => {
  const cell = await run(python, "calls = []\n%timeit -n 5 -r 3 calls.append(1)\nlen(calls)");
  expect(cell.result).toBe("15");
  expect(cell.stdout).toMatch(/^[\d.]+ \S?s ± .* per loop \(mean ± std\. dev\. of 3 runs, 5 loops each\)\n$/);
});

test.for(["%timeit -n2 -r1 -q !echo {word}", "%%timeit -n2 -r1 -q\n!echo {word}"])(
  "%j times a command",
  async (code, { python }) => {
    await run(python, "word = 'again'");
    expect((await run(python, code)).stdout).toBe("again\nagain\n");
  },
);

test("%timeit picks a number of loops, and with -o -q only gives its result", async ({ python }) => {
  const cell = await run(python, "timing = %timeit -r1 -o -q sum(range(1000))\ntiming.loops > 1, len(timing.timings)");
  expect([cell.result, cell.stdout]).toEqual(["(True, 1)", ""]);
});

test("%who lists the user's names, by type if asked", async ({ python }) => {
  expect((await run(python, "%who")).stdout).toContain("empty");
  await run(python, "b = 1\na = 'x'\n_hidden = 2\noutput = 3\ndisplay(1)");
  expect((await run(python, "%who")).stdout.trim().split(/\s+/)).toEqual(["a", "b", "output"]);
  expect((await run(python, "%who str")).stdout).toBe("a\n");
});

test("%whos gives a row for each variable, even one whose repr is broken", async ({ python }) => {
  const setup = "bad = type('Bad', (), {'__repr__': lambda self: 1 / 0})()\nitems = [1, 2]\nword = 'x' * 10_000";
  const { stdout } = await run(python, `${setup}\n%whos`);
  expect(stdout).toMatch(/^Variable +Type +Data\/Info\nbad +Bad .*\nitems +list +n=2\nword +str +'x.{0,80}\n$/);
});

test.for(["%reset", "%reset -f"])("%s forgets the variables and brings back the helpers", async (magic, { python }) => {
  await run(python, "import os\nx = _y = 1\nread = None");
  await run(python, magic);
  expect(
    await fetchValue(python, "[name in globals() for name in ('os', 'x', '_y')], callable(read), __name__"),
  ).toEqual([[false, false, false], true, "__main__"]);
});

const GREET = py`
  def greet(name, end="!"):
      "Say hello."
      return name + end
`;

test.for(["greet?", "?greet"])("%s shows the signature and docstring, without the source", async (code, { python }) => {
  await run(python, GREET);
  const { stdout } = await run(python, code);
  expect(stdout).toMatch(/greet\(name, end='!'\).*Say hello\./s);
  expect(stdout).not.toContain("return name");
});

test.for<[string, string]>([
  ["greet??", "return name + end"],
  ["len??", "Return the number of items"],
  ["len?  # what is it", "Return the number of items"],
  ["str.upper?", "uppercase"],
  ["read?", "offset"],
  ["missing?", "`missing` not found"],
])("%s shows %j", async ([code, text], { python }) => {
  await run(python, GREET);
  expect((await run(python, code)).stdout).toContain(text);
});

test("%matplotlib is accepted, and imports nothing", async ({ python }) => {
  const cell = await run(python, "%matplotlib inline\nimport sys\n'matplotlib' in sys.modules");
  expect([cell.result, cell.stdout, cell.stderr]).toEqual(["False", "", ""]);
});

test.for([
  "%timeit",
  "%run",
  "%reset everything",
  "%cd 'open",
  "%pip install 'open",
  "%%writefile\nx",
  "%%capture a b\n1",
  "%%bash -x\ntrue",
])("%j is a UsageError", async (code, { python }) => {
  expect(await failure(python, code)).toMatch(/^UsageError: ./);
});
