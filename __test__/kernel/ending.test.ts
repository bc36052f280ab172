import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { KernelClient } from "ipython-provisioner";
import { describe, expect } from "vitest";
import {
  deferred,
  evaluate,
  hasFile,
  hostPid,
  isAlive,
  isAliveIn,
  lines,
  NO_SIGNALS,
  rejection,
  run,
  SLEEPS,
  STUCK_IN_C,
  SWALLOWS_INTERRUPTS,
  signalProcess,
  startCell,
  startDescendants,
  test,
  waitUntilGone,
  watchedInterpreter,
} from "../support/index.js";

const SHUT_DOWN = "Kernel has been shut down";

describe.for(["kill", "dispose"] as const)("%s", (end) => {
  test("clears manager before it returns", async ({ python }) => {
    await python.ensure();
    const ended = python[end]();
    expect([python.manager, python.hasRunningKernel]).toEqual([undefined, false]);
    await ended;
  });

  test("ends the kernel and all its descendants", async ({ dir, python }) => {
    const pids = [(await python.ensure()).pid, ...(await startDescendants(python, dir))];
    expect(pids.filter(isAlive)).toEqual(pids);
    await python[end]();
    expect(pids.filter(isAlive)).toEqual([]);
  });

  test("spawns nothing when there is no kernel", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir);
    await provision({ python: interpreter.path })[end]();
    expect(interpreter.runs()).toEqual([]);
  });

  test("leaves another provisioner's kernel alone", async ({ python, provision }) => {
    const other = provision();
    await Promise.all([run(other, "keep = 7"), python.ensure()]);
    await python[end]();
    expect(await evaluate(other, "keep")).toBe("7");
  });
});

describe("kill", () => {
  test("a later cell gets a new kernel and learns why", async ({ python }) => {
    await run(python, "keep = 7");
    const killed = python.kill();
    const cell = await run(python, '"keep" in globals()');
    expect(cell).toMatchObject({ result: "False", stderr: "", restart: { reason: "killed" } });
    await killed;
  });

  test("a running cell resolves as a death, with its output", async ({ python }) => {
    const cell = await startCell(python, STUCK_IN_C);
    await python.kill();
    expect(await cell.done).toMatchObject({
      status: "error",
      stdout: "ready\n",
      error: { ename: "KernelDied" },
      kernelExit: { signal: "SIGKILL" },
    });
  });

  test("a queued cell runs on the replacement", async ({ python }) => {
    await startCell(python, SLEEPS);
    const queued = python.execute("1 + 1");
    await python.kill();
    expect(await queued).toMatchObject({ result: "2", restart: { reason: "killed" } });
  });

  test("a start that hangs is ended, and the next one works", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir, { held: true });
    const python = provision({ python: interpreter.path });
    python.prewarm();
    await interpreter.spawned();
    const hung = hostPid(dir, interpreter.runs()[0]);
    await python.kill();
    await waitUntilGone(hung);
    interpreter.release();
    expect(await evaluate(python, "1 + 1")).toBe("2");
  });
});

describe("dispose", () => {
  test.for<[string, (kernel: KernelClient) => Promise<unknown>]>([
    ["execute", (kernel) => kernel.execute("1")],
    ["restart", (kernel) => kernel.restart()],
    ["listNamespaceNames", (kernel) => kernel.listNamespaceNames()],
  ])("a client's %s rejects afterwards", async ([, call], { python }) => {
    const kernel = await python.ensure();
    await python.dispose();
    await expect(call(kernel)).rejects.toThrow(SHUT_DOWN);
  });

  test("it is final", async ({ python }) => {
    await python.ensure();
    await python.dispose();
    await expect(python.ensure()).rejects.toThrow(SHUT_DOWN);
    await expect(python.execute("1")).rejects.toThrow(SHUT_DOWN);
    python.prewarm();
    await python.kill();
    expect(python.captureKernelState().snapshot.state).toBe("disposed");
  });

  test("a second call also waits for the end", async ({ python }) => {
    const { pid } = await python.ensure();
    void python.dispose();
    await python.dispose();
    expect(isAlive(pid)).toBe(false);
  });

  test("it is also Symbol.asyncDispose", async ({ python }) => {
    const { pid } = await python.ensure();
    await python[Symbol.asyncDispose]();
    expect(isAlive(pid)).toBe(false);
  });

  test("it cancels a start", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir, { held: true });
    const python = provision({ python: interpreter.path });
    const start = rejection(python.ensure());
    await interpreter.spawned();
    await python.dispose();
    expect((await start).message).toContain(SHUT_DOWN);
    expect(interpreter.runs().filter((pid) => isAliveIn(dir, pid))).toEqual([]);
  });

  test("it does not wait for a readyGate", async ({ provision }) => {
    const python = provision({ readyGate: deferred().promise });
    const start = rejection(python.ensure());
    await python.dispose();
    expect((await start).message).toContain(SHUT_DOWN);
  });

  test("it aborts the running cell and rejects the queued one", async ({ dir, python }) => {
    const running = await startCell(python, SLEEPS);
    const queued = rejection(python.execute('open("ran", "w")'));
    await python.dispose();
    expect(await running.done).toMatchObject({ status: "aborted", stdout: "ready\n" });
    expect((await queued).message).toContain(SHUT_DOWN);
    expect(hasFile(dir, "ran")).toBe(false);
  });

  test("atexit handlers run and open files are flushed, as at the end of a script", async ({ dir, python }) => {
    await run(python, 'import atexit\natexit.register(open, "exited", "w")\nlog = open("log", "w")\nlog.write("kept")');
    await python.dispose();
    expect(hasFile(dir, "exited")).toBe(true);
    expect(readFileSync(join(dir, "log"), "utf8")).toBe("kept");
  });
});

describe.concurrent("dispose is bounded", () => {
  test.for([
    ["a thread that never ends", "import threading\nthreading.Thread(target=threading.Event().wait).start()"],
    ["an atexit handler that hangs", "import atexit, time\natexit.register(time.sleep, 600)"],
    [
      "a finalizer that hangs",
      lines("import time", "class Slow:", "    def __del__(self): time.sleep(600)", "s = Slow()"),
    ],
  ])("with %s", async ([, code], { python }) => {
    const { pid } = await python.ensure();
    await run(python, `${code}`);
    await python.dispose();
    expect(isAlive(pid)).toBe(false);
  });

  test("with a cell that swallows interrupts", async ({ python }) => {
    const { pid } = await python.ensure();
    const cell = await startCell(python, SWALLOWS_INTERRUPTS);
    await python.dispose();
    expect((await cell.done).status).toBe("aborted");
    expect(isAlive(pid)).toBe(false);
  });

  test("with a kernel that is stopped", async ({ python, skip }) => {
    skip(...NO_SIGNALS);
    const { pid } = await python.ensure();
    signalProcess(pid, "SIGSTOP");
    await python.dispose();
    expect(isAlive(pid)).toBe(false);
  });
});

test("dispose flushes an open file although a multiprocessing child is alive", async ({ dir, python }) => {
  const code = lines(
    "import multiprocessing, time",
    "multiprocessing.Process(target=time.sleep, args=[120]).start()",
    'file = open("notes.txt", "w")',
    'file.write("kept")',
  );
  await run(python, code);
  await python.dispose();
  expect(readFileSync(join(dir, "notes.txt"), "utf8")).toBe("kept");
});
