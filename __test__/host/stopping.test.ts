import type { IpythonKernelProvisioner } from "ipython-provisioner";
import { expect } from "vitest";
import {
  abortCell,
  deferred,
  evaluate,
  failure,
  heldHandler,
  NO_FAST_PIPES,
  py,
  resourcesOf,
  run,
  SLEEP_COMMAND,
  SLEEPS,
  signalProcess,
  sleep,
  test,
  waitUntilGone,
} from "../support/index.js";

const echo = (args: unknown) => args;

const WAITS: [string, string, number][] = [
  ["a blocking call", "tool.wait()", 1],
  ["an awaited call", "await tool.wait.aio()", 1],
  ["gathered calls", "await asyncio.gather(*[tool.wait.aio() for _ in range(5)])", 5],
  ["calls in parallel()", "parallel([tool.wait] * 9)", 4],
  [
    "calls in a thread pool",
    "from concurrent.futures import ThreadPoolExecutor\nwith ThreadPoolExecutor(3) as pool: list(pool.map(tool.wait, 'abc'))",
    3,
  ],
];

test.for(WAITS)(
  "an abort during %s fires the signals and leaves nothing open",
  async ([, code, count], { provision }) => {
    const held = heldHandler();
    const python = provision({ tools: { wait: held.handler, echo } });
    await run(python, "keep = await asyncio.sleep(0, 7)");
    const before = await resourcesOf(python);
    const stop = new AbortController();
    const done = python.execute(`${code}\nkeep = 0`, { signal: stop.signal });
    await held.called(count);
    expect(held.calls.some(({ signal }) => signal.aborted)).toBe(false);
    stop.abort();
    const { status, stillRunning } = await done;
    expect([status, stillRunning]).toEqual(["aborted", undefined]);
    await held.signalled();
    await expect.poll(() => resourcesOf(python)).toEqual(before);
    expect([await evaluate(python, "tool.echo([keep])"), held.calls.length]).toEqual(["[7]", count]);
  },
);

test("a late reply is dropped, and not given to the next call", async ({ provision }) => {
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler } });
  const stop = new AbortController();
  const first = python.execute("tool.wait()", { signal: stop.signal });
  await held.called();
  stop.abort();
  await first;
  const second = evaluate(python, "tool.wait()");
  await held.called(2);
  held.calls[0]?.reply("late");
  await new Promise(setImmediate);
  held.calls[1]?.reply("mine");
  expect(await second).toBe("'mine'");
});

test("a cell can give up on a handler that never answers, which fires its signal", async ({ provision }) => {
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler } });
  await run(python, "call = asyncio.create_task(tool.wait.aio())");
  await held.called();
  expect(await failure(python, "await asyncio.wait_for(call, 0.01)")).toMatch(/^TimeoutError/);
  await held.signalled();
});

test("aborting a cell spares the open call of an earlier cell's task", async ({ provision }) => {
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler } });
  await run(python, "task = asyncio.create_task(tool.wait.aio())");
  await held.called();
  await abortCell(python, SLEEPS);
  expect(held.calls[0]?.signal.aborted).toBe(false);
  held.calls[0]?.reply(5);
  expect(await evaluate(python, "await task")).toBe("5");
});

test("aborts at any moment of a loop of calls leave the next call sound", async ({ provision }) => {
  const python = provision({ tools: { echo } });
  await run(python, "tool.echo()");
  for (let n = 0; n < 40; n++) {
    const loop = n % 2 ? "while True: tool.echo('x' * 100_000)" : "while True: await tool.echo.aio('x')";
    expect((await python.execute(loop, { signal: AbortSignal.timeout(1 + (n % 7)) })).status).toBe("aborted");
    expect(await evaluate(python, `tool.echo([${n}])`)).toBe(`[${n}]`);
  }
});

test.for(WAITS)("a kernel that dies during %s fires the signals", async ([, code, count], { provision }) => {
  const held = heldHandler();
  const kernel = await provision({ tools: { wait: held.handler } }).ensure();
  const done = kernel.execute(code);
  await held.called(count);
  signalProcess(kernel.pid, "SIGKILL");
  expect((await done).error?.ename).toBe("KernelDied");
  await held.signalled();
});

test("a reply meant for a dead kernel does not reach its replacement", async ({ provision }) => {
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler } });
  const first = python.execute("tool.wait()");
  await held.called();
  await python.kill();
  await first;
  await held.signalled();
  const second = evaluate(python, "tool.wait()");
  await held.called(2);
  held.calls[0]?.reply("stale");
  await new Promise(setImmediate);
  held.calls[1]?.reply("mine");
  expect(await second).toBe("'mine'");
});

test.for<[string, (python: IpythonKernelProvisioner) => Promise<unknown>]>([
  ["at once", (python) => python.execute("1")],
  ["after an await", (python) => sleep(5).then(() => python.execute("1"))],
  ["through the client", async (python) => (await python.ensure()).execute("1")],
  ["to list its names", (python) => python.listNamespaceNames()],
])("a handler that uses its own kernel %s gets an error, not a deadlock", async ([, use], { provision }) => {
  const python: IpythonKernelProvisioner = provision({ tools: { again: () => use(python) } });
  expect(await failure(python, "tool.again()")).toMatch(/^RuntimeError: .*handler/);
});

test("a handler may run a cell on another kernel", async ({ provision }) => {
  const other = provision();
  expect(await evaluate(provision({ tools: { ask: () => evaluate(other, "6 * 7") } }), "tool.ask()")).toBe("'42'");
});

test("a cell from elsewhere waits its turn while a handler runs", async ({ provision }) => {
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler } });
  const first = python.execute("got = tool.wait()");
  await held.called();
  const second = evaluate(python, "got");
  held.calls[0]?.reply(5);
  expect([(await first).status, await second]).toEqual(["ok", "5"]);
});

test("work that a handler leaves behind may run a cell once the handler has answered", async ({ provision }) => {
  const [go, later] = [deferred(), deferred<unknown>()];
  const schedule = () => later.resolve(go.promise.then(() => evaluate(python, "6 * 7")));
  const python: IpythonKernelProvisioner = provision({ tools: { schedule } });
  await run(python, "tool.schedule()");
  go.resolve();
  expect(await later.promise).toBe("42");
});

test.concurrent.for([
  ...WAITS.map(([, code]) => code.replace("* 9", "* 4")),
  "parallel([tool.wait.aio] * 2)",
  "asyncio.run(asyncio.wait_for(tool.wait.aio(), 60))",
  "for _ in range(100): await tool.brief.aio()",
  "for _ in range(100): parallel([tool.brief] * 2)",
])("the timeout's clock stands still during %s", async (code, { provision, expect, skip }) => {
  if (code.includes("range(100)")) skip(...NO_FAST_PIPES);
  const python = provision({ tools: { wait: () => sleep(2300), brief: () => sleep(30), echo } });
  await run(python, "parallel([tool.echo.aio])\nimport concurrent.futures.thread");
  expect(await python.execute(code, { timeoutMs: 2000 })).toMatchObject({ status: "ok" });
});

const IN_THREAD = "import threading; threading.Thread(target=tool.wait, daemon=True).start()";
const IN_TASK = "task = asyncio.create_task(tool.wait.aio()); await asyncio.sleep(0)";

test.for([
  `${IN_THREAD}\nwhile True: pass`,
  `${IN_THREAD}\nimport time; time.sleep(600)`,
  `${IN_THREAD}\nimport subprocess; subprocess.run(${SLEEP_COMMAND}, capture_output=True)`,
  `${IN_THREAD}\nimport re; re.match("(a+)+$", "a" * 99 + "b")`,
  `${IN_THREAD}\nimport concurrent.futures as cf, time; cf.ProcessPoolExecutor(1).submit(time.sleep, 600).result()`,
  `${IN_THREAD}\nimport multiprocessing, time; multiprocessing.Pool(1).apply(time.sleep, [600])`,
  `${IN_TASK}\nwhile True: pass`,
  `${IN_TASK}\nawait asyncio.sleep(600)`,
  `${IN_TASK}\nawait bash("sleep 600")`,
  "def spin():\n  while True: pass\nparallel([tool.wait, spin])",
])("the clock runs beside an open call during %j", async (code, { provision }) => {
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler, echo } });
  await run(python, "parallel([tool.echo.aio])");
  expect((await python.execute(code, { timeoutMs: 500 })).timedOut).toBe(true);
});

test("the clock stands still during a call, although an earlier cell's thread computes", async ({ provision }) => {
  const python = provision({ tools: { wait: () => sleep(2300), echo } });
  await run(python, "parallel([tool.echo.aio])\ndef spin():\n  while True: pass");
  await run(python, "import threading; threading.Thread(target=spin, daemon=True).start()");
  expect((await python.execute("await tool.wait.aio()", { timeoutMs: 2000 })).status).toBe("ok");
});

test("the clock runs on after each call, and does not start again", async ({ provision }) => {
  const code = "import time\nwhile True:\n    tool.echo()\n    time.sleep(0.02)";
  expect((await provision({ tools: { echo } }).execute(code, { timeoutMs: 200 })).timedOut).toBe(true);
});

test("an earlier cell's open call does not stop a later cell's clock", async ({ provision }) => {
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler } });
  await run(python, "task = asyncio.create_task(tool.wait.aio())");
  await held.called();
  expect((await python.execute(SLEEPS, { timeoutMs: 100 })).timedOut).toBe(true);
  await python.kill();
});

const CALLS_IN_BACKGROUND = py`
  import threading
  threading.Thread(target=tool.wait, daemon=True).start()
`;

test.for<[string, (python: IpythonKernelProvisioner) => Promise<unknown> | undefined]>([
  ["dispose", (python) => python.dispose()],
  ["shutdown with drainHostRequests", (python) => python.manager?.shutdown({ drainHostRequests: true })],
])("%s lets an open call finish", async ([, end], { provision }) => {
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler } });
  await run(python, CALLS_IN_BACKGROUND);
  await held.called();
  const ended = end(python)?.then(() => "ended");
  expect(await Promise.race([ended, sleep(200, "draining")])).toBe("draining");
  expect(held.calls[0]?.signal.aborted).toBe(false);
  held.calls[0]?.reply(null);
  expect(await ended).toBe("ended");
});

test("dispose gives up on a handler that never answers, and fires its signal", async ({ provision }) => {
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler } });
  await run(python, CALLS_IN_BACKGROUND);
  await held.called();
  const pid = python.manager?.pid;
  await python.dispose();
  await held.signalled();
  await waitUntilGone(pid);
});

test("a host exits by itself after an aborted call whose handler never answered", async ({ startHost }) => {
  const host = startHost(`
    const stop = new AbortController();
    const python = provision({ tools: { wait: () => new Promise(() => stop.abort()) } });
    report((await python.execute("tool.wait()", { signal: stop.signal })).status);
  `);
  expect(await host.next()).toBe("aborted");
  expect(await host.exit).toEqual({ code: 0, signal: null });
});
