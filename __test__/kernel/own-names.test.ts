import { execFileSync } from "node:child_process";
import { describe, expect } from "vitest";
import { evaluate, failure, fetchValue, PYTHON, run, test, writeFile } from "../support/index.js";

describe("_", () => {
  test.for([
    ["an import", "from gettext import gettext as _"],
    ["a definition", "def _(text): return text"],
    ["a function", "def set_up():\n    global _\n    _ = lambda text: text\nset_up()"],
    ["a cell that has a result", "_ = lambda text: text\n5"],
    ["an assignment of the last result", "_ = str"],
    ["gettext.install", "import gettext\ngettext.install('app')\nassert _('at once') == 'at once'"],
    ["builtins", "import builtins\nbuiltins._ = str"],
  ] as const)("stays as it was bound by %s", async ([, code], { python }) => {
    for (const cell of ["str", code, "1 + 1", "2 + 2"]) await run(python, cell);
    expect(await evaluate(python, "_('hello')")).toBe("'hello'");
  });

  test.for(["del _", "%reset -f"])("is the last result again after %j", async (code, { python }) => {
    for (const cell of ["_ = 'mine'", code, "1", "x = _", "x + 1"]) await run(python, cell);
    expect(await evaluate(python, "_")).toBe("2");
  });

  test("is still the last result after Python's own display hook has run", async ({ python }) => {
    await run(python, "import sys\nsys.displayhook(1)\n2");
    expect(await evaluate(python, "_")).toBe("2");
  });

  test("lets go of the last result when it is deleted", async ({ python }) => {
    await run(python, "class Noisy:\n    def __del__(self): print('freed')\nNoisy()");
    expect((await run(python, "del _")).stdout).toBe("freed\n");
  });
});

test("%run leaves the user's __file__", async ({ python, dir }) => {
  writeFile(dir, "script.py", "seen = __file__");
  const code = "__file__ = 'mine.py'\n%run script.py\n%run -i script.py\n__file__, seen.endswith('script.py')";
  expect(await evaluate(python, code)).toBe("('mine.py', True)");
});

describe("the user's rlm", () => {
  test.for([
    ["a module", "rlm.py", "rlm"],
    ["a package", "rlm/__init__.py", "rlm"],
    ["a package with an mcp of its own", "rlm/mcp.py", "rlm.mcp"],
    ["a package without __init__.py", "rlm/deep/core.py", "rlm.deep.core"],
    ["a module elsewhere on the path", "lib/rlm.py", "rlm"],
  ] as const)("is imported when it is %s", async ([, file, name], { python, dir }) => {
    writeFile(dir, file, "MINE = 42");
    await run(python, "import sys\nsys.path.append('lib')\nhelper = rlm.run");
    expect(await evaluate(python, `import ${name}\n${name}.MINE, mcp.call_tool.__name__`)).toBe("(42, 'call_tool')");
  });

  test("gets no mcp from ours", async ({ python, dir }) => {
    writeFile(dir, "rlm/__init__.py");
    expect(await failure(python, "import rlm.mcp")).toBe("ModuleNotFoundError: No module named 'rlm.mcp'");
  });

  test("is not a folder of data", async ({ python, dir }) => {
    writeFile(dir, "rlm/runs/first.json");
    expect(await evaluate(python, "from rlm import emit\nemit.__name__")).toBe("'emit'");
  });

  test("is not the one that a skill gets", async ({ provision, dir }) => {
    writeFile(dir, "rlm.py", "MINE = 42");
    writeFile(dir, "skills/note.py", "import rlm.mcp\ndef run(): return rlm.emit.__name__, rlm.mcp.call_tool.__name__");
    const python = provision({ pythonSkills: [{ name: "note", importName: "note", packagePath: "skills" }] });
    expect(await evaluate(python, "import rlm\nrlm.MINE, await note()")).toBe("(42, ('emit', 'call_tool'))");
  });
});

test("no module that the kernel has loaded for itself hides one of the user's", async ({ python, dir }) => {
  await run(python, "import sys\nloaded = {name.partition('.')[0] for name in sys.modules}");
  const bare = execFileSync(PYTHON, ["-c", "import sys; print([*sys.modules], end='')"], { encoding: "utf8" });
  const names = await fetchValue<string[]>(python, `[*loaded - {*${bare}, *sys.builtin_module_names}]`);
  expect(names.filter((name) => !name.startsWith("_"))).toEqual([]);
  writeFile(dir, "select.py", "MINE = 42");
  expect(await evaluate(python, "import select\nselect.MINE, (await bash('exit 3')).exit_code")).toBe("(42, 3)");
});
