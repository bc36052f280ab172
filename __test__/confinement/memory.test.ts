import { formatForModel } from "ipython-provisioner";
import { describe, expect } from "vitest";
import { command } from "../cli/support.js";
import {
  evaluate,
  failure,
  hasFile,
  IS_WINDOWS,
  NO_FORK,
  NO_FROZEN_COPIES,
  NO_SIGNALS,
  type ProvisionerOptions,
  py,
  run,
  signalProcess,
  skipIf,
  test,
  waitForFile,
  waitUntil,
  writeFile,
} from "../support/index.js";
import { hasBubblewrap } from "./bubblewrap.js";

const limits = { memoryBytes: 100 << 20 };
const STOPPED = "MemoryError: The cell was stopped: the kernel passed its memory limit of 100 MiB";
const KILLED = "MemoryError: The Python kernel was killed, because it stayed past its memory limit of 100 MiB";

const mebibytes = (count: number) => `b"x" * (${count} << 20)`;
/** Waits after 200 MiB, so that a slow machine is not taken for a cell that would not stop. */
const grows = (list: string) => `for _ in range(200): ${list}.append(${mebibytes(1)})\n__import__("time").sleep(600)`;
/** An expression that starts a process which takes 150 MiB and keeps it. */
function hungry(before = "") {
  const program = `import os, signal, time\n${before}\nheld = ${mebibytes(150)}\ntime.sleep(600)`;
  return `__import__("subprocess").Popen([__import__("sys").executable, "-c", ${JSON.stringify(program)}])`;
}

const places: [string, ProvisionerOptions, boolean][] = [
  ["here", {}, true],
  ["while state is kept", { history: true }, true],
  ["in a sandbox", { sandbox: true }, hasBubblewrap],
  ["through a launcher", { launcher: ["env"] }, !IS_WINDOWS],
];

describe.runIf(process.platform === "linux" || IS_WINDOWS)("a memory limit", () => {
  for (const [place, options, isPossible] of places) {
    test.runIf(isPossible).for([
      ["slow growth", `rows = []\n${grows("rows")}`],
      ["one allocation", `block = ${mebibytes(150)}`],
      ["a subprocess", `${hungry()}.wait()`],
    ] as const)(`stops %s ${place}, and the kernel goes on`, async ([, code], { provision }) => {
      const python = provision({ ...options, limits });
      await run(python, "kept = [7]");
      expect(await failure(python, code)).toBe(STOPPED);
      expect(await python.execute("kept")).toMatchObject({ status: "ok", result: "[7]" });
    });

    test.runIf(isPossible)(`kills a kernel far past it ${place}, which then resumes`, async ({ provision }) => {
      const python = provision({ ...options, limits, history: true });
      await run(python, "kept = [7]");
      expect(await failure(python, `block = ${mebibytes(2000)}`)).toBe(KILLED);
      expect(await python.execute("kept")).toMatchObject({ result: "[7]", restart: { reason: "crash" } });
    });
  }

  test("tells a model where the cell was, and what was deleted", async ({ provision }) => {
    const cell = await provision({ limits }).execute(`rows = []; count = 1\n${grows("rows")}`);
    const { text } = formatForModel(cell);
    expect(text).toMatch(new RegExp(`${STOPPED}\n  cell 1, line [23]: `));
    expect(text).toContain("To free memory, what the cell had set was deleted: rows.");
  });

  test("does not report a variable that it deleted as created", async ({ provision }) => {
    const python = provision({ limits });
    await run(python, "old = [1]");
    const cell = await python.execute(`old = [2]; rows = []; count = 1\n${grows("rows")}`, { reportChanges: true });
    expect(cell.changes).toEqual({ added: ["count"], changed: [], removed: ["old"], unknown: [] });
  });

  test("deletes nothing if the memory was a function's", async ({ provision }) => {
    const python = provision({ limits });
    const code = `small = [1]\ndef grow():\n    rows = []\n    ${grows("rows").replace("\n", "\n    ")}\ngrow()`;
    expect(await failure(python, code)).toBe(STOPPED);
    expect(await evaluate(python, "small")).toBe("[1]");
  });

  test("frees a value that was only the cell's result", async ({ provision }) => {
    const python = provision({ limits });
    await run(python, `class Big:\n    def __init__(self): self.held = ${mebibytes(150)}`);
    expect(await failure(python, "Big()")).toBe(STOPPED);
  });

  test("kills a kernel whose earlier variable grew, and says what comes back", async ({ provision }) => {
    const python = provision({ limits, history: true });
    await run(python, "kept = [7]");
    const { text } = formatForModel(await python.execute(grows("kept")));
    expect(text).toContain(`${KILLED}\nIts variables come back as they were after cell 1.`);
    expect(await evaluate(python, "kept")).toBe("[7]");
  });

  test("kills a subprocess that ignores the interrupt, and not the kernel", async ({ provision }) => {
    skipIf(...NO_SIGNALS);
    const python = provision({ limits });
    await run(python, "kept = [7]");
    const code = `child = ${hungry("signal.signal(signal.SIGINT, signal.SIG_IGN)")}\nchild.wait()`;
    expect(await failure(python, code)).toBe(STOPPED);
    expect(await evaluate(python, "kept, child.wait()")).toBe("([7], -9)");
  });

  test("kills a process in the background, and the next result says so", async ({ provision, dir }) => {
    const python = provision({ limits });
    const code = py`
      import threading
      child = ${hungry(waitForFile("go"))}
      threading.Thread(target=lambda: (child.wait(), open("ended", "w"))).start()`;
    await run(python, code);
    writeFile(dir, "go");
    await waitUntil(() => hasFile(dir, "ended"));
    const cell = await run(python, '__import__("ctypes").c_int32(child.returncode).value');
    expect([cell.result, cell.backgroundOutput]).toEqual(["-9", expect.stringMatching(/was killed.* 100 MiB/)]);
  });

  test("says so although the host hears of the kill and of the cell's end at once", async ({ startHost, dir }) => {
    skipIf(...NO_SIGNALS);
    const code = py`
      import threading
      open("begun", "w")
      ${waitForFile("go")}
      ${hungry()}.wait()
      threading.Timer(0.2, open, ["ended", "w"]).start()`;
    const stalled = startHost(`
      const python = provision({ limits: ${JSON.stringify(limits)} });
      report((await python.execute(${JSON.stringify(code)})).backgroundOutput ?? "");`);
    await waitUntil(() => hasFile(dir, "begun"));
    signalProcess(stalled.pid, "SIGSTOP");
    writeFile(dir, "go");
    await waitUntil(() => hasFile(dir, "ended"));
    signalProcess(stalled.pid, "SIGCONT");
    expect(await stalled.next()).toMatch(/was killed.* 100 MiB/);
  });

  test("does not count frozen copies", async ({ provision }) => {
    skipIf(...NO_FROZEN_COPIES);
    const python = provision({ limits, history: true, snapshotDir: "store" });
    await run(python, `block = bytearray(${60 << 20})`);
    for (const fill of [1, 2, 3]) await run(python, `block[::4096] = bytes([${fill}]) * len(block[::4096])`);
    expect((await python.manager?.snapshotState())?.saved).toEqual(["block"]);
    expect((await run(python, "len(block)")).restart).toBeUndefined();
  });

  test.for([
    ["forked workers", 'with multiprocessing.get_context("fork").Pool(4) as pool: pool.map(time.sleep, [0.1] * 4)'],
    ["commands that are being started", 'for _ in range(60): subprocess.run(["true"])'],
  ] as const)("counts once the pages that %s share", async ([, code], { provision }) => {
    skipIf(...NO_FORK);
    const python = provision({ limits });
    await run(python, `import multiprocessing, subprocess, time\nblock = ${mebibytes(55)}`);
    for (let round = 0; round < 5; round++) await run(python, code);
  });

  test("does not count what is reserved and never touched", async ({ provision }) => {
    await run(provision({ limits }), 'room = __import__("mmap").mmap(-1, 1 << 30); zeros = bytes(1 << 30)');
  });

  test.for([130, 400])("resumes a snapshot without its variable of %d MiB", async (size, { provision }) => {
    const first = provision({ snapshotDir: "store", snapshot: { maxVariableBytes: 1 << 30, maxBytes: 1 << 30 } });
    await run(first, `kept = [7]; block = ${mebibytes(size)}`);
    await first.dispose();
    const second = provision({ snapshotDir: "store", limits });
    expect(await evaluate(second, 'kept, "block" in globals()')).toBe("([7], False)");
    expect(second.lastRestore?.failed).toEqual([{ name: "block", reason: expect.stringContaining("memory") }]);
  });

  test("is set by `--memory-limit`", async ({ dir }) => {
    writeFile(dir, "script.py", `block = ${mebibytes(150)}`);
    const ended = await command(dir, ["run", "--memory-limit", "100M", "script.py"]);
    expect(ended).toMatchObject({ status: 1, stderr: expect.stringContaining(STOPPED) });
  });
});
