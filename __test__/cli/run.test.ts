import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import {
  hasFile,
  IS_WINDOWS,
  lines,
  NO_SIGNALS,
  SLEEPS,
  STUCK_IN_C,
  signalProcess,
  skipIf,
  test,
  waitForFile,
  waitUntilGone,
  writeFile,
} from "../support/index.js";
import { command, notebook, RunningCommand } from "./support.js";

function runScript(dir: string, script: string, ...flags: string[]) {
  writeFile(dir, "a.py", script);
  return command(dir, ["run", ...flags, "a.py"]);
}

async function startScript(dir: string, script: string, ...flags: string[]): Promise<RunningCommand> {
  writeFile(dir, "a.py", script);
  const running = new RunningCommand(dir, ["run", ...flags, "a.py"]);
  await running.printed("ready\n");
  return running;
}

test("cells share variables, and their prints, displays and values come out in order", async ({ dir }) => {
  const script = lines(
    "import asyncio, sys",
    "n = 6",
    "n",
    "# %% Next",
    "print('out'); print('err', file=sys.stderr)",
    "display([n])",
    "await asyncio.sleep(0, n * 7)",
    "#%%",
    IS_WINDOWS ? "!echo shell" : "%%bash\necho shell",
  );
  expect(await runScript(dir, script)).toEqual({ status: 0, stdout: "6\nout\n[6]\n42\nshell\n", stderr: "err\n" });
});

test("output arrives while its cell is running", async ({ dir }) => {
  const running = await startScript(dir, lines("print('ready')", waitForFile("go"), "print('done')"));
  writeFile(dir, "go");
  expect(await running.ended).toEqual({ status: 0, stdout: "ready\ndone\n", stderr: "" });
});

test("output is never cut", async ({ dir }) => {
  const { stdout } = await runScript(dir, "for _ in range(600): print('é' * 9999)");
  expect(stdout === `${"é".repeat(9999)}\n`.repeat(600)).toBe(true);
});

test("a script has its arguments, its path and the modules beside it, wherever it runs", async ({ dir }) => {
  writeFile(dir, "src/near.py", "word = 'near'");
  writeFile(dir, "src/a.py", "import near, os, sys\nprint(near.word, sys.argv, __file__, os.getcwd(), __name__)");
  mkdirSync(join(dir, "data"));
  const { stdout } = await command(dir, ["run", "--cwd", "data", "src/a.py", "--help", "é"]);
  expect(stdout).toBe(`near ['src/a.py', '--help', 'é'] ${join(dir, "src/a.py")} ${join(dir, "data")} __main__\n`);
});

test("a spawned worker does not run the script again", async ({ dir }) => {
  const script = lines(
    "import multiprocessing",
    "def double(n): return 2 * n",
    "!echo once",
    "with multiprocessing.get_context('spawn').Pool(1) as pool: print(pool.map(double, [21]))",
  );
  expect(await runScript(dir, script)).toMatchObject({ status: 0, stdout: "once\n[42]\n" });
});

test("an error gives the script's own lines, and later cells do not run", async ({ dir }) => {
  const script = lines(
    "# %%",
    "def check():",
    "    raise ValueError('bad')",
    "# %% [markdown]",
    "# Notes",
    "# %%",
    "x = 1",
    "check()",
    "# %%",
    "print('later')",
  );
  const { status, stdout, stderr } = await runScript(dir, script);
  expect([status, stdout]).toEqual([1, ""]);
  expect(stderr.replace(/^ *[~^]+\n/gm, "")).toMatchInlineSnapshot(`
    "Traceback (most recent call last):
      File "a.py", line 8, in <module>
        check()
      File "a.py", line 3, in check
        raise ValueError('bad')
    ValueError: bad

    a.py, cell 3, line 8: failed with ValueError
    "
  `);
});

test("a syntax error gives its line in the file", async ({ dir }) => {
  const { status, stderr } = await runScript(dir, "x = 1\n# %%\ny = 2\nz = = 3");
  expect([status, stderr.split("\n").at(-2)]).toEqual([1, "a.py, cell 2, line 4: failed with SyntaxError"]);
});

test("an error in a notebook gives cells as the editor counts them", async ({ dir }) => {
  writeFile(dir, "a.ipynb", notebook({ cell_type: "markdown", source: "# Hi" }, "f = lambda: 1 / 0", "", "x = 1\nf()"));
  const { status, stderr } = await command(dir, ["run", "a.ipynb"]);
  expect(status).toBe(1);
  expect(stderr.match(/.*a\.ipynb.*/g)).toEqual([
    '  File "a.ipynb", cell 4, line 2, in <module>',
    '  File "a.ipynb", cell 2, line 1, in <lambda>',
    "a.ipynb, cell 4, line 2: failed with ZeroDivisionError",
  ]);
});

test.for([
  ["sys.exit()", 0, ""],
  ["sys.exit(3)", 3, ""],
  ["sys.exit(-1)", 255, ""],
  ["sys.exit(False)", 0, ""],
  ["sys.exit('0')", 1, "0\n"],
  ["sys.exit(2**70)", 255, ""],
  ["sys.exit(signal.SIGTERM)", 15, ""],
  ["raise type('Quit', (SystemExit,), {})(4)", 4, ""],
  ["sys.exit('no data')", 1, "no data\n"],
  ["os._exit(4)", 4, "a.py, cell 1: Python exited with status 4\n"],
  ["signal.raise_signal(9)", 137, expect.stringContaining("a.py, cell 1: Python was ended by SIGKILL\n")],
] as const)("%s ends the run as it would a script", async ([exit, status, stderr], { dir }) => {
  if (exit.includes("raise_signal")) skipIf(...NO_SIGNALS);
  const ended = await runScript(dir, lines("import os, signal, sys", exit, "# %%", "print('later')"));
  expect(ended).toEqual({ status, stdout: "", stderr });
});

test("Ctrl-C interrupts the cell, which can clean up", async ({ dir }) => {
  const script = lines(
    "import time",
    "try: print('ready'); [time.sleep(0.01) for _ in range(60_000)]",
    "finally: print('tidy')",
    "# %%",
    "1",
  );
  const running = await startScript(dir, script);
  signalProcess(running.child.pid, "SIGINT");
  const stderr = expect.stringMatching(/a\.py, cell 1, line 2: interrupted\n$/);
  expect(await running.ended).toEqual({ status: 130, stdout: "ready\ntidy\n", stderr });
});

test.for([
  ["SIGINT", 130],
  ["SIGTERM", "SIGTERM"],
] as const)("%s ends a cell that cannot be interrupted, and its kernel", async ([signal, status], { dir }) => {
  const running = await startScript(
    dir,
    lines("import os; print(os.getpid())", "# %%", STUCK_IN_C),
    "--kill-after=0.1",
  );
  signalProcess(running.child.pid, signal);
  expect((await running.ended).status).toBe(status);
  await waitUntilGone(Number.parseInt(running.stdout, 10));
});

test("--timeout stops a cell", async ({ dir }) => {
  const { status, stderr } = await runScript(dir, SLEEPS, "--timeout", "0.1");
  expect([status, stderr]).toEqual([124, expect.stringMatching(/a\.py, cell 1.*: timed out\n$/)]);
});

test("a reader that goes away ends the run quietly", async ({ dir }) => {
  const running = await startScript(dir, lines("while True: print('ready')", "# %%", "open('later', 'w')"));
  running.child.stdout.destroy();
  expect(await running.ended).toMatchObject({ status: 141, stderr: "" });
  expect(hasFile(dir, "later")).toBe(false);
});

test("--snapshot-dir carries variables to the next run, and names those that it could not", async ({ dir }) => {
  await runScript(dir, "total = 41\nnumbers = (n for n in [1])", "--snapshot-dir", "state");
  const ended = await runScript(dir, "print(total + 1)", "--snapshot-dir", "state");
  expect(ended).toEqual({ status: 0, stdout: "42\n", stderr: expect.stringMatching(/^warning: `numbers` was not/) });
});

test("a Python that is missing is explained in terms of flags", async ({ dir }) => {
  const { status, stderr } = await runScript(dir, "1", "--python", "./nowhere");
  expect([status, stderr.replace(join(dir, "nowhere"), "/nowhere")]).toEqual([
    1,
    "Python not found at `/nowhere`: there is no such file\n\nhint: install Python 3.10 or newer, or set `--python` to one\n",
  ]);
});
