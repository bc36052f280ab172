import { readFileSync } from "node:fs";
import type { IpythonKernelProvisioner } from "ipython-provisioner";
import { describe, expect } from "vitest";
import { evaluate, lines, run, signalProcess, test, waitUntil, watchedInterpreter } from "../support/index.js";

const stateOf = (python: IpythonKernelProvisioner) => python.captureKernelState().snapshot;

describe("captureKernelState", () => {
  test("before any start it is unobserved and has no generation", ({ python }) => {
    expect(stateOf(python)).toEqual({
      source: "ipython-provisioner",
      owner: expect.stringMatching(/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/),
      generation: null,
      state: "unobserved",
    });
  });

  test("it is frozen", ({ python }) => {
    const captured = python.captureKernelState();
    expect([Object.isFrozen(captured), Object.isFrozen(captured.snapshot)]).toEqual([true, true]);
  });

  test("each provisioner has an owner of its own", ({ python, provision }) => {
    expect(stateOf(python).owner).toBe(stateOf(python).owner);
    expect(stateOf(provision()).owner).not.toBe(stateOf(python).owner);
  });

  test("the state follows a start, a kill and a dispose", async ({ python }) => {
    const start = python.ensure();
    expect(stateOf(python)).toMatchObject({ state: "provisioning", source: "ipython-provisioner", generation: null });
    await start;
    expect(stateOf(python)).toMatchObject({ state: "running", source: "repl-manager", generation: expect.any(Number) });
    await python.kill();
    expect(stateOf(python).state).toBe("shutdown");
    await python.dispose();
    expect(stateOf(python).state).toBe("disposed");
  });

  test("the generation rises with each start", async ({ python }) => {
    const kernel = await python.ensure();
    const first = Number(stateOf(python).generation);
    await kernel.restart();
    await run(kernel, "1");
    const second = Number(stateOf(python).generation);
    await python.kill();
    await python.ensure();
    expect(second).toBeGreaterThan(first);
    expect(stateOf(python).generation).toBeGreaterThan(second);
  });

  test("a capture stays current through cells and errors", async ({ python }) => {
    await python.ensure();
    const captured = python.captureKernelState();
    await python.execute("1 / 0");
    await python.ensure();
    expect(captured.isCurrent()).toBe(true);
  });

  test("a start makes an earlier capture stale", async ({ python }) => {
    const captured = python.captureKernelState();
    expect(captured.isCurrent()).toBe(true);
    await python.ensure();
    expect(captured.isCurrent()).toBe(false);
  });

  test.for(["kill", "dispose"] as const)("%s makes a capture stale at once", async (end, { python }) => {
    await python.ensure();
    const captured = python.captureKernelState();
    const ended = python[end]();
    expect(captured.isCurrent()).toBe(false);
    expect(captured.snapshot.state).toBe("running");
    await ended;
  });

  test("a death in a cell makes a capture stale for good", async ({ python }) => {
    await python.ensure();
    const captured = python.captureKernelState();
    await python.execute("import os\nos._exit(1)");
    expect(captured.isCurrent()).toBe(false);
    await python.ensure();
    expect(captured.isCurrent()).toBe(false);
  });

  test("a death between cells is noticed without a request", async ({ python }) => {
    const kernel = await python.ensure();
    const captured = python.captureKernelState();
    signalProcess(kernel.pid, "SIGKILL");
    await waitUntil(() => !captured.isCurrent());
    expect([python.hasRunningKernel, kernel.isRunning, stateOf(python).state]).toEqual([false, false, "shutdown"]);
  });
});

describe("listNamespaceNames", () => {
  test("it gives the user's names, sorted, without underscore names", async ({ python }) => {
    await run(python, lines("zebra = 1", "import os", "def apple(): pass", "_private = 2", "class Box: pass", "5"));
    expect(await python.listNamespaceNames()).toEqual(["Box", "apple", "os", "zebra"]);
  });

  test("a new kernel has none", async ({ python }) => {
    expect(await (await python.ensure()).listNamespaceNames()).toEqual([]);
  });

  test("it is null with no kernel, and begins no start", async ({ dir, provision }) => {
    const interpreter = watchedInterpreter(dir);
    const python = provision({ python: interpreter.path });
    expect(await python.listNamespaceNames()).toBeNull();
    await python.ensure();
    await python.kill();
    expect(await python.listNamespaceNames()).toBeNull();
    expect(interpreter.runs()).toHaveLength(1);
  });

  test("it waits for a start that is under way", async ({ python }) => {
    python.prewarm();
    expect(await python.listNamespaceNames()).toEqual([]);
  });

  test("it is not a cell", async ({ python }) => {
    await run(python, "6 * 7");
    await python.listNamespaceNames();
    expect(await python.execute("_")).toMatchObject({ result: "42", executionCount: 2 });
  });

  test("it copes with keys that are not names", async ({ python }) => {
    await run(python, "globals()[3] = 'three'\nkeep = 7");
    expect(await python.listNamespaceNames()).toEqual(["keep"]);
    expect(await evaluate(python, "keep")).toBe("7");
  });
});

test("pruneOversizedVariables is null with no kernel or no snapshots", async ({ python }) => {
  expect(await python.pruneOversizedVariables()).toBeNull();
  expect(python.hasRunningKernel).toBe(false);
  await python.ensure();
  expect(await python.pruneOversizedVariables()).toBeNull();
});

test.runIf(process.platform === "linux")(
  "a kernel goes to sleep after cells in quick succession",
  async ({ python }) => {
    await Promise.all(Array.from({ length: 200 }, () => python.execute("1")));
    const { pid } = await python.ensure();
    await expect.poll(() => readFileSync(`/proc/${pid}/stat`, "utf8")).toMatch(/\) S /);
  },
);
