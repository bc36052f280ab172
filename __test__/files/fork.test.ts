import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { ForkOptions, IpythonKernelProvisioner } from "ipython-provisioner";
import { beforeEach, expect, onTestFinished, vi } from "vitest";
import { lines, MODE, run, SEGFAULT, skipIf, stubTemp, test, writeFile } from "../support/index.js";
import { contentsOf, FOLLOWING, NO_LOCAL_FILES, writes } from "./support.js";

beforeEach(() => skipIf(...NO_LOCAL_FILES));

const CONFLICT = "it has changed here too since the fork was made";

async function copyOf(python: IpythonKernelProvisioner, options?: ForkOptions) {
  const fork = await python.fork({ files: "copy", ...options });
  onTestFinished(() => fork.dispose());
  return fork;
}

test("each fork writes its own files, and the winner's are adopted", async ({ provision, dir }) => {
  writeFile(dir, "data/train.csv", "1,2");
  writeFile(dir, "scratch", "x");
  const python = provision(FOLLOWING);
  const before = contentsOf(dir);
  const forks = await Promise.all([copyOf(python), copyOf(python), copyOf(python)]);
  await Promise.all(
    forks.map((fork, n) => run(fork, `${writes("out/model.txt", `${n}`)}\nimport os; os.remove("scratch")`)),
  );
  expect(await Promise.all(forks.map((fork) => fork.files.read("out/model.txt", "utf8")))).toEqual(["0", "1", "2"]);
  expect(contentsOf(dir)).toEqual(before);

  expect((await python.adopt(forks[1])).files).toEqual({ restored: ["out/model.txt"], removed: ["scratch"], kept: [] });
  await python.undo();
  expect(contentsOf(dir)).toEqual(before);
  expect((await python.adopt(forks[2])).files?.kept).toEqual([]);
  await Promise.all(forks.map((fork) => fork.dispose()));
  expect(await python.get("open('out/model.txt').read() + open('data/train.csv').read()")).toBe("21,2");
});

test("an adoption leaves the parent what could not be copied to the fork", async ({ python }) => {
  await run(python, "import sqlite3\ndb = sqlite3.connect('x.db')\nnumbers = (n for n in range(3))\nscratch = 1");
  const fork = await copyOf(python);
  await run(fork, "del scratch");
  const { removed, kept } = await python.adopt(fork);
  expect([removed, kept.sort()]).toEqual([["scratch"], ["db", "numbers"]]);
  expect(await python.get("[next(numbers), db.execute('select 7').fetchone()[0]]")).toEqual([0, 7]);
});

test("a file that the parent has changed too is left, and named", async ({ python, dir }) => {
  for (const name of ["both", "alike", "forks", "parents"]) writeFile(dir, name, "0");
  const fork = await copyOf(python);
  await run(fork, lines(...["both", "forks", "new"].map((name) => writes(name, "fork")), writes("alike", "1")));
  for (const name of ["both", "alike", "parents", "new"]) writeFile(dir, name, "1");
  const kept = ["both", "new"].map((path) => ({ path, reason: CONFLICT }));
  expect((await python.adopt(fork)).files).toEqual({ restored: ["forks"], removed: [], kept });
  await run(fork, writes("forks", "later"));
  expect((await python.adopt(fork)).files?.restored).toEqual(["forks"]);
  expect(contentsOf(dir)).toEqual({ both: "1", alike: "1", forks: "later", parents: "1", new: "1" });
});

test("a copy that it made ends with it, and one at `cwd` stays", async ({ provision, dir }) => {
  const [work, temp, named] = [join(dir, "work"), join(dir, "temp"), join(dir, "tries/1")];
  const file = writeFile(work, ".git/é", "a", 0o755);
  mkdirSync(temp);
  stubTemp(temp);
  onTestFinished(() => void vi.unstubAllEnvs());
  const python = provision({ snapshotDir: "state" }, work);
  await python.ensure();
  const own = readdirSync(temp);
  await (await copyOf(python)).dispose();
  await (await copyOf(python, { cwd: named })).dispose();
  expect(readdirSync(temp)).toEqual(own);
  expect(contentsOf(named)).toEqual({ ".git": "/", ".git/é": "a" });
  const { mode, mtimeMs } = statSync(file);
  expect(statSync(join(named, ".git/é"))).toMatchObject({ mode, mtimeMs: expect.closeTo(mtimeMs) });

  await expect(copyOf(python, { cwd: named })).rejects.toThrow("is not empty");
  await expect(copyOf(python, { cwd: join(work, "inner") })).rejects.toThrow("is inside it");
  expect(existsSync(join(work, "inner"))).toBe(false);
});

test("the working directory and the user's modules are those of the copy, and the parent's after an adoption", async ({
  python,
  dir,
}) => {
  writeFile(dir, "model.py", "n = 1");
  mkdirSync(join(dir, "sub"));
  await run(python, "import os, model\nos.chdir('sub')");
  const fork = await copyOf(python);
  await fork.files.write("model.py", "n = 22");
  await run(fork, `assert model.n == 22\n${writes("here", "")}`);
  expect(await fork.files.read("sub/here", "utf8")).toBe("");
  expect(existsSync(join(dir, "sub/here"))).toBe(false);
  await python.adopt(fork);
  await fork.dispose();
  await run(python, "assert model.n == 22");
  expect(await python.get("os.getcwd()")).toBe(join(dir, "sub"));
});

test("a fork from an earlier cell has that cell's files, and its own history of them", async ({ provision, dir }) => {
  const python = provision(FOLLOWING);
  await run(python, writes("a", "1"));
  await run(python, lines(writes("a", "2"), writes("b", "")));
  const fork = await copyOf(python, { at: 1 });
  await run(fork, writes("a", "3"));
  await fork.undo();
  expect([await fork.files.read("a", "utf8"), (await fork.files.list()).length]).toEqual(["1", 1]);
  expect(contentsOf(dir)).toEqual({ a: "2", b: "" });
  await python.adopt(fork);
  expect(contentsOf(dir)).toEqual({ a: "1" });
});

test("a fork that shares the folder does not undo its files", async ({ provision, dir }) => {
  await using fork = await provision(FOLLOWING).fork();
  await run(fork, writes("a", ""));
  await fork.undo();
  expect(contentsOf(dir)).toEqual({ a: "" });
});

test("in a sandbox the copy is at the same path, without what is hidden", async ({ provision, dir, skip }) => {
  skip(MODE !== "sandbox", "only a sandbox can show a folder elsewhere");
  writeFile(dir, "config/.env", "KEY=1");
  const python = provision({ sandbox: { hide: ["config/.env"] }, snapshotDir: "state" });
  await python.set("path", join(dir, "model.txt"));
  const fork = await copyOf(python, { history: true });
  await run(fork, "with open(path, 'w') as file: file.write('fork')\ndel file");
  await fork.execute(SEGFAULT);
  await (await fork.ensure()).restart();
  await using sharing = await fork.fork();
  const second = await copyOf(fork);
  for (const each of [fork, sharing, second]) {
    expect(await each.get("(os := __import__('os')).getcwd(), sorted(os.listdir()), os.listdir('config')")).toEqual([
      dir,
      ["config", "model.txt"],
      [],
    ]);
  }
  expect(existsSync(join(dir, "model.txt"))).toBe(false);

  await run(fork, writes("config/.env", "KEY=planted"));
  expect((await python.adopt(fork)).files).toEqual({ restored: ["model.txt"], removed: [], kept: [] });
  expect(contentsOf(join(dir, "config"))).toEqual({ ".env": "KEY=1" });
});

test("the example of best-of-N keeps the winner's file", async ({ dir, signal, skip }) => {
  skip(MODE !== "local", "the example makes its own kernels");
  const { stdout } = await promisify(execFile)(
    process.execPath,
    [join(import.meta.dirname, "../../examples/best-of-n.js"), dir],
    { signal },
  );
  expect(stdout).toContain("Adopted `quadratic`, and its model.json");
  expect(JSON.parse(contentsOf(dir)["model.json"] ?? "")).toMatchObject({ name: "quadratic" });
});
