import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import {
  evaluate,
  failure,
  fetchValue,
  IS_WINDOWS,
  NO_SYMLINKS,
  run,
  skipIf,
  test,
  writeFile,
} from "../support/index.js";

test.for<[string, string]>([
  ["", "a\nb\fé\nc"],
  [", 2", "b\fé\nc"],
  [", limit=1", "a\n"],
  [", offset=2, limit=1", "b\fé\n"],
  [", 3, 10", "c"],
  [", 9", ""],
  [", limit=0", ""],
])("read('f'%s) gives those lines", async ([words, expected], { python, dir }) => {
  writeFile(dir, "f", "a\nb\fé\nc");
  expect(await fetchValue(python, `read('f'${words})`)).toBe(expected);
});

test.for<[string, string]>([
  ["a byte order mark", "\ufeffa\né\n"],
  ["Windows line ends", "a\r\né\r\n"],
])("a file with %s reads like any other", async ([, text], { python, dir }) => {
  writeFile(dir, "f", text);
  expect(await fetchValue(python, "read('f')")).toBe("a\né\n");
});

test.for<[string, RegExp]>([
  ["read('missing')", /^FileNotFoundError.*missing/],
  ["read('.')", IS_WINDOWS ? /^PermissionError/ : /^IsADirectoryError/],
  ["read('latin')", /^UnicodeDecodeError/],
  ["read('latin', 0)", /^ValueError.*offset=0/],
  ["read('latin', limit=-1)", /^ValueError.*limit=-1/],
])("%s is a clear error", async ([code, message], { python, dir }) => {
  writeFileSync(join(dir, "latin"), "café\n", "latin1");
  expect(await failure(python, code)).toMatch(message);
});

test("write makes the parents and returns a Path that read takes", async ({ python, dir }) => {
  await run(python, "import pathlib\npath = write('a/b/c.txt', 'é\\n')");
  expect(await fetchValue(python, "isinstance(path, pathlib.Path), str(path), read(path)")).toEqual([
    true,
    join(dir, "a/b/c.txt"),
    "é\n",
  ]);
});

test("files are UTF-8 whatever the locale", async ({ provision, dir }) => {
  const python = provision({ env: { LC_ALL: "C", PYTHONUTF8: "0", PYTHONCOERCECLOCALE: "0" } });
  expect(await evaluate(python, "read(write('f', 'é')) == 'é'")).toBe("True");
  expect(readFileSync(join(dir, "f"), "utf8")).toBe("é");
});

test("write replaces a file, and takes bytes", async ({ python, dir }) => {
  await run(python, "write('f', 'a longer text')\nwrite('f', b'\\xff')");
  expect([...readFileSync(join(dir, "f"))]).toEqual([255]);
});

test.for(["{'a': 1}", "'\\udce9'"])(
  "writing %s fails and leaves the old file whole",
  async (content, { python, dir }) => {
    const path = writeFile(dir, "f", "old");
    expect(await failure(python, `write('f', ${content})`)).toMatch(/^(Type|UnicodeEncode)Error/);
    expect(readFileSync(path, "utf8")).toBe("old");
  },
);

test.for<[string, (dir: string) => string]>([
  ["an absolute root", (dir) => join(dir, "root")],
  ["a relative root", () => "root"],
])("a scheme resolves under %s, wherever the cell has gone", async ([, root], { provision, dir }) => {
  const python = provision({ localRoots: { local: root(dir) } });
  const code = "import os\nos.mkdir('sub')\nos.chdir('sub')\nwrite('local://a/b..c', 'x')\nread('local://a/b..c')";
  expect(await evaluate(python, code)).toBe("'x'");
  expect(readFileSync(join(dir, "root/a/b..c"), "utf8")).toBe("x");
});

test("links that stay inside a root are followed, and the root may be one", async ({ provision, dir }) => {
  skipIf(...NO_SYMLINKS);
  writeFile(dir, "real/file", "x");
  symlinkSync("file", join(dir, "real/link"));
  symlinkSync("real", join(dir, "root"));
  expect(await evaluate(provision({ localRoots: { local: join(dir, "root") } }), "read('local://link')")).toBe("'x'");
});

test.for<[string, RegExp]>([
  ["other://secret", /unknown scheme 'other'.*local:\/\//],
  ["local://DIR/root-next/secret", /must be relative/],
  ["local://../root-next/secret", /'\.\.'/],
  ["local://a/../../root-next/secret", /'\.\.'/],
  ["local://to-file", /link leads outside/],
  ["local://to-folder/secret", /link leads outside/],
  ["local://to-folder/new/file", /link leads outside/],
  ["local://to-nothing", /link leads outside/],
])("%s is refused for reading and writing", async ([url, message], { provision, dir }) => {
  const secret = writeFile(dir, "root-next/secret", "old");
  writeFile(dir, "root/a/file");
  skipIf(...NO_SYMLINKS);
  symlinkSync(secret, join(dir, "root/to-file"));
  symlinkSync("../root-next", join(dir, "root/to-folder"));
  symlinkSync("../root-next/new", join(dir, "root/to-nothing"));
  const python = provision({ localRoots: { local: join(dir, "root") } });
  const path = JSON.stringify(url.replace("DIR", dir));
  expect(await failure(python, `read(${path})`)).toMatch(message);
  expect(await failure(python, `write(${path}, 'new')`)).toMatch(message);
  expect([readdirSync(join(dir, "root-next")), readFileSync(secret, "utf8")]).toEqual([["secret"], "old"]);
});
