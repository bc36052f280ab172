import { join } from "node:path";
import { describe, expect } from "vitest";
import {
  deferred,
  evaluate,
  hasFile,
  lines,
  readLines,
  rejection,
  run,
  test,
  waitForFile,
  waitUntil,
  waitUntilGoneIn,
  watchedInterpreter,
  writeFile,
} from "../support/index.js";

const STARTING = "Starting Python kernel...";
const RESTORING = "Restoring Python state...";
const PREPARING = "Preparing Python runtime...";
const HELD_BOOTSTRAP = lines('open("preparing", "w").close()', waitForFile("go"));

describe("ensure", () => {
  test("construction starts nothing", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir);
    const idle = provision({ python: interpreter.path });
    await provision().ensure();
    expect(interpreter.runs()).toEqual([]);
    expect([idle.manager, idle.hasRunningKernel, idle.lastRestore]).toEqual([undefined, false, undefined]);
  });

  test("concurrent callers share one run of the interpreter", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir);
    const python = provision({ python: interpreter.path });
    const [first, second] = await Promise.all([python.ensure(), python.ensure(), run(python, "1")]);
    expect(second).toBe(first);
    expect(await python.ensure()).toBe(first);
    expect(interpreter.runs()).toHaveLength(1);
  });

  test("manager is undefined until the start has fully succeeded", async ({ dir, provision }) => {
    const python = provision({ bootstrapCode: HELD_BOOTSTRAP });
    const start = python.ensure();
    await waitUntil(() => hasFile(dir, "preparing"));
    expect(python.manager).toBeUndefined();
    writeFile(dir, "go");
    const kernel = await start;
    expect(python.manager).toBe(kernel);
    expect(python.hasRunningKernel).toBe(true);
  });

  test("bootstrapCode runs at every start and is not counted as a cell", async ({ dir, provision }) => {
    const python = provision({ bootstrapCode: 'base = 40\nwith open("starts", "a") as log: log.write("start\\n")' });
    expect(await python.execute("base + 2")).toMatchObject({ result: "42", executionCount: 1 });
    await python.kill();
    expect(await evaluate(python, "base")).toBe("40");
    expect(readLines(join(dir, "starts"))).toHaveLength(2);
  });

  test("prewarm starts the kernel that the next caller gets", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir);
    const python = provision({ python: interpreter.path });
    python.prewarm();
    await waitUntil(() => python.hasRunningKernel);
    await run(python, "1");
    expect(interpreter.runs()).toHaveLength(1);
  });
});

describe("stages", () => {
  test("a start reports its stages in order", async ({ python }) => {
    const stages: string[] = [];
    await python.ensure((stage) => stages.push(stage));
    expect(stages).toEqual([STARTING, PREPARING]);
  });

  test("a snapshotDir adds the restoring stage", async ({ dir, provision }) => {
    const stages: string[] = [];
    await provision({ snapshotDir: join(dir, "state") }).ensure((stage) => stages.push(stage));
    expect(stages).toEqual([STARTING, RESTORING, PREPARING]);
  });

  test("the first stage is reported before ensure returns", async ({ python }) => {
    const stages: string[] = [];
    const start = python.ensure((stage) => stages.push(stage));
    expect(stages).toEqual([STARTING]);
    await start;
  });

  test("a caller who joins a prewarm hears the first stage at once", async ({ python }) => {
    const stages: string[] = [];
    python.prewarm();
    const start = python.ensure((stage) => stages.push(stage));
    expect(stages).toEqual([STARTING]);
    await start;
  });

  test("a caller who joins late hears only the current stage, at once", async ({ dir, provision }) => {
    const python = provision({ bootstrapCode: HELD_BOOTSTRAP });
    const preparing = deferred();
    const first = python.ensure((stage) => stage === PREPARING && preparing.resolve());
    await preparing.promise;
    const stages: string[] = [];
    const second = python.ensure((stage) => stages.push(stage));
    expect(stages).toEqual([PREPARING]);
    writeFile(dir, "go");
    await Promise.all([first, second]);
    expect(stages).toEqual([PREPARING]);
  });

  test("a running kernel reports none", async ({ python }) => {
    await python.ensure();
    const stages: string[] = [];
    await python.ensure((stage) => stages.push(stage));
    expect(stages).toEqual([]);
  });
});

describe("readyGate", () => {
  test("nothing is spawned until it resolves", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir);
    const gate = deferred();
    const cell = run(provision({ python: interpreter.path, readyGate: gate.promise }), "1 + 1");
    await provision().ensure();
    expect(interpreter.runs()).toEqual([]);
    gate.resolve();
    expect((await cell).result).toBe("2");
  });

  test("its rejection is ignored", async ({ provision }) => {
    const python = provision({ readyGate: Promise.reject(new Error("the previous owner failed")) });
    expect(await evaluate(python, "1 + 1")).toBe("2");
  });

  test("a caller can abort while it never settles", async ({ provision }) => {
    const stop = new AbortController();
    const start = provision({ readyGate: deferred().promise }).ensure(undefined, stop.signal);
    stop.abort();
    await expect(start).rejects.toThrow("Python execution aborted");
  });
});

describe("aborting a start", () => {
  test("a signal that is already aborted spawns nothing", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir);
    const python = provision({ python: interpreter.path });
    await expect(python.ensure(undefined, AbortSignal.abort())).rejects.toThrow("Python execution aborted");
    expect((await python.execute("1", { signal: AbortSignal.abort() })).status).toBe("aborted");
    await provision().ensure();
    expect(interpreter.runs()).toEqual([]);
  });

  test("only the caller who aborts is rejected", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir, { held: true });
    const python = provision({ python: interpreter.path });
    const stop = new AbortController();
    const leaving = rejection(python.ensure(undefined, stop.signal));
    const staying = python.ensure();
    await interpreter.spawned();
    stop.abort();
    expect((await leaving).message).toBe("Python execution aborted");
    interpreter.release();
    expect(await evaluate(await staying, "1 + 1")).toBe("2");
    expect(interpreter.runs()).toHaveLength(1);
  });

  test("the start is cancelled once nobody waits for it", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir, { held: true });
    const python = provision({ python: interpreter.path });
    const stop = new AbortController();
    const callers = [1, 2].map(() => rejection(python.ensure(undefined, stop.signal)));
    await interpreter.spawned();
    stop.abort();
    await Promise.all(callers);
    await waitUntilGoneIn(dir, ...interpreter.runs());
    expect(python.manager).toBeUndefined();
  });

  test("a caller who comes straight after a cancelled start gets a kernel", async ({ python }) => {
    const stop = new AbortController();
    const cancelled = rejection(python.ensure(undefined, stop.signal));
    stop.abort();
    expect(await evaluate(python, "1 + 1")).toBe("2");
    expect((await cancelled).message).toBe("Python execution aborted");
  });

  test("a cell aborted before the handshake resolves as aborted and never runs", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir, { held: true });
    const python = provision({ python: interpreter.path });
    const stop = new AbortController();
    const cell = python.execute('open("ran", "w")', { signal: stop.signal });
    await interpreter.spawned();
    stop.abort();
    expect(await cell).toMatchObject({ status: "aborted", stdout: "", stderr: "", outputs: [] });
    interpreter.release();
    await run(python, "1");
    expect(hasFile(dir, "ran")).toBe(false);
  });

  test("a cell aborted during bootstrapCode resolves as aborted", async ({ dir, provision }) => {
    const python = provision({ bootstrapCode: HELD_BOOTSTRAP });
    const stop = new AbortController();
    const cell = python.execute("1", { signal: stop.signal });
    await waitUntil(() => hasFile(dir, "preparing"));
    stop.abort();
    expect((await cell).status).toBe("aborted");
    writeFile(dir, "go");
    expect(await evaluate(python, "1 + 1")).toBe("2");
  });
});
