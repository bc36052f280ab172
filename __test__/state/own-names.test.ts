import { expect } from "vitest";
import { evaluate, isBound, run, test, writeFile } from "./support.js";

test("the user's _ is saved", async ({ open, resume }) => {
  const first = open();
  await run(first, "1\nfrom gettext import gettext as _");
  const python = await resume(first);
  await run(python, "2");
  expect(await evaluate(python, "_('hello')")).toBe("'hello'");
});

test("the last result is not saved", async ({ open, resume }) => {
  const first = open();
  await run(first, "x = 1\n(n for n in [x])");
  const python = await resume(first);
  expect(python.lastRestore).toMatchObject({ restored: ["x"], failed: [] });
  expect(await isBound(python, "_")).toBe(false);
});

test("an undo gives _ back to whoever had it", async ({ open }) => {
  const python = await open({ history: true }).ensure();
  await run(python, "_ = 1");
  await run(python, "del _\n1");
  await python.undo();
  await run(python, "2");
  expect(await evaluate(python, "_")).toBe("1");

  await run(python, "del _");
  await python.execute("_ = 3\n1 / 0", { rollbackOnError: true });
  await run(python, "4");
  expect(await evaluate(python, "_")).toBe("4");
});

test("a variable that took a skill's name has it after a resume", async ({ open, resume, dir }) => {
  writeFile(dir, "skills/search.py", "def run(): pass");
  const options = { pythonSkills: [{ name: "search", importName: "search", packagePath: "skills" }] };
  const first = open(options);
  await run(first, "search = ['found']");
  const python = await resume(first, options);
  expect(await evaluate(python, "search")).toBe("['found']");
  expect(await evaluate(python, "%reset -f\nsearch.__name__")).toBe("'search'");
});

test("the user's rlm is imported again by a resume", async ({ open, resume, dir }) => {
  writeFile(dir, "rlm.py", "class Mine: n = 42");
  const first = open();
  await run(first, "import rlm\nmine = rlm.Mine()");
  expect(await evaluate(await resume(first), "type(mine) is rlm.Mine, mine.n")).toBe("(True, 42)");
});

test("modules of the user's with standard names do not break a save", async ({ open, resume, dir }) => {
  const names = ["graphlib", "logging", "pickletools", "select", "uuid"];
  const first = open();
  for (const name of names) writeFile(dir, `${name}.py`, "MINE = 42");
  await run(first, `import ${names}\ndef total(): return sum(each.MINE for each in (${names}))`);
  expect(await evaluate(await resume(first), "total()")).toBe("210");
});
