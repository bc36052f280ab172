import { createHash, randomBytes } from "node:crypto";
import { createReadStream, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { expect } from "vitest";
import {
  MODE,
  NO_FILE_MODES,
  NO_SPECIAL_FILES,
  NO_SYMLINKS,
  py,
  run,
  skipIf,
  startCell,
  test,
  waitForFile,
  writeFile,
} from "../support/index.js";
import { contentsOf, NO_LOCAL_FILES } from "./support.js";

test("what is written, cells read, and the other way round", async ({ python, dir }) => {
  await python.files.write("données/a b.txt", "é\r\n");
  await run(python, "open('out.bin', 'wb').write(open('données/a b.txt', 'rb').read() + b'\\0')");
  expect(await python.files.read("out.bin")).toEqual(Buffer.from("é\r\n\0"));
  expect(await python.files.read(join(dir, "données/../données/a b.txt"), "utf8")).toBe("é\r\n");
  expect(await python.files.list()).toEqual([
    { path: "données", type: "folder" },
    {
      path: "données/a b.txt",
      type: "file",
      size: 4,
      modifiedAt: expect.closeTo(statSync(join(dir, "données/a b.txt")).mtimeMs, -1),
    },
    { path: "out.bin", type: "file", size: 5, modifiedAt: expect.any(Number) },
  ]);
});

test("a list enters environments and `.git` only when they are named", async ({ python, dir }) => {
  for (const path of [".git/config", "env/pyvenv.cfg", "a/b/c"]) writeFile(dir, path);
  const paths = async (...args: Parameters<typeof python.files.list>) =>
    (await python.files.list(...args)).map(({ path }) => path);
  expect(await paths()).toEqual([".git", "a", "a/b", "a/b/c", "env"]);
  expect(await paths("env")).toEqual(["env/pyvenv.cfg"]);
  expect(await paths("a", { recursive: false })).toEqual(["a/b"]);
});

test("large files go in and out as streams", async ({ python }) => {
  const pieces = Array.from({ length: 5 }, () => randomBytes(1_500_001));
  await python.files.write("large", Readable.toWeb(Readable.from(pieces)));
  const hash = createHash("sha256");
  for await (const piece of await python.files.readStream("large")) hash.update(piece);
  expect(hash.digest("hex")).toBe(createHash("sha256").update(Buffer.concat(pieces)).digest("hex"));
});

test("a write that fails halfway leaves the old file, and nothing else", async ({ python, dir }) => {
  writeFile(dir, "data", "old");
  async function* upload() {
    yield "new";
    throw new Error("the client went away");
  }
  await expect(python.files.write("data", upload())).rejects.toThrow("the client went away");
  await expect(python.files.write("data", createReadStream(join(dir, "missing")))).rejects.toThrow("ENOENT");
  expect(contentsOf(dir)).toEqual({ data: "old" });
});

test("a file that is replaced keeps its mode", async ({ python, dir }) => {
  skipIf(...NO_FILE_MODES);
  const path = writeFile(dir, "run.sh", "old", 0o700);
  await python.files.write("run.sh", "new");
  expect(statSync(path).mode & 0o777).toBe(0o700);
});

test("each failure has its code, and names the path", async ({ provision, dir }) => {
  const secret = writeFile(dir, "secret", "s");
  writeFile(dir, "work/folder/file");
  const { files } = provision({}, join(dir, "work"));
  await expect(files.read("missing")).rejects.toMatchObject({
    code: "FILE_NOT_FOUND",
    message: "Cannot read `missing`: it does not exist",
  });
  await expect(files.list("missing")).rejects.toMatchObject({ code: "FILE_NOT_FOUND" });
  await expect(files.readStream("folder")).rejects.toThrow("Cannot read `folder`: it is not a regular file");
  for (const path of ["folder", "."]) await expect(files.write(path, "")).rejects.toThrow("it is a folder");
  for (const path of ["../secret", secret, "folder/../../secret", "missing/../../secret"]) {
    await expect(files.read(path), path).rejects.toMatchObject({ code: "FILE_REFUSED" });
    await expect(files.write(path, "x"), path).rejects.toMatchObject({ code: "FILE_REFUSED" });
  }
  await expect(files.list("..")).rejects.toMatchObject({ code: "FILE_REFUSED" });
  await expect(files.write("a", 7 as never)).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  expect(readFileSync(secret, "utf8")).toBe("s");
});

test("links are followed inside the folder, and never out of it", async ({ provision, dir }) => {
  skipIf(...NO_SYMLINKS);
  writeFile(dir, "outside/secret", "s");
  writeFile(dir, "work/real/a", "a");
  const links = { inner: "real", up: "../outside", file: join(dir, "outside/secret"), dangling: "../outside/new" };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(dir, "work", name));
  const { files } = provision({}, join(dir, "work"));
  await files.write("inner/b", await files.read("inner/a"));
  for (const path of ["up/secret", "file", "dangling", "up/new/deep"]) {
    await expect(files.read(path), path).rejects.toMatchObject({ code: "FILE_REFUSED" });
    await expect(files.write(path, "x"), path).rejects.toMatchObject({ code: "FILE_REFUSED" });
  }
  expect((await files.list()).map(({ path }) => path)).toEqual([
    "dangling",
    "file",
    "inner",
    "real",
    "real/a",
    "real/b",
    "up",
  ]);
  expect(contentsOf(join(dir, "outside"))).toEqual({ secret: "s" });
});

test("nor when a cell swaps them in meanwhile", async ({ provision, dir }) => {
  skipIf(...NO_SYMLINKS);
  writeFile(dir, "outside/data", "secret");
  writeFile(dir, "work/folder/data", "own");
  const python = provision({}, join(dir, "work"));
  await run(
    python,
    py`
      import ctypes, os, threading
      os.symlink("../outside", "link")
      def swap(exchange=ctypes.CDLL(None).syscall):
          while True: exchange({"x86_64": 316}.get(os.uname().machine, 276), -100, b"folder", -100, b"link", 2)
      threading.Thread(target=swap, daemon=True).start()`,
  );
  const seen = new Set<string>();
  for (let round = 0; round < 100 || seen.size < 2; round++) {
    seen.add(await python.files.read("folder/data", "utf8").catch(() => "refused"));
    await python.files.write("folder/planted", "x").catch(() => {});
  }
  expect([[...seen].sort(), readdirSync(join(dir, "outside"))]).toEqual([["own", "refused"], ["data"]]);
});

test("a pipe is refused, and not waited for", async ({ python }) => {
  skipIf(...NO_SPECIAL_FILES);
  await run(python, "import os; os.mkfifo('pipe')");
  await expect(python.files.read("pipe")).rejects.toThrow("it is not a regular file");
});

test("saved state and what a sandbox hides are out of reach", async ({ provision, dir }) => {
  skipIf(...NO_LOCAL_FILES);
  writeFile(dir, ".env", "KEY=1");
  const python = provision({ snapshotDir: "state", ...(MODE === "sandbox" && { sandbox: { hide: [".env"] } }) });
  await run(python, MODE === "sandbox" ? "import os; os.symlink('.env', 'report.txt')" : "1");
  for (const path of ["state/lock", ...(MODE === "sandbox" ? [".env", "report.txt"] : [])]) {
    await expect(python.files.read(path)).rejects.toMatchObject({ code: "FILE_REFUSED" });
    await expect(python.files.write(path, "")).rejects.toMatchObject({ code: "FILE_REFUSED" });
  }
  expect((await python.files.list()).map(({ path }) => path)).toEqual([MODE === "sandbox" ? "report.txt" : ".env"]);
});

test("they need no kernel, wait for no cell, and end with the provisioner", async ({ python }) => {
  skipIf(...NO_LOCAL_FILES);
  await python.files.write("first", "");
  expect(python.hasRunningKernel).toBe(false);
  const cell = await startCell(python, `print("ready")\n${waitForFile("upload")}`, { reportFiles: true });
  await python.files.write("upload", "x");
  expect((await cell.done).files).toEqual([]);
  await python.dispose();
  await expect(python.files.list()).rejects.toMatchObject({ code: "DISPOSED" });
});
