import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { expect } from "vitest";
import {
  evaluate,
  failure,
  fetchValue,
  heldHandler,
  py,
  resourcesOf,
  run,
  test,
  tracebackOf,
  waitForFile,
  writeFile,
} from "../support/index.js";

const tools = { echo: (args: unknown) => args };

test("a handler gets the payload with its type and the cell's source, and its reply is the value", async ({
  provision,
}) => {
  const python = provision({ hostHandlers: { "my.kind": async (payload) => payload } });
  const code = "import rlm\n%env A=1\nreply = await rlm.host_request('my.kind', {'n': 1, 'type': 'forged'})";
  await run(python, code);
  expect(await fetchValue(python, "reply")).toEqual({ type: "my.kind", n: 1, cellSourceCode: code });
});

test("a task's call carries the source of the cell that started it", async ({ provision }) => {
  const python = provision({ hostHandlers: { source: async ({ cellSourceCode }) => cellSourceCode } });
  const code = py`
    go = asyncio.Event()
    async def later():
        await go.wait()
        return await rlm.host_request("source")
    task = asyncio.create_task(later())
  `;
  await run(python, code);
  expect(await fetchValue(python, "go.set() or await task")).toBe(code);
});

test("a thread can call the host between cells", async ({ provision, dir }) => {
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler } });
  await run(python, `import threading, os, time\ndef later():\n    ${waitForFile("go")}\n    got.append(tool.wait())`);
  await run(python, "got = []\nthread = threading.Thread(target=later)\nthread.start()");
  writeFile(dir, "go");
  await held.called();
  held.calls[0]?.reply(5);
  expect(await evaluate(python, "thread.join()\ngot")).toBe("[5]");
});

test.for([
  "None",
  "True",
  "-1.5",
  "'é😀\\x00\\u2028'",
  "'\\udce9'",
  "[1, {'a': []}]",
  "2**53 - 1",
  "2**64",
  "b'x'",
  "float('nan')",
])("%s comes back from the host unchanged", async (value, { provision }) => {
  expect(await evaluate(provision({ tools }), `repr(tool.echo(v=${value})['v']) == repr(${value})`)).toBe("True");
});

test.for<[string, unknown, string]>([
  ["undefined", undefined, "None"],
  ["NaN", [Number.NaN, Number.POSITIVE_INFINITY], "[nan, inf]"],
  ["a Date", new Date(0), "datetime.datetime(1970, 1, 1, 0, 0, tzinfo=datetime.timezone.utc)"],
  ["a BigInt", 2n ** 64n, "18446744073709551616"],
  ["a Buffer", Buffer.from("x"), "b'x'"],
  ["an undefined member", { a: undefined, b: 1 }, "{'b': 1}"],
])("a reply of %s arrives as its counterpart", async ([, reply, expected], { provision }) => {
  expect(await evaluate(provision({ tools: { get: () => reply } }), "[tool.get()]")).toBe(`[${expected}]`);
});

const cycle: Record<string, unknown> = {};
cycle.self = cycle;

test.for<[string, unknown]>([
  ["a cycle", cycle],
  ["a Map", { inner: new Map([[1, 2]]) }],
  ["a Set", new Set([1])],
  ["a function", () => 1],
])("a reply with %s is a RuntimeError, and the next call works", async ([, reply], { provision }) => {
  const python = provision({ tools, hostHandlers: { bad: async () => reply } });
  expect(await failure(python, "await rlm.host_request('bad')")).toMatch(/^RuntimeError: .*cannot be sent: `reply/);
  expect(await evaluate(python, "tool.echo(n=1)")).toBe("{'n': 1}");
});

test.for(["object()", "{1}", "(loop := [], loop.append(loop))"])(
  "the argument %s is refused before the host is called",
  async (value, { provision }) => {
    const held = heldHandler();
    const message = await failure(provision({ tools: { wait: held.handler } }), `tool.wait(v=${value})`);
    expect(message).toMatch(/^TypeError: .*`payload\['args'\]\['v'\]/);
    expect(held.calls).toEqual([]);
  },
);

test("paths, tuples and numpy values are sent as their counterparts", async ({ provision }) => {
  const code = "import numpy, pathlib\ntool.echo([pathlib.Path('a'), (1,), numpy.int64(2), numpy.arange(2)])";
  expect(await evaluate(provision({ tools }), code)).toBe("['a', [1], 2, array([0, 1])]");
});

function raise(thrown: unknown): never {
  throw thrown;
}

test.for<[string, () => Promise<unknown>, string]>([
  ["rejects", async () => raise(new TypeError("no é\nway")), "no é\nway"],
  ["throws at once", () => raise(new Error("no way")), "no way"],
  ["throws a string", async () => raise("no way"), "no way"],
])("a handler that %s gives a RuntimeError with its message", async ([, bad, message], { provision }) => {
  expect(await failure(provision({ hostHandlers: { bad } }), "await rlm.host_request('bad')")).toBe(
    `RuntimeError: ${message}`,
  );
});

test.for([undefined, Object.create(null), new Error("\ud800")])(
  "a thrown %o is a RuntimeError too",
  async (thrown, { provision }) => {
    expect(await failure(provision({ tools: { bad: () => raise(thrown) } }), "tool.bad()")).toMatch(/^RuntimeError/);
  },
);

test("a failed call's traceback has only the cell's frames", async ({ provision }) => {
  const cell = await provision({ tools: { bad: () => raise(new Error("no")) } }).execute("tool.bad()");
  expect(tracebackOf(cell).match(/File .*\n.*/g)).toEqual([expect.stringContaining("tool.bad()")]);
});

test.for(["nope", "constructor", "__proto__"])("the missing handler %s is named", async (type, { provision }) => {
  expect(await failure(provision({ hostHandlers: {} }), `await rlm.host_request('${type}')`)).toBe(
    `RuntimeError: host request type "${type}" is not available`,
  );
});

test("a 10 MB argument and a 10 MB reply get through", async ({ provision }) => {
  const code = "text = 'é\\n0123456' * 1_000_000\ntool.echo(t=text)['t'] == text == (await tool.echo.aio(t=text))['t']";
  expect(await evaluate(provision({ tools }), code)).toBe("True");
});

test.for(["tool.echo('x' * 70_000_000)", "tool.huge()"])("%s names the 64 MiB limit", async (code, { provision }) => {
  const python = provision({ tools: { ...tools, huge: () => "x".repeat(70_000_000) } });
  expect(await failure(python, `keep = 7\n${code}`)).toContain("64 MiB");
  expect(await evaluate(python, "tool.echo([keep])")).toBe("[7]");
});

test("calls from threads, tasks and the main thread are open at once, and each gets its own reply", async ({
  provision,
}) => {
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler } });
  const done = evaluate(
    python,
    py`
      from concurrent.futures import ThreadPoolExecutor
      with ThreadPoolExecutor(32) as pool:
          threads = pool.map(tool.wait, range(32))
          tasks = asyncio.gather(*map(tool.wait.aio, range(32, 132)))
          await asyncio.sleep(0)
          mine = tool.wait(132)
      [*threads, *await tasks, mine] == list(range(133))
    `,
  );
  await held.called(133);
  for (const { payload, reply } of held.calls.toReversed()) reply(payload);
  expect(await done).toBe("True");
});

test("thousands of racing calls get their own replies, and leave no thread or descriptor", async ({ provision }) => {
  const python = provision({ tools });
  await run(python, "await asyncio.sleep(0)");
  const before = await resourcesOf(python);
  const code = py`
    from concurrent.futures import ThreadPoolExecutor
    def count(who): return all(tool.echo([who, n]) == [who, n] for n in range(200))
    async def count_async(who): return all([await tool.echo.aio([who, n]) == [who, n] for n in range(100)])
    with ThreadPoolExecutor(8) as pool:
        threads = pool.map(count, range(8))
        results = [count("main"), *await asyncio.gather(*map(count_async, "abcd")), *threads]
    results.count(True)
  `;
  expect(await evaluate(python, code)).toBe("13");
  await expect.poll(() => resourcesOf(python)).toEqual(before);
});

test("what a cell printed before a call has been streamed when the handler runs", async ({ provision }) => {
  let streamed = "";
  const python = provision({ tools: { seen: () => streamed } });
  const cell = await run(python, "print('first')\ntool.seen()", { onStream: (chunk) => (streamed += chunk) });
  expect(cell.result).toBe("'first\\n'");
});

test("bootstrapCode can call the host", async ({ provision }) => {
  expect(await evaluate(provision({ tools, bootstrapCode: "got = tool.echo([1])" }), "got")).toBe("[1]");
});

test("a forked child's call is an error, not a stolen reply", async ({ provision }) => {
  const code = py`
    import multiprocessing
    def work(): return tool.echo([1])
    with multiprocessing.get_context("fork").Pool(1) as pool: pool.apply(work)
  `;
  expect(await failure(provision({ tools }), code)).toMatch(/^RuntimeError: a child process cannot call the host/);
});

test.runIf(process.platform === "linux")("a kernel in a call has no port open", async ({ provision }) => {
  const held = heldHandler();
  const kernel = await provision({ tools: { wait: held.handler } }).ensure();
  const done = kernel.execute("tool.wait()");
  await held.called();
  const folder = `/proc/${kernel.pid}`;
  const sockets = readdirSync(`${folder}/fd`).flatMap(
    (fd) => /^socket:\[(\d+)/.exec(readlinkSync(`${folder}/fd/${fd}`))?.[1] ?? [],
  );
  // A socket is listed where it was made, and a sandbox has a table of its own.
  const local = [folder, "/proc/self"].flatMap((owner) => readFileSync(`${owner}/net/unix`, "utf8").split(/\s+/));
  expect(sockets.filter((inode) => !local.includes(inode))).toEqual([]);
  held.calls[0]?.reply(1);
  await done;
});
