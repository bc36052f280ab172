import { linkSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { type ExecuteResult, formatForModel } from "ipython-provisioner";
import { createIpythonTool } from "ipython-provisioner/tools";
import { expect } from "vitest";
import {
  abortCell,
  lines,
  MODE,
  NO_FAST_PIPES,
  py,
  pythonLine,
  type Runner,
  run,
  SEGFAULT,
  SLEEPS,
  skipIf,
  test,
  writeFile,
} from "../support/index.js";
import { writes } from "./support.js";

const listed = ({ files }: ExecuteResult) => files?.map(({ change, path }) => `${change} ${path}`);
const reported = async (python: Runner, code: string) => listed(await run(python, code, { reportFiles: true }));

test("a result lists what Python, C code and commands did", async ({ python, dir }) => {
  for (const name of ["changed", "deleted", "folder/moved", "same"]) writeFile(dir, name, "12345");
  const code = py`
    import os, sqlite3
    with open("changed", "a") as file: file.write("6")
    os.remove("deleted"); os.rename("folder", "é"); os.mkdir("empty"); open("same").read()
    db = sqlite3.connect("data.db"); db.execute("create table t(a)"); db.close()
    await bash(${pythonLine("open('command', 'w').write('x')")})`;
  const cell = await run(python, code, { reportFiles: true });
  expect(cell.files).toEqual([
    { path: "changed", size: 6, change: "changed" },
    { path: "command", size: 1, change: "created" },
    { path: "data.db", size: 8192, change: "created" },
    { path: "deleted", size: 5, change: "deleted" },
    { path: "folder/moved", size: 5, change: "deleted" },
    { path: "é/moved", size: 5, change: "created" },
  ]);
  expect(formatForModel(cell).text).toContain(
    "[files] Created `command` (1 B), `data.db` (8.2 kB), `é/moved` (5 B). Changed `changed` (6 B). Deleted `deleted`, `folder/moved`.",
  );
  expect(await run(python, writes("unasked", ""))).not.toHaveProperty("files");
});

test("a write of the same size is seen, however soon after the last", async ({ python, dir }) => {
  await python.ensure();
  for (let round = 0; round < 10; round++) {
    writeFile(dir, "a", "0");
    writeFile(dir, `outside ${round}`);
    expect(await reported(python, writes("a", "1"))).toEqual(["changed a"]);
    expect(await reported(python, "1")).toEqual([]);
  }
});

test("it passes over `.git`, environments, saved state and ignored folders, but not ignored files", async ({
  provision,
  dir,
}) => {
  writeFile(dir, ".gitignore", "\ufeff*.csv\r\nbuild/\r\n");
  writeFile(dir, "lib/.gitignore", "/out\n");
  for (const path of ["env/pyvenv.cfg", "conda/conda-meta/history"]) writeFile(dir, path);
  const skipped = [
    ".git/x",
    "env/x",
    "conda/x",
    "node_modules/x",
    "build/x",
    "lib/build/x",
    "lib/out/x",
    "lib/__pycache__/x",
  ];
  const python = provision({ snapshotDir: "state", snapshot: { debounceMs: 0 } });
  const code = [...skipped, "data.csv", "out/x"].map((path) => writes(path, ""));
  expect(await reported(python, lines(...code))).toEqual(["created data.csv", "created out/x"]);
  expect(await reported(python, writes(".gitignore", "out"))).toEqual(["changed .gitignore"]);
});

test("a cell that fails, is aborted or crashes has its list too", async ({ python }) => {
  const options = { reportFiles: true };
  expect(listed(await python.execute(`${writes("a", "")}\n1 / 0`, options))).toEqual(["created a"]);
  expect(listed(await abortCell(python, `${writes("b", "")}\n${SLEEPS}`, options))).toEqual(["created b"]);
  const crash = await python.execute(`${writes("c", "")}\n${SEGFAULT}`, options);
  expect(listed(crash) ?? crash.filesUnknown).toEqual(
    MODE === "launcher" ? "the folder cannot be listed" : ["created c"],
  );
});

test("past its bound it says that it gave up, and tells a model once", async ({ python, dir }) => {
  skipIf(...NO_FAST_PIPES);
  // Links are the quickest files to make.
  for (let folder = 0; folder < 5; folder++) {
    mkdirSync(join(dir, `${folder}`));
    const first = writeFile(dir, `${folder}/first`);
    for (let n = 0; n < 10_000; n++) linkSync(first, join(dir, `${folder}/${n}`));
  }
  const [first, second] = [
    await run(python, "1", { reportFiles: true }),
    await run(python, "1", { reportFiles: true }),
  ];
  const filesUnknown = expect.stringMatching(
    /^the folder (has more than 50,000 files and folders|takes too long to list)$/,
  );
  expect([first, second]).toMatchObject([{ filesUnknown }, { filesUnknown }]);
  expect(first).not.toHaveProperty("files");
  expect(formatForModel(first).text).toBe(`1\n[Changes to files are not tracked while ${first.filesUnknown}.]`);
  expect(formatForModel(second).text).toBe("1");
});

test("the tool tells the model in a line", async ({ python, dir }) => {
  const tool = createIpythonTool(dir, { provisioner: python });
  await tool.execute("call", { code: "1" });
  const { content } = await tool.execute("call", { code: writes("out/plot.png", "abc") });
  expect(content).toEqual([{ type: "text", text: "[files] Created `out/plot.png` (3 B)." }]);
});
