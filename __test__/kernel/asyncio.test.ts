import { expect } from "vitest";
import { evaluate, hasFile, lines, run, test, waitUntil, writeFile } from "../support/index.js";

const HELPERS = lines("import asyncio", "async def five():", "    await asyncio.sleep(0.01)", "    return 5");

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
])("awaiting still works after %s", async ([, ...cells], { python }) => {
  await run(python, HELPERS);
  for (const code of cells) await python.execute(code);
  expect(await evaluate(python, "await five()")).toBe("5");
});
