import { readdirSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect } from "vitest";
import {
  C_LIBRARY,
  evaluate,
  hostPid,
  IS_WINDOWS,
  isAlive,
  lines,
  NO_CHANNEL_DESCRIPTORS,
  NO_FORK,
  NO_SIGNALS,
  NO_SUPERVISOR_PROCESS,
  readLines,
  run,
  SEGFAULT,
  SEGFAULT_NAME,
  type Skip,
  SLEEP_COMMAND,
  SLEEPS,
  signalProcess,
  skipIf,
  startCell,
  startDescendants,
  test,
  tracebackOf,
  waitUntil,
  waitUntilGone,
} from "../support/index.js";

const EXITS = "import os\nos._exit(3)";
const IMPORTS = "import ctypes, os, signal, subprocess, threading, time";
const NO_CORE_FILE = IS_WINDOWS ? "" : "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))";
const DIED = { status: "error", error: { ename: "KernelDied" } };

describe("the cell that dies", () => {
  test("runs once, even where no file can be written", async ({ dir, python }) => {
    await run(python, `import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))`);
    expect(await python.execute(`import os\nos.mkdir(f"ran-{os.urandom(4).hex()}")\nos._exit(3)`)).toMatchObject(DIED);
    expect(readdirSync(dir).filter((name) => name.startsWith("ran-"))).toHaveLength(1);
  });

  test.for<[string, string, number | string, Skip?]>([
    ["os._exit", "os._exit(3)", 3],
    ["a clean os._exit", "os._exit(0)", 0],
    ["exit in C", `ctypes.CDLL(${C_LIBRARY}).exit(4)`, 4],
    ["an exit on another thread", "threading.Thread(target=os._exit, args=(5,)).start()\ntime.sleep(600)", 5],
    ["exec of another program", 'os.execlp("sh", "sh", "-c", "exit 6")', 6, NO_FORK],
    ["a segmentation fault", SEGFAULT, SEGFAULT_NAME],
    ["abort", "os.abort()", "SIGABRT", NO_SIGNALS],
    ["SIGTERM", "signal.raise_signal(signal.SIGTERM)", "SIGTERM", NO_SIGNALS],
    [
      "SIGKILL while a child holds the pipes",
      `subprocess.Popen(${SLEEP_COMMAND})\nsignal.raise_signal(9)`,
      "SIGKILL",
      NO_SIGNALS,
    ],
    ["an exit while a child holds the pipes", `subprocess.Popen(${SLEEP_COMMAND})\nos._exit(8)`, 8],
    ["an exit while a fork holds the channel", "if not os.fork(): time.sleep(120)\nos._exit(7)", 7, NO_FORK],
  ])("by %s resolves with its output and the cause", async ([, code, cause, skip], { python }) => {
    if (skip) skipIf(...skip);
    const cell = await python.execute(lines(IMPORTS, NO_CORE_FILE, 'print("last words", end="")', code));
    const kernelExit = typeof cause === "number" ? { code: cause, signal: null } : { code: null, signal: cause };
    expect(cell).toMatchObject({ ...DIED, stdout: "last words" });
    expect({ code: cell.kernelExit?.code ?? null, signal: cell.kernelExit?.signal ?? null }).toEqual(kernelExit);
    expect(tracebackOf(cell)).toContain(typeof cause === "number" ? `code ${cause}` : cause);
    expect(await evaluate(python, "1 + 1")).toBe("2");
  });

  test("in native code has the Python stack in its traceback", async ({ python }) => {
    await run(python, lines(IMPORTS, "def read_null():", `    ${SEGFAULT}`));
    expect(tracebackOf(await python.execute("read_null()"))).toContain("in read_null");
  });

  test("says what became of the variables", async ({ python }) => {
    await run(python, "keep = 7");
    expect(tracebackOf(await python.execute(EXITS))).toMatch(/variables.*(lost|gone)|lost.*variables/i);
  });

  test("from outside resolves too", async ({ python }) => {
    const kernel = await python.ensure();
    const cell = await startCell(kernel, SLEEPS);
    signalProcess(kernel.pid, "SIGKILL");
    expect(await cell.done).toMatchObject({ ...DIED, kernelExit: IS_WINDOWS ? { code: 1 } : { signal: "SIGKILL" } });
  });

  test("is never rerun", async ({ dir, python }) => {
    await python.execute(`with open("runs", "a") as log: log.write("run\\n")\n${EXITS}`);
    await run(python, "1");
    expect(readLines(join(dir, "runs"))).toEqual(["run"]);
  });

  test("takes the kernel's descendants with it", async ({ dir, python }) => {
    const pids = await startDescendants(python, dir);
    await python.execute(EXITS);
    await waitUntilGone(...pids);
  });
});

describe("the replacement", () => {
  test("reports the crash and the lost names on its first result only", async ({ python }) => {
    await run(python, "first, second, dropped = 1, 2, 3");
    await run(python, "del dropped");
    await python.execute("__import__('os')._exit(3)");
    const cell = await run(python, "1 + 1");
    const lost = ["first", "second"].map((name) => ({ name, reason: expect.any(String) }));
    expect(cell.restart).toEqual({
      reason: "crash",
      restored: [],
      lost,
      exact: false,
      inexactReason: "that state was not kept",
    });
    expect(cell.stderr).toMatch(/^.*restart.*\n?$/i);
    const after = await run(python, "1 + 1");
    expect([after.restart, after.stderr]).toEqual([undefined, ""]);
  });

  test("goes on counting cells", async ({ python }) => {
    const cells = await Promise.all(["1", EXITS, EXITS, "1"].map((code) => python.execute(code)));
    expect(cells.map(({ status, executionCount }) => `${executionCount} ${status}`)).toEqual([
      "1 ok",
      "2 error",
      "3 error",
      "4 ok",
    ]);
  });

  test("is started by ensure after a death between cells", async ({ python }) => {
    const { pid } = await python.ensure();
    signalProcess(pid, "SIGKILL");
    await waitUntil(() => !python.hasRunningKernel);
    const kernel = await python.ensure();
    expect(isAlive(kernel.pid)).toBe(true);
    await kernel.listNamespaceNames();
    expect((await run(kernel, "1")).restart?.reason).toBe("crash");
  });
});

describe("the control channel", () => {
  beforeEach(() => skipIf(...NO_CHANNEL_DESCRIPTORS));

  const onTheChannel = (statement: string) =>
    lines(
      "import os, stat, time",
      'for fd in map(int, os.listdir("/dev/fd")):',
      "    try: is_channel = stat.S_ISSOCK(os.fstat(fd).st_mode) and not os.get_inheritable(fd)",
      "    except OSError: continue",
      `    if is_channel: ${statement}`,
    );

  test.for<[string, string]>([
    ["a corrupt frame", `${onTheChannel("os.write(fd, bytes(64))")}\ntime.sleep(600)`],
    ["closing every descriptor", "import os\nos.closerange(3, 4096)"],
    ["becoming a program that never answers", 'import os\nos.execlp("sleep", "sleep", "120")'],
  ])("%s counts as a death", async ([, code], { python }) => {
    const { pid } = await python.ensure();
    expect(await python.execute(code)).toMatchObject(DIED);
    await waitUntilGone(pid);
    expect(await python.execute("1 + 1")).toMatchObject({ result: "2", restart: { reason: "crash" } });
  });

  test("a frame over 64 MiB is refused with the limit", async ({ python }) => {
    const magicAndHugeLengths = 'b"\\xf0ipp" + b"\\x7f" * 8';
    const cell = await python.execute(`${onTheChannel(`os.write(fd, ${magicAndHugeLengths})`)}\ntime.sleep(600)`);
    expect(cell).toMatchObject(DIED);
    expect(tracebackOf(cell)).toContain("64 MiB");
  });
});

test("the death of the supervisor ends the kernel and its children", async ({ dir, python }) => {
  skipIf(...NO_SUPERVISOR_PROCESS);
  const kernel = await python.ensure();
  const supervisor = hostPid(dir, Number(await evaluate(kernel, "import os\nos.getppid()")));
  const child = hostPid(
    dir,
    Number(await evaluate(kernel, `import subprocess\nsubprocess.Popen(${SLEEP_COMMAND}).pid`)),
  );
  const { pid } = kernel;
  const cell = await startCell(kernel, SLEEPS);
  signalProcess(supervisor, "SIGKILL");
  expect(await cell.done).toMatchObject(DIED);
  await waitUntilGone(pid, child);
  expect(await evaluate(kernel, "1 + 1")).toBe("2");
});
