import { readdirSync } from "node:fs";
import type { RestoreResult } from "ipython-provisioner";
import { describe, expect, vi } from "vitest";
import {
  abortCell,
  CRASHES,
  deferred,
  evaluate,
  hasFile,
  hostPid,
  isBound,
  lines,
  NO_FROZEN_COPIES,
  NO_SUPERVISOR_PROCESS,
  namesOf,
  run,
  STUCK_IN_C,
  save,
  signalProcess,
  skipIf,
  sorted,
  TIED,
  test,
  tracebackOf,
  waitUntil,
  whenLoaded,
} from "./support.js";

describe("a start", () => {
  test("that finds no snapshot reports no restore", async ({ open }) => {
    const onRestore = vi.fn();
    const python = open({ onRestore });
    await run(python, "1");
    expect(python.lastRestore).toBeUndefined();
    expect(onRestore).not.toHaveBeenCalled();
  });

  test("with a snapshot folder has a restoring stage", async ({ open }) => {
    const stages: string[] = [];
    await open().ensure((stage) => stages.push(stage));
    expect(stages).toEqual(["Starting Python kernel...", "Restoring Python state...", "Preparing Python runtime..."]);
  });

  test("that finds a snapshot calls onRestore once, when the kernel is usable", async ({ store, open }) => {
    const first = open();
    await run(first, "x = 1");
    await first.dispose();
    const heard: [RestoreResult, boolean][] = [];
    const second = open({ onRestore: (result) => void heard.push([result, second.hasRunningKernel]) });
    const cell = await run(second, "x");
    await run(second, "x");
    const way = { exact: false, inexactReason: expect.stringContaining("has ended") };
    expect(heard).toEqual([[{ restored: ["x"], failed: [], path: expect.stringContaining(store), ...way }, true]]);
    expect(second.lastRestore).toEqual(heard[0]?.[0]);
    expect(cell.restart).toBeUndefined();
  });

  test("survives an onRestore that throws", async ({ open, resume }) => {
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    const first = open();
    await run(first, "x = 1");
    const second = await resume(first, { onRestore: () => JSON.parse("{") });
    expect(await evaluate(second, "x")).toBe("1");
    expect(warn).toHaveBeenCalledOnce();
    warn.mockRestore();
  });

  test("runs bootstrapCode after the restore", async ({ open, resume }) => {
    const first = open();
    await run(first, "x = 20");
    expect(await evaluate(await resume(first, { bootstrapCode: "x += 1" }), "x")).toBe("21");
  });

  test("that fails in bootstrapCode leaves the snapshot as it was", async ({ open, resume }) => {
    const first = open();
    await run(first, "x = 1");
    await first.dispose();
    const failing = open({ bootstrapCode: "del x\n1 / 0" });
    await expect(failing.ensure()).rejects.toThrow("ZeroDivisionError");
    expect(await evaluate(await resume(failing), "x")).toBe("1");
  });

  test("that is disposed in mid-restore leaves the snapshot as it was", async ({ dir, open, resume }) => {
    const first = open();
    const slowOnce = 'import os, time\nif not os.path.exists("begun"): open("begun", "w").close(); time.sleep(600)';
    await run(first, `a = 1; slow = ${whenLoaded(slowOnce)}; z = 2`);
    await first.dispose();
    const second = open();
    second.prewarm();
    await waitUntil(() => hasFile(dir, "begun"));
    expect(sorted((await resume(second)).lastRestore?.restored)).toEqual(["a", "slow", "z"]);
  });

  test("reads nothing before its readyGate opens", async ({ open }) => {
    const first = open();
    await run(first, "x = 1");
    const gate = deferred();
    const waiting = evaluate(open({ readyGate: gate.promise }), "x");
    await run(first, "x = 2");
    await first.dispose();
    gate.resolve();
    expect(await waiting).toBe("2");
  });

  test("goes on counting cells from the snapshot", async ({ open, resume }) => {
    const first = open();
    await run(first, "x = 1");
    await run(first, "x = 2");
    expect((await run(await resume(first), "x")).executionCount).toBe(3);
  });

  test("does not bring back a variable that was deleted", async ({ open, resume }) => {
    const first = open();
    await run(first, "x = 1");
    const second = await resume(first);
    await run(second, "del x");
    expect(await (await resume(second)).listNamespaceNames()).toEqual([]);
  });

  test("that never happens leaves no folder", async ({ dir, open }) => {
    await open().dispose();
    expect(readdirSync(dir)).toEqual([]);
  });
});

describe("the replacement of a kernel", () => {
  test.for([
    ["snapshotDir", {}],
    ["history alone", { snapshotDir: undefined, history: true }],
  ] as const)("that crashed has the last finished cell's state, with %s", async ([, options], { open }) => {
    // The tests' kernels save only on request, so without a history the state is only in a frozen copy.
    if (!("history" in options)) skipIf(...NO_FROZEN_COPIES);
    const python = open({ ...options, ...TIED });
    await run(python, "items = [1]; stream = (n for n in items)");
    await run(python, "items.append(2)");
    await python.execute(lines("items.append(3); half = 1", CRASHES));
    const cell = await run(python, 'items, "half" in globals()');
    expect(cell.result).toBe("([1, 2], False)");
    expect(cell.restart).toEqual({
      reason: "crash",
      exact: false,
      inexactReason: expect.any(String),
      restored: ["items"],
      lost: [{ name: "stream", reason: expect.stringContaining("generator") }],
    });
    expect(python.lastRestore).toMatchObject({ restored: cell.restart?.restored, failed: cell.restart?.lost });
  });

  test("that crashed is announced in words that do not give the variables up", async ({ open }) => {
    skipIf(...NO_FROZEN_COPIES);
    const python = open();
    await run(python, "x = 1");
    expect(tracebackOf(await python.execute(CRASHES))).toContain("come back as they were after cell 1");
    expect((await run(python, "x")).stderr).toMatch(/restore/i);
  });

  test("that crashed again at once still has the state", async ({ open }) => {
    skipIf(...NO_FROZEN_COPIES);
    const python = open();
    await run(python, "x = 1");
    for (let crash = 0; crash < 3; crash++) await python.execute(CRASHES);
    expect(await evaluate(python, "x")).toBe("1");
  });

  test("that was killed from outside while idle has the state", async ({ open }) => {
    skipIf(...NO_FROZEN_COPIES);
    const python = open();
    await run(python, "x = 1");
    signalProcess(python.manager?.pid, "SIGKILL");
    await waitUntil(() => !python.hasRunningKernel);
    expect(await run(python, "x")).toMatchObject({ result: "1", restart: { reason: "crash", restored: ["x"] } });
  });

  test("that was killed by escalation has the last finished cell's state", async ({ open }) => {
    skipIf(...NO_FROZEN_COPIES);
    const python = open();
    await run(python, "x = 1");
    expect((await abortCell(python, lines("x = 2", STUCK_IN_C), { killAfterMs: 50 })).kernelExit).toBeDefined();
    expect(await run(python, "x")).toMatchObject({ result: "1", restart: { reason: "killed", lost: [] } });
  });

  test("that died with its supervisor says which cell its state is from", async ({ dir, open }) => {
    skipIf(...NO_SUPERVISOR_PROCESS);
    const python = open();
    await run(python, "x = 1");
    await save(python);
    const supervisor = Number(await evaluate(python, 'x = 2\n__import__("os").getppid()'));
    signalProcess(hostPid(dir, supervisor), "SIGKILL");
    await waitUntil(() => !python.hasRunningKernel);
    expect(await run(python, "x")).toMatchObject({ result: "1", restart: { reason: "crash", asOfCell: 1 } });
  });

  test("that kill() ended has the last saved snapshot", async ({ open }) => {
    const python = open();
    await run(python, "saved = 1");
    await save(python);
    await run(python, "unsaved = 2");
    await python.kill();
    expect(await evaluate(python, "saved")).toBe("1");
    expect(await isBound(python, "unsaved")).toBe(false);
  });

  test("that restart() ended has the state, and onRestore hears of it", async ({ open }) => {
    const onRestore = vi.fn();
    const kernel = await open({ onRestore }).ensure();
    await run(kernel, "x = 1");
    await kernel.restart();
    expect(await run(kernel, "x")).toMatchObject({ result: "1", restart: { reason: "requested", restored: ["x"] } });
    expect(onRestore).toHaveBeenCalledOnce();
  });

  test("with no saved state names the variables that were there", async ({ python }) => {
    await run(python, "x = 1; y = 2");
    await python.execute(CRASHES);
    const { restart } = await run(python, "1");
    expect([restart?.restored, namesOf(restart?.lost)]).toEqual([[], ["x", "y"]]);
  });
});

test("what a crashed kernel had finished is saved by a dispose that follows at once", async ({ open, resume }) => {
  skipIf(...NO_FROZEN_COPIES);
  const first = open();
  await run(first, "x = 1");
  await first.execute(CRASHES);
  expect(await evaluate(await resume(first), "x")).toBe("1");
});

test("after a prewarm, ensure() does not resolve before lastRestore is set", async ({ provision }) => {
  const first = provision({ snapshotDir: "state" });
  await first.execute("total = 7");
  await first.dispose();
  const second = provision({ snapshotDir: "state" });
  second.prewarm();
  // Without a turn of the event loop, so that the news of the start is still on its way.
  const deadline = Date.now() + 50_000;
  while (!second.hasRunningKernel && Date.now() < deadline)
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
  await second.ensure();
  expect(second.lastRestore?.restored).toEqual(["total"]);
});
