import { expect } from "vitest";
import { evaluate, hostPid, isAlive, run, SLEEPS, startCell, test } from "../support/index.js";

test("pid is that of the process that runs cells", async ({ dir, python }) => {
  const kernel = await python.ensure();
  expect(hostPid(dir, Number(await evaluate(kernel, "import os\nos.getpid()")))).toBe(kernel.pid);
  expect(kernel.isRunning).toBe(true);
});

test("sessionId is read back as ownerSessionId", async ({ python, provision }) => {
  expect((await provision({ sessionId: "review-7" }).ensure()).ownerSessionId).toBe("review-7");
  expect((await python.ensure()).ownerSessionId).toBeUndefined();
});

test("cells run one at a time, in call order", async ({ python }) => {
  const kernel = await python.ensure();
  await run(kernel, "import asyncio\norder = []");
  const numbers = Array.from({ length: 200 }, (_, n) => n);
  const pause = (n: number) => (n % 20 ? "" : "await asyncio.sleep(0.005)\n");
  const cells = await Promise.all(numbers.map((n) => kernel.execute(`${pause(n)}order.append(${n})\nprint(${n})`)));
  expect(cells.map((cell) => cell.stdout)).toEqual(numbers.map((n) => `${n}\n`));
  expect(await evaluate(kernel, "order == list(range(200))")).toBe("True");
});

test("call order holds between provisioner and client", async ({ python }) => {
  const kernel = await python.ensure();
  const cells = await Promise.all([python, kernel, python, kernel].map((runner) => runner.execute("1")));
  expect(cells.map((cell) => cell.executionCount)).toEqual([1, 2, 3, 4]);
});

test("call order holds for cells sent before the start", async ({ python }) => {
  const cells = await Promise.all(["n = 1", "n *= 10", "n += 2", "n"].map((code) => python.execute(code)));
  expect(cells.at(-1)?.result).toBe("12");
});

test("two kernels share no variables", async ({ python, provision }) => {
  await run(python, "mine = 1");
  expect((await provision().execute("mine")).error?.ename).toBe("NameError");
});

test.for([
  ["restart", "requested"],
  ["shutdown", "requested"],
  ["kill", "killed"],
] as const)("after %s the same client runs on a new process, for the reason %s", async ([end, reason], { python }) => {
  const kernel = await python.ensure();
  await run(kernel, "old = 1");
  const { pid } = kernel;
  await kernel[end]();
  expect(isAlive(pid)).toBe(false);
  const cell = await run(kernel, '"old" in globals()');
  expect(cell).toMatchObject({ result: "False", stderr: "", executionCount: 2, restart: { reason, restored: [] } });
  expect(cell.restart?.lost.map(({ name }) => name)).toEqual(["old"]);
  expect([kernel.isRunning, isAlive(kernel.pid), python.hasRunningKernel]).toEqual([true, true, true]);
});

test.for(["shutdown", "kill"] as const)("after %s nothing is running", async (end, { python }) => {
  const kernel = await python.ensure();
  await kernel[end]();
  expect([kernel.isRunning, python.hasRunningKernel]).toEqual([false, false]);
});

test("restart resolves with the new kernel running", async ({ python }) => {
  const kernel = await python.ensure();
  await kernel.restart();
  expect([kernel.isRunning, isAlive(kernel.pid)]).toEqual([true, true]);
});

test.for(["restart", "shutdown"] as const)("%s aborts a running cell", async (end, { python }) => {
  const kernel = await python.ensure();
  const cell = await startCell(kernel, SLEEPS);
  await kernel[end]();
  expect((await cell.done).status).toBe("aborted");
  expect(await evaluate(kernel, "1 + 1")).toBe("2");
});

test("two restarts and a cell between them all resolve", async ({ python }) => {
  const kernel = await python.ensure();
  await Promise.all([kernel.restart(), kernel.execute("1"), kernel.restart()]);
  expect(await evaluate(kernel, "1 + 1")).toBe("2");
});

test("overlapping restarts, kills and cells all settle and leave one working kernel", async ({ dir, python }) => {
  const kernel = await python.ensure();
  await Promise.allSettled([
    kernel.restart(),
    kernel.execute("1"),
    kernel.kill(),
    kernel.restart(),
    kernel.shutdown({ snapshot: false, drainHostRequests: false }),
    python.ensure(),
  ]);
  expect(hostPid(dir, Number(await evaluate(kernel, "import os\nos.getpid()")))).toBe(python.manager?.pid);
});
