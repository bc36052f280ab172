// `shell/` needs a POSIX shell for most of its commands. These are its subjects with `cmd`.
import { join } from "node:path";
import type { IpythonKernelProvisioner } from "ipython-provisioner";
import { describe, expect } from "vitest";
import {
  test as base,
  evaluate,
  failure,
  fetchValue,
  hasFile,
  IS_WINDOWS,
  isAlive,
  py,
  run,
  startCell,
  waitUntil,
  waitUntilGone,
  writeFile,
} from "../support/index.js";

const test = base.extend<{ python: IpythonKernelProvisioner }>({
  python: ({ provision }, use) => use(provision({ shellPath: "cmd" })),
});

/** Prints its pid, and sleeps. */
const SLEEPER = "import os, time\nprint(os.getpid(), 'ready', flush=True)\ntime.sleep(600)";

describe.runIf(IS_WINDOWS)("with cmd as the shell", () => {
  test("bash() gives the exit code and the merged output, with plain line ends", async ({ python }) => {
    await run(python, 'done = await bash("echo a& 1>&2 echo b& echo c& exit 3")');
    expect(await fetchValue(python, "done.exit_code, done.output")).toEqual([3, "a\nb\nc\n"]);
  });

  test("a command streams while it runs", async ({ python, dir }) => {
    writeFile(dir, "wait.py", 'import os\nprint("early", flush=True)\nwhile not os.path.exists("go"): pass');
    const cell = await run(python, "!python wait.py& echo done", { onStream: () => writeFile(dir, "go") });
    expect(cell.stdout).toBe("early\ndone\n");
  });

  test("an assigned command gives its lines, and takes variables", async ({ python }) => {
    await run(python, "name = 'py'\ngot = !echo {name}& echo $name& exit 2");
    expect(await fetchValue(python, "got, got.returncode")).toEqual([["py", "py"], 2]);
  });

  test("a command of several lines runs them all", async ({ python }) => {
    expect(await evaluate(python, py`await bash("set WORD=hi\necho %WORD%\necho there")`)).toBe("hi\nthere");
  });

  test("commandPrefix runs first", async ({ provision }) => {
    const python = provision({ shellPath: "cmd", commandPrefix: "set MARK=prefix" });
    expect((await run(python, "!echo %MARK%")).stdout).toBe("prefix\n");
  });

  test("a command gets the kernel's present folder and environment, accents and all", async ({ python, dir }) => {
    await run(python, "import os\nos.mkdir('naïve folder')\nos.chdir('naïve folder')\nos.environ['KEY'] = 'é'");
    expect((await run(python, "!cd& echo %KEY%")).stdout).toBe(`${join(dir, "naïve folder")}\né\n`);
  });

  test("python is the kernel's own, its quotes arrive, and it has no stdin", async ({ python }) => {
    const code = py`
      import sys
      got = !python -c "import sys; print(sys.prefix, repr(sys.stdin.read()), 'é€')"
      got == [f"{sys.prefix} '' é€"] or got`;
    expect(await evaluate(python, code)).toBe("True");
  });

  test("an abort ends the command and its children, and keeps the variables", async ({ python, dir }) => {
    writeFile(dir, "sleeper.py", SLEEPER);
    const cell = await startCell(python, "keep = 7\n!python sleeper.py& echo after> after");
    cell.abort();
    const { status, stdout, stillRunning } = await cell.done;
    expect([status, stillRunning]).toEqual(["aborted", undefined]);
    await waitUntilGone(Number.parseInt(stdout, 10));
    expect([await evaluate(python, "keep"), hasFile(dir, "after")]).toEqual(["7", false]);
  });

  test("a background job outlasts a later abort, and kill() ends all of it", async ({ python, dir }) => {
    writeFile(dir, "sleeper.py", SLEEPER);
    await run(python, "job = bash('python sleeper.py')\nwhile 'ready' not in job.output(): await asyncio.sleep(0.02)");
    const pid = Number.parseInt(await fetchValue(python, "job.output()"), 10);
    await run(python, "import time; time.sleep(0.05)");
    expect((await python.execute("time.sleep(600)", { timeoutMs: 100 })).timedOut).toBe(true);
    expect(isAlive(pid)).toBe(true);
    expect(await evaluate(python, "job.kill()\n(await job).exit_code")).toBe("-15");
    await waitUntilGone(pid);
    await waitUntil(async () => (await evaluate(python, "job.running")) === "False");
  });

  test("long output keeps its head and its tail", async ({ python }) => {
    await run(python, `done = await bash('python -c "print(*range(900000))"')`);
    const parts = "done.output[:6], done.output[-7:], 'bytes truncated' in done.output";
    expect(await fetchValue(python, parts)).toEqual(["0 1 2 ", "899999\n", true]);
  });

  test("%ls lists the folder, and %%bash says what it lacks", async ({ python, dir }) => {
    writeFile(dir, "café.txt");
    expect((await run(python, "%ls")).stdout).toBe("café.txt\n");
    expect(await failure(python, "%%bash\necho hi")).toContain("cmd");
  });
});
