import { copyFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect } from "vitest";
import { evaluate, failure, NO_SCRIPT_PROGRAMS, run, skipIf, writeFile } from "../support/index.js";
import { ELSEWHERE, HERE, test, versions, wheelOf } from "./support.js";

test("a cell installs a package and imports it, keeping its variables", async ({ python }) => {
  await run(python, "total = 7");
  const cell = await run(python, "%pip install berry\nimport berry\ntotal, berry.version");
  expect([cell.stdout, cell.result]).toEqual(["Installed: berry\n", "(7, '1.0')"]);
  expect((await run(python, "%pip install berry")).stdout).toBe("Already installed: berry\n");
});

test.for(['"apple<2"', "apple<2", "-qq --user apple==1.0", "{wanted}", "apple==1.0  # the old one"])(
  "the arguments may be %s",
  async (words, { python }) => {
    await run(python, `wanted = "apple==1.0"\n%pip install ${words}`);
    expect(await versions(python, "apple")).toEqual(["1.0"]);
  },
);

test("-U takes a newer version, and says that the old one is still imported", async ({ python, index }) => {
  index.hidden = ["apple-2.0"];
  await run(python, "%pip install apple\nimport apple");
  index.hidden = [];
  expect((await run(python, "%pip install -U apple\n!apple")).stdout).toMatchInlineSnapshot(`
    "Installed: apple
    Already imported in another version, which stays until the kernel restarts: apple
    apple 2.0
    "
  `);
});

test("%pip list shows what is installed", async ({ python }) => {
  const listed = (await run(python, "%pip install old_pie\n%pip list")).stdout.split("\n");
  expect(listed).toEqual(expect.arrayContaining(["apple==1.0", "old-pie==1.0"]));
});

const TEXT = "# fruit\n\napple==1.0  # café\nberry\n";

test.for<[string, string | Buffer]>([
  ["comments and blank lines", TEXT],
  ["a byte-order mark and CRLF", `\uFEFF${TEXT.replaceAll("\n", "\r\n")}`],
  ["UTF-16, as PowerShell writes it", Buffer.from(`\uFEFF${TEXT}`, "utf16le")],
  ["a comment in Latin-1", Buffer.from(TEXT, "latin1")],
  ["a tab before a comment", "apple==1.0\t# old\nberry"],
  ["a continued line", "apple \\\n  ==1.0\nberry"],
  ["markers", `apple==1.0; ${HERE}\nberry\ncherry; ${ELSEWHERE}`],
  ["another file beside it", "-r more.txt\napple==1.0"],
  ["itself", "-r all.txt\napple==1.0\nberry"],
])("-r reads a file with %s", async ([, content], { python, dir }) => {
  writeFile(dir, "needs/more.txt", "berry");
  writeFileSync(join(dir, "needs/all.txt"), content);
  await run(python, "%pip install -r needs/all.txt");
  expect(await versions(python, "apple", "berry", "cherry")).toEqual(["1.0", "1.0", null]);
});

test("a file with no requirements is no error", async ({ python, dir }) => {
  writeFile(dir, "needs.txt", "# none yet\n");
  expect((await run(python, "%pip install -r needs.txt")).stdout).toMatch(/^Nothing to install/);
});

test.for(["--requirement=needs.txt", "-qr needs.txt"])("%s names a file too", async (words, { python, dir }) => {
  writeFile(dir, "needs.txt", "berry");
  expect((await run(python, `%pip install ${words}`)).stdout).toBe("Installed: berry\n");
});

test.for(["{wheel}", "-r needs.txt"])("the path in %s starts where the cell is", async (words, { python, dir }) => {
  const wheel = basename(wheelOf("berry-1.0"));
  writeFile(dir, "my files/needs.txt", `./${wheel}`);
  copyFileSync(wheelOf("berry-1.0"), join(dir, "my files", wheel));
  await run(python, `wheel = "${wheel}"\n%cd my files\n%pip install ${words}`);
  expect(await versions(python, "berry")).toEqual(["1.0"]);
});

test.for([
  ["%pip", "UsageError: usage: %pip install"],
  ["%pip install", "UsageError: usage: %pip install"],
  ["%pip install berry -r", "UsageError: usage: %pip install"],
  ["%pip uninstall berry", "UsageError: usage: %pip install"],
  ["%pip install --index-url=x berry", "UsageError: %pip install does not take --index-url=x"],
  ["%pip install -r absent.txt", "FileNotFoundError: [Errno 2] No such file or directory: 'absent.txt'"],
  ["%pip install -r options.txt", 'Cannot install "--no-index": it would be read as an option'],
  ["%pip install berry aple", "RuntimeError: Cannot install berry, aple:"],
])("%s fails its cell and installs nothing", async ([code = "", message], { python, dir }) => {
  writeFile(dir, "options.txt", "berry\n--no-index");
  expect(await failure(python, code)).toContain(message);
  expect(await versions(python, "berry")).toEqual([null]);
});

test("aborting the cell stops the install", async ({ python, index }) => {
  const [held, stop] = [index.hold(/\.whl$/), new AbortController()];
  const cell = python.execute("total = 7\n%pip install berry\ntotal = 8", { signal: stop.signal });
  await held.reached;
  stop.abort();
  expect((await cell).status).toBe("aborted");
  await held.dropped;
  expect([await versions(python, "berry"), await evaluate(python, "total")]).toEqual([[null], "7"]);
});

test("a plain pip command does what %pip does, and any other goes to the shell", async ({ provision, dir }) => {
  skipIf(...NO_SCRIPT_PROGRAMS);
  for (const name of ["pip", "uv"]) writeFile(dir, `bin/${name}`, "#!/bin/sh\necho shell\n", 0o755);
  const python = provision();
  await run(python, `import os, sys\nos.environ["PATH"] = "${dir}/bin:" + os.environ["PATH"]\n%pip install berry`);
  const output = async (command: string) => (await run(python, `!${command}`)).stdout;
  for (const command of [
    "pip install berry",
    "pip3 install -q berry  # fruit",
    "python -m pip install berry",
    "python3 -m pip -q install 'berry'",
    "{sys.executable} -m pip install berry",
    "uv pip install --system berry",
    "pip install -q berry 2>&1 | tail -n 1",
    "pip install berry > /dev/null",
  ]) {
    expect(await output(command), command).toBe("Already installed: berry\n");
  }
  expect(await output("pip install -qU apple>=2 cherry==1.*")).toBe("Installed: apple>=2, cherry==1.*\n");
  for (const rest of [
    "show berry",
    "install --no-deps berry",
    "install berry && true",
    "install $HOME",
    "install *.whl",
  ]) {
    expect(await output(`pip ${rest}`), rest).toBe("shell\n");
  }
});
