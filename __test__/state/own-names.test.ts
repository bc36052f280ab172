import { expect } from "vitest";
import { evaluate, isBound, run, test, writeFile } from "./support.js";

test("the user's _ is saved", async ({ open, resume }) => {
  const first = open();
  await run(first, "1\nfrom gettext import gettext as _");
  const python = await resume(first);
  await run(python, "2");
  expect(await evaluate(python, "_('hello')")).toBe("'hello'");
});

test("the _ of gettext.install comes back, time after time", async ({ open, resume }) => {
  const first = open();
  await run(first, "import gettext\ngettext.install('app')");
  const python = await resume(await resume(first));
  await run(python, "2");
  expect([await evaluate(python, "_('hello')"), python.lastRestore?.failed]).toEqual(["'hello'", []]);
});

test("installed translations come back with their plural rule and fallback", async ({ open, resume }) => {
  const first = open();
  await run(
    first,
    String.raw`
import gettext, io, struct
def catalogue(rule, messages):
    messages = {"": f"Content-Type: text/plain; charset=UTF-8\n{rule}", **messages}
    texts = [text.encode() + b"\0" for text in (*messages, *messages.values())]
    start, count = 20 + 8 * len(texts), len(messages)
    table = [struct.pack("<II", len(text) - 1, start + sum(map(len, texts[:n]))) for n, text in enumerate(texts)]
    head = struct.pack("<5I", 0x950412DE, 0, count, 20, 20 + 8 * count)
    return gettext.GNUTranslations(io.BytesIO(b"".join([head, *table, *texts])))
czech = catalogue("Plural-Forms: nplurals=3; plural=n==1 ? 0 : n<5 ? 1 : 2;", {"day\0days": "den\0dny\0dní"})
czech.add_fallback(catalogue("", {"tea": "čaj"}))
czech.install(["ngettext"])
del czech`,
  );
  const code = "_('tea'), [ngettext('day', 'days', n) for n in (1, 2, 5)]";
  expect(await evaluate(await resume(first), code)).toBe("('čaj', ['den', 'dny', 'dní'])");
});

test("another addition to builtins is named as lost, unless an import makes it again", async ({
  open,
  resume,
  dir,
}) => {
  writeFile(dir, "adds.py", "import builtins\nbuiltins.added = 1");
  const first = open();
  await run(first, "import adds, builtins, sys\nbuiltins.mine = 2\nsys.__displayhook__(3)");
  expect((await resume(first)).lastRestore?.failed).toMatchObject([{ name: "<builtins.mine>" }]);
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
