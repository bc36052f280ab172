import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { lines, PYTHON, plainLines, test, writeFile } from "../support/index.js";
import { command, MAIN, RunningCommand } from "./support.js";

const INPUT = `first\r\n${"é".repeat(100_000)}\nlast`;
const LATE = lines(
  "import atexit, concurrent.futures, sys, threading",
  "atexit.register(print, 'handler')",
  "pool = concurrent.futures.ThreadPoolExecutor(); pool.submit(int)",
  "threading.Thread(target=lambda: (threading.main_thread().join(), print('thread'))).start()",
);

test.for<[string, string | Buffer]>([
  ["a coding line", Buffer.from("# -*- coding: latin-1 -*-\nprint(ascii('é\x80'))", "latin1")],
  ["a coding line after a shebang", Buffer.from("#!/bin/python\r\n# coding=cp437\r\nprint(ascii('\x82'))", "latin1")],
  ["a coding line over bytes that are also UTF-8", "# coding: cp1252\nprint(ascii('é'))"],
  ["a final value", "def main(): print('ran'); return 3\nmain()"],
  ["a docstring before a marker", '"""Usage."""\n# %%\nprint(__doc__)'],
  [
    "markers inside statements",
    lines(
      ...["import functools", "def f():", "    a = 1", "# %%", "", "    # note", "    return a", "# %% [markdown]"],
      ...["# %%", "if not f():", "    pass", "# %%", "else:", "    print('else')", "try:", "# %% [md]", "    1 / 0"],
      ...["# %%", "except Exception:", "    print('caught')", "items = [7", "%f(),", "# %%", "2]", "@functools.cache"],
      ...["# %%", "def g(): return '''", "# %%", "'''", "print(items, g())"],
    ),
  ],
  ["threads and exit handlers", LATE],
  ["threads and exit handlers after sys.exit", `${LATE}\nsys.exit(3)`],
  ["input", "import sys\nprint(repr(input('? ')), [len(line) for line in sys.stdin], repr(sys.stdin.read()))"],
  ["a test for a notebook", "try: get_ipython()\nexcept NameError: print('script')"],
])("a script with %s gives what Python gives", async ([, script], { dir }) => {
  writeFileSync(join(dir, "a.py"), script);
  const { status, stdout, stderr } = spawnSync(PYTHON, ["-Xutf8", "a.py"], {
    cwd: dir,
    input: INPUT,
    encoding: "utf8",
  });
  expect([stdout === "", stderr]).toEqual([false, ""]);
  const running = new RunningCommand(dir, ["run", "a.py"]);
  // Most of the scripts end without reading it.
  running.child.stdin.on("error", () => {}).end(INPUT);
  expect(await running.ended).toEqual({ status, stdout: plainLines(stdout), stderr });
});

test("bytes that are no text reach stdout and stderr as they were written", ({ dir }) => {
  writeFile(
    dir,
    "a.py",
    "import os\nfor fd in (1, 2): open(fd, 'wb', closefd=False).write(bytes(range(256)) * 1000 + b'\\xc3')",
  );
  const written = Buffer.from([...Array.from({ length: 256_000 }, (_, n) => n % 256), 0xc3]);
  const { status, stdout, stderr } = spawnSync(process.execPath, [MAIN, "run", "a.py"], { cwd: dir });
  expect([status, stdout.equals(written), stderr.equals(written)]).toEqual([0, true, true]);
});

test("a script that reads one line ends while stdin is still open", async ({ dir }) => {
  writeFile(dir, "a.py", "print(input())");
  const running = new RunningCommand(dir, ["run", "a.py"]);
  running.child.stdin.write("one\n");
  expect(await running.ended).toEqual({ status: 0, stdout: "one\n", stderr: "" });
});

test("a display of Markdown prints its text", async ({ dir }) => {
  writeFile(dir, "a.py", "from IPython.display import Markdown\ndisplay(Markdown('# Hi'))");
  expect((await command(dir, ["run", "a.py"])).stdout).toBe("# Hi\n");
});

test("an unknown encoding is named", async ({ dir }) => {
  writeFile(dir, "a.py", "# coding: klingon\nprint(1)");
  const { status, stderr } = await command(dir, ["run", "a.py"]);
  expect([status, stderr]).toEqual([1, expect.stringContaining("Cannot run `a.py`: unknown encoding: klingon")]);
});

test("a notebook that was exported as a script runs its magics", async ({ dir }) => {
  writeFile(dir, "a.py", "# coding: utf-8\n# In[1]:\nget_ipython().system('echo shell')");
  expect(await command(dir, ["run", "a.py"])).toEqual({ status: 0, stdout: "shell\n", stderr: "" });
});
