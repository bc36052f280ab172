// What an undo that goes through pickles must leave alone.
import { describe, expect } from "vitest";
import { evaluate, IS_WINDOWS, lines, run, sorted, TIED, test, WAYS, WITHOUT_COPIES, whenLoaded } from "./support.js";

const rollback = { rollbackOnError: true };

/** Each adds to `results` until `sys.stop` is set, and then adds "last". */
const WORKERS = {
  "a thread that was given it": [
    "def work(out):\n    while not sys.stop: out.append(0); time.sleep(0.001)\n    out.append('last')",
    "sys.job = threading.Thread(target=work, args=(results,)); sys.job.start()",
    "sys.job.join()",
  ],
  "a thread that names it": [
    "def add(item): results.append(item)\ndef work():\n    while not sys.stop: add(0); time.sleep(0.001)\n    add('last')",
    "sys.job = threading.Thread(target=work); sys.job.start()",
    "sys.job.join()",
  ],
  "a pool's thread": [
    "def work(job):\n    while not sys.stop: job['out'].append(0); time.sleep(0.001)\n    job['out'].append('last')",
    "sys.job = concurrent.futures.ThreadPoolExecutor(1).submit(work, {'out': results})",
    "sys.job.result()",
  ],
  "a task": [
    "async def work(out):\n    while not sys.stop: out.append(0); await asyncio.sleep(0.001)\n    out.append('last')",
    "sys.job = asyncio.create_task(work(results))",
    "await sys.job",
  ],
};
const BEGINS = "import asyncio, concurrent.futures, sys, threading, time\nsys.stop = False; results = []";
const LETS_IT_WORK = "seen = len(results)\nwhile len(results) == seen: await asyncio.sleep(0.001)";

describe.for([
  ["with frozen copies", {}],
  ["without", WITHOUT_COPIES],
] as const)("a rollback, %s,", ([, way]) => {
  test.for(Object.entries(WORKERS))("leaves a list to %s", async ([, [define, start, wait]], { provision }) => {
    const python = provision(way);
    await run(python, lines(BEGINS, define ?? "", "holder = {'results': results}; other = [1]", start ?? ""));
    await run(python, "sys.before = results, holder");
    const cell = await python.execute(lines(LETS_IT_WORK, "other.clear()", "typo"), rollback);
    expect([cell.rolledBack, cell.notices]).toEqual([
      true,
      ["The cell was rolled back, except for `results` (it is in use by a thread or task, and stays as it is)."],
    ]);
    await run(python, `sys.stop = True\n${wait}`);
    expect(await evaluate(python, "results[-1], results is sys.before[0], holder is sys.before[1], other")).toBe(
      "('last', True, True, [1])",
    );
  });
});

test("a rollback keeps a thread's count, and takes back what the cell assigned for that thread", async ({ python }) => {
  await run(
    python,
    lines(
      "import threading, time",
      "count, step, options = 0, 1, {'pause': 0.001}",
      "def work():",
      "    global count",
      "    while True: count += step; time.sleep(options['pause'])",
      "threading.Thread(target=work, daemon=True).start()",
    ),
  );
  await python.execute(
    "step, options = 10**6, {'pause': 0.002}\nwhile count < step: time.sleep(0.001)\ntypo",
    rollback,
  );
  expect(await evaluate(python, "count >= 10**6, step, options")).toBe("(True, 1, {'pause': 0.001})");
});

describe.runIf(process.platform === "linux" || IS_WINDOWS).for(WAYS)("under a memory limit, %s,", ([, way]) => {
  test.for([
    ["a bytearray", "bytearray(b'x') * 170_000_000"],
    ["a list of objects", "[120] + [bytes([n % 256]) * 10_000 for n in range(17_000)]"],
  ])("a rollback puts back %s of more than half of it", async ([, value], { provision }) => {
    const python = provision({ ...way, history: true, limits: { memoryBytes: 300e6 } });
    await run(python, `big = ${value}\nbalance = 100`);
    const cell = await python.execute("balance = 0; big[0] = 1; 1 / 0", rollback);
    const next = await run(python, "balance, big[0]");
    expect([cell.rolledBack, cell.notices, next.restart, next.result]).toEqual([
      true,
      undefined,
      undefined,
      "(100, 120)",
    ]);
  });
});

test("a rollback that ends its kernel says so, and the next has the state from before the cell", async ({ open }) => {
  const python = open(TIED);
  const crashesOnce = "import os\nif os.path.exists('once'): os.remove('once'); os._exit(3)";
  await run(python, `balance = 100; awkward = [${whenLoaded(crashesOnce)}]`);
  const cell = await python.execute("balance = 0; awkward.clear(); open('once', 'w').close(); 1 / 0", rollback);
  expect([cell.rolledBack, cell.stderr]).toEqual([undefined, expect.stringContaining("could not be rolled back")]);
  expect(await evaluate(python, "balance")).toBe("100");
});

test("among thousands of small variables, an undo replaces only those that changed", async ({ open, resume }) => {
  const python = open({ ...TIED, history: true });
  await run(
    python,
    "import sys\nglobals().update({f'v{n}': {'n': [n]} for n in range(3000)}); alias = v4; holder = [v5]",
  );
  await run(python, "sys.before = id(v0)");
  await run(python, "v1['n'].clear(); del v2; v3 = v6; alias = None; v5.clear()");
  expect(sorted((await python.undo()).restored)).toEqual(["alias", "holder", "v1", "v2", "v3", "v4", "v5", "v6"]);
  const check = "all(globals()[f'v{n}'] == {'n': [n]} for n in range(3000)), alias is v4, holder[0] is v5";
  expect(await evaluate(python, `${check}, id(v0) == sys.before`)).toBe("(True, True, True, True)");
  expect(await evaluate(await resume(python), check)).toBe("(True, True, True)");
});

test("a value with no saved form is lost, and not kept, once the undone cell has assigned its name", async ({
  provision,
}) => {
  const python = provision({ ...TIED, history: true });
  await run(python, "first, second = (n for n in [1]), (n for n in [2])");
  await run(python, "first = None");
  expect(await python.undo()).toMatchObject({ kept: ["second"], failed: [{ name: "first" }] });
});
