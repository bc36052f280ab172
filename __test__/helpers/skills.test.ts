import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildRlmBootstrapCode } from "ipython-provisioner";
import { expect } from "vitest";
import {
  evaluate,
  failure,
  fetchValue,
  IS_WINDOWS,
  NO_POSIX_SHELL,
  recordingHandler,
  run,
  skipIf,
  test,
  writeFile,
} from "../support/index.js";

const EDIT = {
  name: "edit-file",
  importName: "edit_file",
  packagePath: fileURLToPath(new URL("edit-skill", import.meta.url)),
};
const MINE = { name: "my skill", importName: "mine" };

test("a skill package calls the host, runs a command and emits a diff", async ({ provision, dir }) => {
  skipIf(...NO_POSIX_SHELL);
  const { handler, payloads } = recordingHandler();
  const path = writeFile(dir, "notes.txt", "a\nb\n");
  const python = provision({ pythonSkills: [EDIT], hostHandlers: { "edit.approve": handler } });
  const cell = await run(python, "await edit_file('notes.txt', 'b', new='c')");
  expect([cell.result, readFileSync(path, "utf8"), payloads]).toEqual(["2", "a\nc\n", [{ path: "notes.txt" }]]);
  expect(cell.diffs).toEqual([{ path: "notes.txt", oldStr: "b", newStr: "c", startLine: 2 }]);
});

test("a skill has the signature and docstring of its run", async ({ provision }) => {
  const facts = "str(__import__('inspect').signature(edit_file)), edit_file.__doc__";
  expect(await fetchValue(provision({ pythonSkills: [EDIT] }), facts)).toEqual([
    "(path: str, old: str, new: str = '') -> int",
    "Replace `old` in a file, and return the number of its line.",
  ]);
});

test("a skill is still its module, and is not listed as a variable", async ({ provision }) => {
  const python = provision({ pythonSkills: [EDIT] });
  expect(await evaluate(python, "__import__('edit_file') is edit_file, edit_file.line_of('a', 'a')")).toBe("(True, 1)");
  expect(await python.listNamespaceNames()).toEqual([]);
});

test.for<[string, string, string | undefined]>([
  ["a project", "pkg/mine/__init__.py", "pkg"],
  ["a project named like its package", "pkg/mine/mine/__init__.py", "pkg/mine"],
  ["the package itself", "pkg/mine/__init__.py", "pkg/mine"],
  ["a folder with one module", "pkg/mine.py", "pkg"],
  ["absent, for a module that can be imported anyway", "mine.py", undefined],
])("packagePath may be %s", async ([, file, path], { provision, dir }) => {
  writeFile(dir, file, "def run(n): return n + 1");
  const python = provision({ pythonSkills: [{ ...MINE, packagePath: path && join(dir, path) }] });
  expect(await evaluate(python, "await mine(1)")).toBe("2");
});

test("a skill without run is a plain module", async ({ provision, dir }) => {
  writeFile(dir, "mine.py", "N = 3");
  expect(await evaluate(provision({ pythonSkills: [MINE] }), "mine.N, callable(mine)")).toBe("(3, False)");
});

test.for<[string, string | undefined, string]>([
  ["is missing", undefined, "No module named 'mine'"],
  ["lacks a dependency", "import no_such_package", "no_such_package"],
  ["has a syntax error", "def (", "SyntaxError"],
  ["exits", "raise SystemExit('no key')", "no key"],
])("a skill that %s raises on use, and the others load", async ([, source, cause], { provision, dir }) => {
  if (source) writeFile(dir, "mine.py", source);
  const python = provision({ pythonSkills: [MINE, EDIT] });
  for (const use of ["await mine()", "await mine.run()", "mine.other"])
    expect(await failure(python, use)).toContain(cause);
  expect(await evaluate(python, "callable(edit_file.run)")).toBe("True");
});

test("skills are bound before bootstrapCode, in every kernel", async ({ provision }) => {
  const python = provision({ pythonSkills: [EDIT], bootstrapCode: "name = edit_file.__name__" });
  await run(python, "del edit_file, name");
  await python.kill();
  expect(await evaluate(python, "name")).toBe("'edit_file'");
});

test("%reset keeps the skills", async ({ provision }) => {
  expect(await evaluate(provision({ pythonSkills: [EDIT] }), "edit_file = 1\n%reset\nedit_file.__name__")).toBe(
    "'edit_file'",
  );
});

test("buildRlmBootstrapCode() binds the helpers again, and keeps the variables", async ({ python }) => {
  await run(python, "bash = rlm = keep = 7\ndel env");
  await run(python, buildRlmBootstrapCode());
  expect(await evaluate(python, "callable(bash), callable(rlm), callable(env)")).toBe("(True, True, True)");
  expect(await python.listNamespaceNames()).toEqual(["keep"]);
});

test("buildRlmBootstrapCode binds a skill from an awkward path, as often as it is run", async ({ python, dir }) => {
  const folder = IS_WINDOWS ? "it's é😀/n" : `it's "é😀" \\n`;
  writeFile(dir, `${folder}/mine.py`, "async def run(): return 5");
  const code = buildRlmBootstrapCode([{ ...MINE, packagePath: join(dir, folder) }]);
  for (let n = 0; n < 2; n++) expect(await evaluate(python, `mine = None\n${code}\nawait mine()`)).toBe("5");
});

test("binding again picks up a skill that has been repaired", async ({ provision, dir }) => {
  const python = provision({ pythonSkills: [MINE] });
  await failure(python, "await mine()");
  writeFile(dir, "mine.py", "def run(): return 5");
  expect(await evaluate(python, `${buildRlmBootstrapCode([MINE])}\nawait mine()`)).toBe("5");
});
