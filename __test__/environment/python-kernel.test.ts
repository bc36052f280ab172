import type { KernelExecuteOptions, PythonKernel } from "ipython-provisioner";
import { expect } from "vitest";
import {
  deferred,
  isAlive,
  py,
  rejection,
  SLEEPS,
  STUCK_IN_C,
  signalProcess,
  waitUntil,
  waitUntilGone,
  whenReady,
} from "../support/index.js";
import { test } from "./support.js";

/** Starts a call and waits until it has printed the line "ready". */
async function startCall(kernel: PythonKernel, options: KernelExecuteOptions) {
  const ready = deferred();
  const done = kernel.execute({ ...options, onChunk: whenReady(ready.resolve) });
  await ready.promise;
  return { done };
}

const pidOf = async (kernel: PythonKernel) =>
  Number((await kernel.execute({ code: "__import__('os').getpid()" })).displays[0]);

test("a result has the output, the displays and the variables", async ({ pythonKernel }) => {
  const code = py`
    import sys
    zebra, _hidden, apple = 1, 2, 3
    print("out"); print("err", file=sys.stderr)
    display("shown", [1])
    6 * 7`;
  const streams = { stdout: "", stderr: "" };
  const shown: string[] = [];
  const result = await pythonKernel().execute({
    code,
    onChunk: (text, stream) => {
      streams[stream] += text;
    },
    onDisplay: (text) => shown.push(text),
  });
  expect(result).toStrictEqual({
    exitCode: 0,
    cancelled: false,
    timedOut: false,
    kernelKilled: false,
    error: null,
    stdout: "out\n",
    stderr: "err\n",
    displays: ["'shown'", "[1]", "42"],
    variables: ["apple", "zebra"],
    restarted: false,
    addedPackages: [],
  });
  expect([streams, shown]).toEqual([{ stdout: "out\n", stderr: "err\n" }, result.displays]);
});

test("the variables are listed although a task of the cell holds the kernel up", async ({ pythonKernel }) => {
  const code = "import asyncio, time\nx = 1\nasyncio.get_event_loop().call_soon(time.sleep, 1.2);";
  expect(await pythonKernel().execute({ code })).toMatchObject({ exitCode: 0, variables: ["x"] });
});

test("cells run in cwd", async ({ pythonKernel, dir }) => {
  expect((await pythonKernel().execute({ code: "print(__import__('os').getcwd())" })).stdout).toBe(`${dir}\n`);
});

test("an exception gives 1, and its traceback is also on stderr", async ({ pythonKernel }) => {
  const { exitCode, error, stderr, variables } = await pythonKernel().execute({ code: "total = 7\n1 / 0" });
  expect([exitCode, error?.name, error?.value]).toEqual([1, "ZeroDivisionError", "division by zero"]);
  expect(error?.traceback).toMatch(/^Traceback.*1 \/ 0.*ZeroDivisionError: division by zero$/s);
  expect([stderr, variables]).toEqual([`${error?.traceback}\n`, ["total"]]);
});

test.for([
  ["", 0, ""],
  ["None", 0, ""],
  ["3", 3, ""],
  ["True", 1, ""],
  ["'0'", 1, "0\n"],
  ["''", 1, ""],
  ["'no data'", 1, "no data\n"],
] as const)("SystemExit(%s) gives %i and no error", async ([argument, exitCode, stderr], { pythonKernel }) => {
  const result = await pythonKernel().execute({ code: `total = 7\nraise SystemExit(${argument})` });
  expect(result).toMatchObject({ exitCode, stderr, error: null, kernelKilled: false, variables: ["total"] });
});

test.for([
  ["an abort", undefined, false],
  ["an abort with a TimeoutError", new DOMException("late", "TimeoutError"), true],
] as const)("%s gives 130 and keeps the variables", async ([, reason, timedOut], { pythonKernel }) => {
  const stop = new AbortController();
  const call = await startCall(pythonKernel(), { code: `total = 7\n${SLEEPS}`, signal: stop.signal });
  stop.abort(reason);
  const expected = { exitCode: 130, cancelled: true, timedOut, kernelKilled: false, variables: ["total"] };
  expect(await call.done).toMatchObject(expected);
});

test("a timeout also sets cancelled", async ({ pythonKernel }) => {
  const result = await pythonKernel().execute({ code: SLEEPS, timeoutMs: 50 });
  expect(result).toMatchObject({ exitCode: 130, cancelled: true, timedOut: true, kernelKilled: false });
});

test("a call that is aborted beforehand does not run", async ({ pythonKernel }) => {
  const kernel = pythonKernel();
  await kernel.execute({ code: "total = 7" });
  const result = await kernel.execute({ code: "ran = True", reset: true, signal: AbortSignal.abort() });
  expect(result).toMatchObject({ exitCode: 130, cancelled: true, restarted: false, variables: ["total"] });
});

test("an abort that the cell ignores becomes a kill", async ({ pythonKernel }) => {
  const [kernel, stop] = [pythonKernel(), new AbortController()];
  const call = await startCall(kernel, { code: STUCK_IN_C, signal: stop.signal });
  stop.abort();
  expect(await call.done).toMatchObject({ exitCode: -1, cancelled: true, kernelKilled: true, variables: [] });
  expect((await kernel.execute({ code: "" })).restartReason).toBe("crash");
});

test("a death gives -1, the output so far and no variables", async ({ pythonKernel }) => {
  const kernel = pythonKernel();
  const result = await kernel.execute({ code: "total = 7\nprint('last', flush=True)\n__import__('os')._exit(3)" });
  expect(result).toMatchObject({ exitCode: -1, cancelled: true, kernelKilled: true, stdout: "last\n", variables: [] });
  expect([result.error?.name, kernel.isAlive()]).toEqual(["KernelDied", false]);
});

test("a death between calls is reported by the next, once", async ({ pythonKernel }) => {
  const kernel = pythonKernel();
  signalProcess(await pidOf(kernel), "SIGKILL");
  await waitUntil(() => !kernel.isAlive());
  expect(await kernel.execute({ code: "" })).toMatchObject({ exitCode: 0, restarted: true, restartReason: "crash" });
  expect((await kernel.execute({ code: "" })).restarted).toBe(false);
});

test("a second call during a run throws, and the first goes on", async ({ pythonKernel }) => {
  const kernel = pythonKernel();
  const first = kernel.execute({ code: "6 * 7" });
  expect((await rejection(kernel.execute({ code: "" }))).message).toContain("kernel busy");
  expect((await first).displays).toEqual(["42"]);
});

test("a kernel is alive from its first call until a confirmed shutdown", async ({ pythonKernel }) => {
  const kernel = pythonKernel();
  expect([kernel.isAlive(), await kernel.shutdown()]).toEqual([false, { confirmed: true }]);
  const pid = await pidOf(kernel);
  expect(kernel.isAlive()).toBe(true);
  expect([await kernel.shutdown(20_000), kernel.isAlive(), isAlive(pid)]).toEqual([{ confirmed: true }, false, false]);
});

test("a shutdown that runs out of time is not confirmed, and kills", async ({ pythonKernel }) => {
  const kernel = pythonKernel();
  const pid = await pidOf(kernel);
  await kernel.execute({ code: "import atexit, time\natexit.register(time.sleep, 600)" });
  expect(await kernel.shutdown(20)).toEqual({ confirmed: false });
  await waitUntilGone(pid);
});

test("a shutdown resolves a running call", async ({ pythonKernel }) => {
  const kernel = pythonKernel();
  const call = await startCall(kernel, { code: STUCK_IN_C });
  expect(await kernel.shutdown(20_000)).toEqual({ confirmed: true });
  expect(await call.done).toMatchObject({ exitCode: -1, cancelled: true, kernelKilled: true, stdout: "ready\n" });
  expect(await kernel.execute({ code: "" })).toMatchObject({ exitCode: 0, restarted: false });
});

test.for([false, true])(
  "a shutdown resolves a call that installs, with keepState %s",
  async (keep, { pythonKernel, index }) => {
    const [kernel, held] = [pythonKernel(keep), index.hold(/berry/)];
    await kernel.execute({ code: "" });
    const call = kernel.execute({ code: "", packages: ["berry"] });
    await held.reached;
    await kernel.shutdown();
    expect(await call).toMatchObject({ cancelled: true, kernelKilled: true });
    await held.dropped;
    expect(kernel.isAlive()).toBe(false);
  },
);

test.for([0, 1, 2, 3])("a shutdown %i microtasks into a call resolves it too", async (ticks, { pythonKernel }) => {
  const kernel = pythonKernel();
  await kernel.execute({ code: "" });
  const call = kernel.execute({ code: SLEEPS });
  for (let tick = 0; tick < ticks; tick++) await undefined;
  await kernel.shutdown();
  expect(await call).toMatchObject({ cancelled: true, kernelKilled: true });
});

test.for([
  [{}, "code"],
  [{ code: "", packages: "apple" }, "packages"],
  [{ code: "", pythonVersion: 3.1 }, "pythonVersion"],
] as const)("a call with %j throws", async ([options, name], { pythonKernel }) => {
  const error = await rejection(pythonKernel().execute(options as never));
  expect(error).toMatchObject({ name: "TypeError", message: expect.stringContaining(name) });
});
