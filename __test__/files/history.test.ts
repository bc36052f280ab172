import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { formatForModel } from "ipython-provisioner";
import { createIpythonTool } from "ipython-provisioner/tools";
import { beforeEach, expect } from "vitest";
import {
  abortCell,
  IS_WINDOWS,
  lines,
  NO_REMOVAL_IN_USE,
  py,
  run,
  SEGFAULT,
  SWALLOWS_INTERRUPTS,
  skipIf,
  startCell,
  test,
  WAYS,
  waitForFile,
  waitUntil,
  writeFile,
} from "../support/index.js";
import { contentsOf, FOLLOWING, NO_LOCAL_FILES, writes } from "./support.js";

beforeEach(() => skipIf(...NO_LOCAL_FILES));

const OUTSIDE = "it was changed outside a cell";

/** A folder to work in, with the store beside it. */
function withStore(dir: string) {
  mkdirSync(join(dir, "work"));
  return { work: join(dir, "work"), options: { ...FOLLOWING, snapshotDir: join(dir, "state") } };
}

test.for(WAYS)(
  "an undo puts files back and names them, and a checkout brings the changes again, %s",
  async ([, way], { provision, dir }) => {
    writeFile(dir, "upload.csv", "a,b\r\n");
    writeFile(dir, "old/deep/é.txt", "é");
    writeFile(dir, ".gitignore", "old");
    const python = provision({ ...way, ...FOLLOWING });
    const before = contentsOf(dir);
    const cell = await run(
      python,
      lines(writes("upload.csv", "lost"), writes("new/x", "x"), "import shutil; shutil.rmtree('old')"),
    );
    const after = contentsOf(dir);

    expect((await python.undo()).files).toEqual({
      restored: ["old/deep/é.txt", "upload.csv"],
      removed: ["new/x"],
      kept: [],
    });
    expect(contentsOf(dir)).toEqual(before);
    expect((await python.checkout(cell.executionCount)).files).toEqual({
      restored: ["new/x", "upload.csv"],
      removed: ["old/deep/é.txt"],
      kept: [],
    });
    expect(contentsOf(dir)).toEqual(after);
  },
);

test.for(WAYS)(
  "a rollback puts them back, with what the cell had not flushed, %s",
  async ([, way], { provision, dir }) => {
    writeFile(dir, "a", "old");
    const python = provision({ ...way, ...FOLLOWING });
    const cell = await python.execute("file = open('a', 'w'); file.write('new'); 1 / 0", { rollbackOnError: true });
    expect(cell.rolledBackFiles).toEqual({ restored: ["a"], removed: [], kept: [] });
    expect(formatForModel(cell).text).toContain("[files] Put back `a`.");
    expect(contentsOf(dir)).toEqual({ a: "old" });
    await python.checkout(cell.executionCount);
    expect(contentsOf(dir)).toEqual({ a: "new" });
  },
);

test("what was changed outside a cell is left, and named", async ({ provision, dir }) => {
  const python = provision(FOLLOWING);
  await run(python, lines(...["edited", "deleted", "folder/own", "untouched"].map((path) => writes(path, "1"))));
  writeFile(dir, "edited", "2");
  writeFile(dir, "folder/theirs", "3");
  rmSync(join(dir, "deleted"));
  expect((await python.undo()).files).toEqual({
    restored: [],
    removed: ["folder/own", "untouched"],
    kept: [
      { path: "edited", reason: OUTSIDE },
      { path: "folder", reason: "it holds files that stay" },
    ],
  });
  expect(contentsOf(dir)).toEqual({ edited: "2", folder: "/", "folder/theirs": "3" });
});

test.for([20, 1])(
  "an edit between two cells is where undoing them ends, with %i kept",
  async (keep, { provision, dir }) => {
    const python = provision({ history: { files: true, keep } });
    await run(python, writes("a", "first"));
    await python.files.write("a", "edited");
    await run(python, writes("a", "second"));
    for (const name of "bcd") await run(python, writes(name, ""));
    expect((await python.checkout(0)).files?.kept).toEqual([{ path: "a", reason: OUTSIDE }]);
    expect(contentsOf(dir)).toEqual({ a: "edited" });
    expect((await python.checkout(5)).files?.kept).toEqual([]);
    expect(contentsOf(dir)).toEqual({ a: "second", b: "", c: "", d: "" });
  },
);

test("an upload during a cell is not that cell's work", async ({ provision, dir }) => {
  const python = provision(FOLLOWING);
  const cell = await startCell(python, `print("ready")\n${waitForFile("upload")}`);
  await python.files.write("upload", "x");
  await cell.done;
  await python.undo();
  expect(contentsOf(dir)).toEqual({ upload: "x" });
});

test("the work of a cell that crashed, or that outlasted its result, is undone too", async ({ provision, dir }) => {
  const python = provision(FOLLOWING);
  await python.execute(`${writes("a", "")}\n${SEGFAULT}`);
  expect((await python.undo()).files?.removed).toEqual(["a"]);

  expect((await abortCell(python, `${SWALLOWS_INTERRUPTS}\n${writes("late", "")}`)).stillRunning).toBe(true);
  await python.files.write("release", "");
  await python.listNamespaceNames();
  expect((await python.undo()).files?.removed).toEqual(["late"]);
  expect(contentsOf(dir)).toEqual({ release: "" });
});

test("a database that the kernel has open is left sound, and named", async ({ provision, dir }) => {
  const python = provision(FOLLOWING);
  await run(
    python,
    "import sqlite3\ndb = sqlite3.connect('a.db', isolation_level=None)\ndb.execute('create table t(a)');",
  );
  await run(python, "db.execute('insert into t values (1)');");
  const reason = IS_WINDOWS ? expect.stringContaining("os error") : "the kernel has it open for writing";
  expect((await python.undo()).files?.kept).toEqual([{ path: "a.db", reason }]);
  await run(python, "db.execute('insert into t values (2)');");
  expect(await python.get("sqlite3.connect('a.db').execute('select sum(a) from t').fetchall()")).toEqual([[3]]);
  expect(readdirSync(dir)).toEqual(["a.db"]);
});

test("a module that was put back is the one that cells use", async ({ provision, dir }) => {
  const python = provision(FOLLOWING);
  await run(python, `${writes("pkg/m.py", "n = 1")}\nimport pkg.m`);
  await run(python, writes("pkg/m.py", "n = 2"));
  await run(python, "assert pkg.m.n == 2");
  await python.undo(2);
  await run(python, "assert pkg.m.n == 1");
  await python.checkout(0);
  expect(contentsOf(dir)).toEqual({});
});

test("a file that is too large is named before any cell touches it, and is never replaced", async ({
  provision,
  dir,
}) => {
  writeFile(dir, "large", "x".repeat(101));
  writeFile(dir, "small", "x");
  const python = provision({ history: { files: true, maxFileBytes: 100 } });
  const why = "(it is past the limit of 100 bytes for one file).";
  expect((await run(python, "1")).notices).toEqual([`An undo cannot put back \`large\` ${why}`]);
  const cell = await run(
    python,
    lines(writes("large", "y"), writes("small", "y".repeat(101)), writes("env/pyvenv.cfg", "")),
  );
  expect(cell.notices).toEqual([`An undo cannot put back \`small\` ${why}`]);
  const after = contentsOf(dir);
  expect((await python.undo()).files?.kept.map(({ path }) => path)).toEqual(["env", "large", "small"]);
  expect(contentsOf(dir)).toEqual(after);
});

test("it lasts through a resume, and a large file costs only what changes", async ({ provision, dir }) => {
  const { work, options } = withStore(dir);
  const [content, chunks] = [randomBytes(20 << 20), join(dir, "state/files/chunks")];
  const stored = () => readdirSync(chunks).map((name) => `${name} ${statSync(join(chunks, name)).mtimeMs}`);
  writeFileSync(join(work, "large"), content);
  const first = provision(options, work);
  await run(first, "1");
  const before = stored();
  await run(first, "with open('large', 'r+b') as file: file.write(b'changed')\ndel file");
  await first.dispose();

  const second = provision(options, work);
  await run(second, "1");
  expect(stored().filter((chunk) => !before.includes(chunk))).toHaveLength(1);
  expect((await second.undo(2)).files?.restored).toEqual(["large"]);
  expect(readFileSync(join(work, "large")).equals(content)).toBe(true);
});

test("versions that no checkpoint has are removed from the store", async ({ provision, dir }) => {
  const { work, options } = withStore(dir);
  const python = provision({ ...options, history: { files: true, keep: 2 } }, work);
  for (let n = 0; n < 12; n++) await run(python, writes("a", `${n}`));
  expect(readdirSync(join(dir, "state/files/chunks")).length).toBeLessThanOrEqual(5);
  await python.undo(2);
  expect(contentsOf(work)).toEqual({ a: "9" });
});

test("a store that was deleted is filled again, and what went with it is named", async ({ provision, dir }) => {
  skipIf(...NO_REMOVAL_IN_USE);
  const { work, options } = withStore(dir);
  writeFile(work, "a", "0");
  const python = provision(options, work);
  await run(python, writes("a", "1"));
  rmSync(join(dir, "state/files"), { recursive: true });
  await run(python, writes("a", "2"));
  expect((await python.undo()).files?.restored).toEqual(["a"]);
  expect((await python.undo()).files?.kept).toEqual([
    { path: "a", reason: expect.stringContaining("its saved copy cannot be read") },
  ]);
  expect(contentsOf(work)).toEqual({ a: "1" });
});

test("a host that is killed during an undo leaves no torn file, and the next finishes it", async ({
  provision,
  startHost,
  dir,
}) => {
  const { work, options } = withStore(dir);
  const fills = (letter: string) => py`
    for n in range(40):
        with open(f"{n:02}", "w") as file: file.write("${letter}" * 2_000_000)
    del file`;
  const host = startHost(`
    const python = new IpythonKernelProvisioner(${JSON.stringify(work)}, ${JSON.stringify(options)});
    for (const code of ${JSON.stringify([fills("a"), fills("b")])}) await python.execute(code);
    await (await python.ensure()).snapshotState();
    report("undoing");
    await python.undo();
    setInterval(() => {}, 1000);`);
  await host.next();
  await waitUntil(() => readFileSync(join(work, "00"), "latin1")[0] === "a", "the first file");
  await host.stop();
  const kinds = (contents: Record<string, string>) =>
    new Set(Object.values(contents).map((text) => `${text[0]}${text.at(-1)} ${text.length}`));
  const whole = Object.entries(contentsOf(work)).filter(([name]) => !name.startsWith("."));
  expect(["aa 2000000", "bb 2000000"]).toEqual(expect.arrayContaining([...kinds(Object.fromEntries(whole))]));

  await provision(options, work).get("1");
  expect([readdirSync(work).length, kinds(contentsOf(work))]).toEqual([40, new Set(["aa 2000000"])]);
});

test("the tool's undo names the files", async ({ provision, dir }) => {
  const tool = createIpythonTool(dir, { provisioner: provision(FOLLOWING) });
  await tool.execute("call", { code: writes("a", "") });
  const { content } = await tool.execute("call", { code: "", undo: 1 });
  expect(content).toEqual([
    {
      type: "text",
      text: expect.stringMatching(/Files removed: `a`\..* Effects outside the working directory are not undone/),
    },
  ]);
});

test("without the option, an undo leaves files alone, and with a launcher it is refused", async ({
  provision,
  dir,
}) => {
  const python = provision({ history: true });
  await run(python, writes("a", ""));
  expect(await python.undo()).not.toHaveProperty("files");
  expect(contentsOf(dir)).toEqual({ a: "" });
  expect(() => provision({ ...FOLLOWING, sandbox: false, launcher: ["env"] })).toThrow("Invalid `history.files`");
});
