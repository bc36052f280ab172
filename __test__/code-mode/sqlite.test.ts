import { execFileSync } from "node:child_process";
import { readFileSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { IS_WINDOWS, rejection, writeFile } from "../support/index.js";
import { outputOf, test } from "./support.js";

/** Node 20 has no SQLite of its own. */
function query(path: string, statement: string): unknown {
  const program =
    "import json, sqlite3, sys; print(json.dumps(sqlite3.connect(sys.argv[1], isolation_level=None).execute(sys.argv[2]).fetchall()))";
  const python = process.env.IPYTHON_PROVISIONER_PYTHON ?? "python3";
  return JSON.parse(execFileSync(python, ["-c", program, path, statement], { encoding: "utf8" }));
}

const HOLD = 'return tools.read({ text: "held" })';

test("a journal is a private file, made with its folders, whose tables are as documented", async ({ open, dir }) => {
  const journal = join(dir, "new/folder/runs.sqlite");
  const codeMode = open({ journal });
  await codeMode.run("await tools.write()", { runId: "run" });
  await codeMode.close();
  if (!IS_WINDOWS) expect(statSync(journal).mode & 0o777).toBe(0o600);
  expect(query(journal, "SELECT * FROM pragma_application_id, pragma_user_version")).toEqual([[0x6970706a, 1]]);
  expect(query(journal, "SELECT log, json_extract(record, '$.type') FROM records ORDER BY id")).toEqual(
    ["start", "attempt", "call", "count", "result", "outcome"].map((type) => ["run:run", type]),
  );
});

test("runs, outcomes and values outlast the CodeMode, and pending ones are listed oldest first", async ({
  open,
  dir,
  kit,
}) => {
  const journal = join(dir, "runs.sqlite");
  const first = open({ journal });
  const done = await first.run('store("k", 1); await tools.write()', { runId: "done" });
  for (const runId of ["z", "a"]) {
    void rejection(first.run(`return tools.read({ text: "held ${runId}" })`, { runId }));
    await kit.launched(`held ${runId}`);
  }
  await first.close();
  kit.isHolding = false;
  const second = open({ journal });
  expect([await second.pending(), await second.resume("done")]).toEqual([["z", "a"], done]);
  expect(await outputOf(second.resume("z"))).toBe("held z");
  await second.forget("a");
  expect([await second.pending(), await outputOf(second.run('return load("k")'))]).toEqual([[], "1"]);
});

test("without a journal, runs are kept in memory", async ({ open, kit }) => {
  const codeMode = open({ journal: undefined });
  const first = await codeMode.run("await tools.write()", { runId: "run" });
  expect([await codeMode.resume("run"), kit.launches.length]).toEqual([first, 1]);
  await expect(open({ journal: undefined }).resume("run")).rejects.toThrow("the journal has no such run");
});

test("connections that open one new file together all write to it, and see each other's values", async ({
  open,
  dir,
}) => {
  const all = [0, 1, 2, 3].map(() => open({ journal: join(dir, "runs.sqlite") }));
  await Promise.all(
    all.map((each, n) => outputOf(each.run(`for (let i = 0; i < 9; i++) await tools.write(); store("${n}", ${n})`))),
  );
  for (const each of all) expect(await outputOf(each.run('return [..."0123"].map(load)'))).toBe("[0,1,2,3]");
});

test.for(["resumed", "forgotten"])(
  "a connection is fenced out of a run that another has %s",
  async (how, { open, dir, kit }) => {
    const journal = join(dir, "runs.sqlite");
    const stale = rejection(open({ journal }).run(HOLD, { runId: "run" }));
    const { finish } = await kit.launched("held");
    kit.isHolding = false;
    const other = open({ journal });
    if (how === "forgotten") await other.forget("run");
    await outputOf(other.run(HOLD, { runId: "run" }));
    finish();
    expect((await stale).message).toBe("Another host has taken over `run:run`, or it was forgotten");
  },
);

test.for<[string, (path: string) => unknown, string]>([
  ["is no database", (path) => writeFile(path, "", "words ".repeat(200)), "file is not a database"],
  ["is somebody else's", (path) => query(path, "CREATE TABLE mine (a)"), "it is a database of something else"],
])("a file that %s is refused, and left as it is", async ([, make, cause], { open, dir }) => {
  const journal = join(dir, "runs.sqlite");
  make(journal);
  const before = readFileSync(journal);
  await expect(open({ journal }).run("")).rejects.toThrow(
    `Cannot open the journal \`${journal}\`: ${cause}\n\nhint: set \`journal\` to a file of its own`,
  );
  expect(readFileSync(journal).equals(before)).toBe(true);
});

test.for<[string, (path: string) => unknown, string]>([
  [
    "is of a later version",
    (path) => query(path, "PRAGMA user_version = 2"),
    "its format is version 2, from a later release",
  ],
  ["is cut short", (path) => truncateSync(path, 5000), "malformed"],
  ["has a broken record", (path) => query(path, "UPDATE records SET record = '{'"), "record 1 of `run:run` is damaged"],
])("a journal that %s rejects", async ([, spoil, cause], { open, dir }) => {
  const journal = join(dir, "runs.sqlite");
  const first = open({ journal });
  await first.run("", { runId: "run" });
  await first.close();
  spoil(journal);
  await expect(open({ journal }).resume("run")).rejects.toThrow(cause);
});
