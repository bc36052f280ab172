import { KernelBusyAfterInterruptError, type KernelClient } from "ipython-provisioner";
import { describe, expect } from "vitest";
import {
  abortCell,
  evaluate,
  hasFile,
  isAlive,
  lines,
  rejection,
  run,
  SLEEPS,
  STUCK_IN_C,
  SWALLOWS_INTERRUPTS,
  sleep,
  startCell,
  test,
  waitForFile,
  waitUntil,
  writeFile,
} from "../support/index.js";

const stopsAtInterrupt = (count: number) =>
  lines(
    "import time",
    `for attempt in range(${count}):`,
    "    try:",
    '        print("ready")',
    "        time.sleep(600)",
    "    except KeyboardInterrupt: pass",
  );

const stderrLines = (text: string) => text.trimEnd().split("\n");

describe.concurrent("stopping a cell that resists", () => {
  test("the next request interrupts for 5 s and then rejects, and may be retried", async ({ dir, python }) => {
    await abortCell(python, SWALLOWS_INTERRUPTS);
    const asked = performance.now();
    const error = await rejection(python.execute('open("ran", "w")'));
    expect(performance.now() - asked).toBeGreaterThan(4900);
    expect(error).toBeInstanceOf(KernelBusyAfterInterruptError);
    expect(error.name).toBe("KernelBusyAfterInterruptError");
    expect(error.message).toMatch(/^The Python kernel is still running the previously interrupted cell/);

    writeFile(dir, "release");
    expect(Number(await evaluate(python, "interrupts"))).toBeGreaterThan(5);
    expect(hasFile(dir, "ran")).toBe(false);
  });

  const CLEANS_UP = lines(
    "import time",
    "try:",
    '    print("ready")',
    "    time.sleep(600)",
    "finally:",
    `    ${waitForFile("go")}`,
    "    cleaned_up = True",
  );

  test.for<[string, (kernel: KernelClient) => Promise<unknown>]>([
    ["variables", (kernel) => kernel.variables()],
    ["listNamespaceNames", (kernel) => kernel.listNamespaceNames()],
    ["snapshotState", (kernel) => kernel.snapshotState()],
    ["checkpoints", (kernel) => kernel.checkpoints()],
  ])("%s() waits for its clean-up without interrupting it", async ([, read], { dir, provision }) => {
    const kernel = await provision({ history: true }).ensure();
    expect((await abortCell(kernel, CLEANS_UP)).stillRunning).toBe(true);
    const reading = read(kernel);
    await sleep(700);
    writeFile(dir, "go");
    await reading;
    expect(await evaluate(kernel, "cleaned_up")).toBe("True");
  });

  test("a cell that is queued behind a read still interrupts it", async ({ python }) => {
    const kernel = await python.ensure();
    await abortCell(kernel, CLEANS_UP);
    const [names, cell] = await Promise.all([kernel.listNamespaceNames(), kernel.execute("1")]);
    expect([names?.includes("cleaned_up"), cell.result]).toEqual([false, "1"]);
  });

  test("a request that was already queued is rejected too", async ({ python }) => {
    const stuck = await startCell(python, SWALLOWS_INTERRUPTS);
    const queued = rejection(python.execute("1"));
    stuck.abort();
    expect(await queued).toBeInstanceOf(KernelBusyAfterInterruptError);
    await python.kill();
  });

  test("a timeout kills it 5 s after the first interrupt", async ({ python }) => {
    await python.ensure();
    const asked = performance.now();
    const cell = await python.execute(SWALLOWS_INTERRUPTS, { timeoutMs: 1500 });
    expect(performance.now() - asked).toBeGreaterThan(6400);
    expect(cell).toMatchObject({ status: "aborted", timedOut: true, kernelExit: { signal: "SIGKILL" } });
  });

  test("an abort resolves with stillRunning and kills nothing", async ({ python }) => {
    const { pid } = await python.ensure();
    const cell = await abortCell(python, SWALLOWS_INTERRUPTS);
    expect(cell).toMatchObject({ status: "aborted", stillRunning: true, stdout: "ready\n" });
    expect([cell.kernelExit, isAlive(pid)]).toEqual([undefined, true]);
    await python.kill();
  });

  test("the next request runs once a repeated interrupt lands", async ({ python }) => {
    expect((await abortCell(python, stopsAtInterrupt(5))).stillRunning).toBe(true);
    const cell = await run(python, "attempt");
    expect([cell.result, cell.stdout, cell.restart]).toEqual(["4", "", undefined]);
  });

  test("a request that waits behind it can be aborted", async ({ python }) => {
    await abortCell(python, SWALLOWS_INTERRUPTS);
    expect((await python.execute("1", { signal: AbortSignal.timeout(50) })).status).toBe("aborted");
    await python.kill();
  });

  test("kill frees a request that waits behind it", async ({ python }) => {
    await abortCell(python, SWALLOWS_INTERRUPTS);
    const waiting = python.execute("1 + 1");
    await python.kill();
    expect(await waiting).toMatchObject({ result: "2", restart: { reason: "killed" } });
  });

  test("what it prints after its promise has settled is background output", async ({ dir, python }) => {
    const code = lines("import signal", "signal.signal(2, signal.SIG_IGN)", 'print("ready")', waitForFile("go"));
    await abortCell(python, lines(code, 'print("late")'));
    writeFile(dir, "go");
    expect(await run(python, 'print("mine")')).toMatchObject({ stdout: "mine\n", backgroundOutput: "late\n" });
  });

  test.for<[string, string]>([
    ["swallows interrupts", SWALLOWS_INTERRUPTS],
    ["is stuck in C", STUCK_IN_C],
    ["ignores SIGINT", lines("import signal", "signal.signal(signal.SIGINT, signal.SIG_IGN)", SLEEPS)],
  ])("killAfterMs kills a cell that %s, and says what was lost", async ([, code], { python }) => {
    await run(python, "keep = 7");
    const cell = await abortCell(python, code, { killAfterMs: 300 });
    expect(cell).toMatchObject({ status: "aborted", stdout: "ready\n", kernelExit: { signal: "SIGKILL" } });
    expect(cell.stillRunning).toBeUndefined();
    expect(stderrLines(cell.stderr)).toEqual([expect.stringMatching(/killed/i)]);

    const next = await run(python, "1 + 1");
    expect(next).toMatchObject({ result: "2", restart: { reason: "killed", restored: [] } });
    expect(next.restart?.lost.map(({ name }) => name)).toContain("keep");
    expect(stderrLines(next.stderr)).toEqual([expect.stringMatching(/restart/i)]);
  });

  test("with killAfterMs the promise waits while interrupts repeat", async ({ python }) => {
    const cell = await abortCell(python, stopsAtInterrupt(4), { killAfterMs: 20_000 });
    expect([cell.status, cell.stillRunning, cell.kernelExit]).toEqual(["aborted", undefined, undefined]);
    expect(await evaluate(python, "attempt")).toBe("3");
  });

  test("killAfterMs is forgotten once the cell has stopped", async ({ python }) => {
    await abortCell(python, SLEEPS, { killAfterMs: 1000 });
    expect((await run(python, "time.sleep(1.2)")).restart).toBeUndefined();
  });

  test("killAfterMs does nothing without an abort", async ({ python }) => {
    expect((await python.execute("import time\ntime.sleep(0.3)", { killAfterMs: 10 })).status).toBe("ok");
  });

  test("the provisioner's killAfterMs is every cell's default", async ({ provision }) => {
    expect((await abortCell(provision({ killAfterMs: 100 }), SWALLOWS_INTERRUPTS)).kernelExit).toBeDefined();
  });

  test("a cell behind a task that blocks the event loop can be aborted", async ({ dir, python }) => {
    const hog = 'async def hog():\n    open("hogging", "w").close()\n    time.sleep(600)';
    await run(python, lines("import asyncio, time", hog, "task = asyncio.create_task(hog())"));
    await waitUntil(() => hasFile(dir, "hogging"));
    await python.execute("1", { signal: AbortSignal.timeout(200) });
    expect(await evaluate(python, "hog.__name__")).toBe("'hog'");
  });
});
