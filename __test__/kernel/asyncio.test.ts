import { expect } from "vitest";
import { abortCell, evaluate, hasFile, lines, readLines, run, test, waitUntil, writeFile } from "../support/index.js";

const HELPERS = lines("import asyncio", "async def five():", "    await asyncio.sleep(0.01)", "    return 5");

const IN_THREAD = lines(
  "import threading, time",
  "loop = asyncio.get_event_loop()",
  "threading.Thread(target=loop.run_forever, daemon=True).start()",
  "while not loop.is_running(): time.sleep(0.01)",
);

const inForkedChild = (...body: string[]) =>
  lines(
    "import multiprocessing",
    "inherited = asyncio.get_event_loop()",
    "def work():",
    ...body.map((line) => `    ${line}`),
    'child = multiprocessing.get_context("fork").Process(target=work)',
    "child.start()",
    "child.join()",
    "child.exitcode",
  );

test.for<[string, ...string[]]>([
  ["a top-level await", "await five()"],
  ["an await before the final expression", "x = await five()\nx"],
  ["async for", "async def each():\n    yield await five()\nasync for x in each(): pass\nx"],
  ["async with", "async with asyncio.Lock():\n    x = 5\nx"],
  ["an async comprehension", "sum([await five() for _ in range(1)])"],
  ["gather and wait_for", "(await asyncio.wait_for(asyncio.gather(five(), five()), 60))[1]"],
  ["to_thread", "await asyncio.to_thread(int, '5')"],
  ["a subprocess", 'p = await asyncio.create_subprocess_shell("exit 5")\nawait p.wait()'],
  ["asyncio.run", "asyncio.run(five())"],
  ["asyncio.run after an awaiting cell", "await five()", "asyncio.run(five())"],
  ["an await after asyncio.run", "asyncio.run(five())", "await five()"],
  ["a bare create_task, awaited later", "task = asyncio.create_task(five())", "await task"],
  ["create_task imported by name", "from asyncio import create_task\ntask = create_task(five())", "await task"],
  ["create_task after asyncio.run", "asyncio.run(five())\ntask = asyncio.create_task(five())", "await task"],
  ["create_task inside asyncio.run", "async def main(): return await asyncio.create_task(five())\nasyncio.run(main())"],
  ["a task that outlives asyncio.run", "task = asyncio.create_task(five())", "asyncio.run(five())", "await task"],
  ["a loop of the cell's own", "loop = asyncio.new_event_loop()\nx = loop.run_until_complete(five())\nloop.close()\nx"],
  [
    "a current loop that an earlier cell set",
    "loop = asyncio.new_event_loop()\nasyncio.set_event_loop(loop)",
    "loop.run_until_complete(asyncio.gather(five(), five()))[0]",
  ],
  [
    "get_event_loop after a cell closed its own",
    "loop = asyncio.new_event_loop()\nasyncio.set_event_loop(loop)\nloop.close()",
    "asyncio.get_event_loop().run_until_complete(five())",
  ],
  [
    "the current loop, run by a thread",
    IN_THREAD,
    "await five()",
    "asyncio.run_coroutine_threadsafe(five(), loop).result()",
  ],
  [
    "a queue shared by cells",
    "queue = asyncio.Queue()\ngetter = asyncio.create_task(queue.get())\nawait asyncio.sleep(0)",
    "queue.put_nowait(5)\nawait getter",
  ],
  [
    "a context variable set on either side of an await",
    'import contextvars\nv = contextvars.ContextVar("v")\nv.set(2)',
    "await five()\nv.set(v.get() + 3)",
    "v.get()",
  ],
])("%s works", async ([, ...cells], { python }) => {
  let result: string | undefined;
  for (const code of [HELPERS, ...cells]) result = await evaluate(python, code);
  expect(result).toBe("5");
});

test("a coroutine that is the final expression is not awaited", async ({ python }) => {
  expect(await evaluate(python, `${HELPERS}\nfive()`)).toMatch(/^<coroutine object five/);
});

test.for([
  ["with an await", "await asyncio.sleep(0)"],
  ["with no await", ""],
])("a task from a cell %s runs on between cells", async ([, ending], { dir, python }) => {
  const watcher = lines(
    "import asyncio, os",
    "async def answer():",
    '    while not os.path.exists("ping"): await asyncio.sleep(0.01)',
    '    open("pong", "w").close()',
    "task = asyncio.create_task(answer())",
  );
  await run(python, `${watcher}\n${ending}`);
  writeFile(dir, "ping");
  await waitUntil(() => hasFile(dir, "pong"));
  expect(await evaluate(python, "task.done()")).toBe("True");
});

test.for<[string, ...string[]]>([
  ["a task that raises", "async def bad(): 1 / 0\nasyncio.create_task(bad())"],
  ["a task that exits", "async def bad(): raise SystemExit(1)\nasyncio.create_task(bad())"],
  ["a task that raises KeyboardInterrupt", "async def bad(): raise KeyboardInterrupt\nasyncio.create_task(bad())"],
  [
    "a task that always has work",
    "async def spin():\n    while True: await asyncio.sleep(0)\nasyncio.create_task(spin())",
  ],
  ["stopping the loop", "asyncio.get_running_loop().stop()\nawait five()"],
  ["closing the loop", "await five()\nloop = asyncio.get_running_loop()", "loop.close()"],
  ["cancelling every task", "for task in asyncio.all_tasks(): task.cancel()\nawait five()"],
  ["unsetting the loop", "asyncio.set_event_loop(None)"],
  ["asyncio.run inside an awaiting cell", "await five()\nasyncio.run(five())"],
  ["giving the loop to a thread", IN_THREAD],
  ["closing the loop's descriptors", "import os\nos.closerange(3, 256)"],
  ["closing them in an awaiting cell", "import os\nos.closerange(3, 256)\nawait five()"],
  ["closing them in a task", "import os\nasync def bad(): os.closerange(3, 256)\nasyncio.create_task(bad())"],
  ["closing and reusing them", "import os\nos.closerange(3, 256)\nmine = asyncio.new_event_loop()"],
  ["closing only its selector", "asyncio.get_event_loop()._selector.close()"],
  ["patching the loop", "asyncio.get_event_loop().run_forever = None"],
  ["leaving another loop marked as running", "asyncio._set_running_loop(asyncio.new_event_loop())"],
  [
    "setting a policy that refuses loops",
    lines(
      "class Refuses(asyncio.DefaultEventLoopPolicy):",
      "    def set_event_loop(self, loop): raise RuntimeError",
      "asyncio.set_event_loop_policy(Refuses())",
    ),
  ],
  ["emptying sys.modules", "import sys\nsys.modules.clear()"],
  ["a forked child closed the loop", inForkedChild("inherited.close()")],
])("awaiting still works after %s", async ([, ...cells], { python }) => {
  await run(python, HELPERS);
  for (const code of cells) await python.execute(code);
  expect(await evaluate(python, "await five()")).toBe("5");
  // Both of these need the loop to be woken from outside.
  expect(await evaluate(python, "import time\nawait asyncio.to_thread(time.sleep, 0.02)\n5")).toBe("5");
  expect((await abortCell(python, 'print("ready")\nawait asyncio.sleep(600)')).stillRunning).toBeUndefined();
});

test("a forked child does not get the kernel's loop", async ({ python }) => {
  const forks = inForkedChild(
    "try: loop = asyncio.get_event_loop()",
    "except RuntimeError: loop = asyncio.new_event_loop()",
    "assert loop is not inherited and loop.run_until_complete(five()) == 5",
    "loop.close()",
  );
  expect(await evaluate(python, lines(HELPERS, forks))).toBe("0");
  expect(await evaluate(python, "import time\nawait asyncio.to_thread(time.sleep, 0.02)\n5")).toBe("5");
});

test("files that took the numbers of the loop's descriptors are left alone", async ({ dir, python }) => {
  await run(python, 'import asyncio, os\nos.closerange(3, 256)\nfiles = [open(f"{n}.txt", "w") for n in range(3)]');
  await run(python, 'import gc\nawait asyncio.sleep(0)\ngc.collect()\nfor file in files: file.write("kept")');
  await python.dispose();
  expect([0, 1, 2].flatMap((n) => readLines(`${dir}/${n}.txt`))).toEqual(["kept", "kept", "kept"]);
});
