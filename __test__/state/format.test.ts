// Each store was written by the first release of its format, on Python 3.11. Every later release must open them, so they
// are never rewritten.
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { copyTree, IS_WINDOWS } from "../support/index.js";
import { test as base, evaluate, namesOf } from "./support.js";

const WITH_CODE = ["Point", "counter", "point", "scaled", "step"];

const testWith = (version: string) =>
  base.extend<{ store: string }>({
    store: async ({ dir }, use) => {
      await copyTree(fileURLToPath(new URL(`stores/${version}`, import.meta.url)), `${dir}/state`);
      await use(`${dir}/state`);
    },
  });
const test = testWith("v1");

test("a version 1 store gives back its data and surroundings", async ({ open }) => {
  const python = open();
  const facts = [
    "rows == [1, 2, 3]",
    'alias is rows is holder["rows"]',
    'holder["café"] == co.Counter("aab")',
    "left[0] is right[0]",
    '_private == b"bytes"',
    'bytes(buffer) == b"x" * 70_000',
    'report.__name__ == "log"',
    'os.environ["STORED_BY"] == "version 1"',
    "random.random() == random.Random(7).random()",
    'xml.dom.minidom.__name__ == "xml.dom.minidom"',
  ];
  for (const fact of facts) expect(await evaluate(python, fact), fact).toBe("True");
});

test("a version 1 store gives back its code on its own Python, and names it on another", async ({ open }) => {
  const python = open();
  const isSamePython = (await evaluate(python, "__import__('sys').version_info[:2] == (3, 11)")) === "True";
  expect(namesOf(python.lastRestore?.failed)).toEqual([...(isSamePython ? [] : WITH_CODE), "numbers"].sort());
  if (!isSamePython) return;
  const results = await evaluate(python, "point, isinstance(point, Point), colour is Colour.RED, step(), scaled(2)");
  expect(results).toBe("(Point(x=3, tags=[]), True, True, 2, 6)");
});

test("a version 1 store gives back its history", async ({ open }) => {
  const kernel = await open({ history: true }).ensure();
  expect((await kernel.checkpoints()).map(({ cell, status }) => [cell, status])).toEqual([
    [1, "ok"],
    [2, "ok"],
    [3, "ok"],
  ]);
  await kernel.undo();
  expect(await evaluate(kernel, "rows")).toBe("[1, 2]");
});

test("each name by which a version 1 pickle can refer to the prelude still loads", async ({ python }) => {
  await python.execute("import asyncio, os, pickle, rlm, sys, threading");
  const live = {
    "host.calls:host_request": "rlm.host_request",
    "host.mcp:call_tool": "rlm.mcp.call_tool",
    "host.rlm:RLMModel": "rlm.RLMModel",
    "kernel.event_loop:_run_anywhere": "asyncio.run",
    "kernel.retries:_on_unraisable": "sys.unraisablehook",
    "output.ownership:current": 'threading.Thread.start.__globals__["current"]',
    // No function of `os` that was pickled on Linux loads on Windows.
    ...(!IS_WINDOWS && { "script.system:system": "os.system" }),
    "shell.handle:BashResult": "rlm.BashResult",
  };
  for (const [name, value] of Object.entries(live)) {
    const stored = `b"c_ipython_provisioner.${name.replace(":", "\\n")}\\n."`;
    expect(await evaluate(python, `pickle.loads(${stored}) is ${value}`), name).toBe("True");
  }
});

testWith("v2")("a version 2 store gives back its values, settings and history", async ({ open }) => {
  const python = open({ history: true });
  const first = await python.execute("1");
  // Its newest snapshot is that of a rolled-back cell, whose host then died in the next one.
  expect(first).toMatchObject({ executionCount: 5, restart: { lost: [], asOfCell: 2, missingCells: 1 } });
  const facts = [
    "all(globals()[f'v{n}'] == [n] for n in range(300))",
    "np.shares_memory(view, array) and view.tolist() == [0, 2, 4]",
    "window.obj is buffer and bytes(window) == b'bc'",
    "item is soup.li and str(soup) == '<ul><li>é</li></ul>'",
    "leaf.getparent() is tree and leaf.text == 'text'",
    "db.in_transaction and db.execute('select * from t').fetchall()[0]['n'] == 1",
    "match.group(1) == 'b' and list(keys) == ['a'] and keys.mapping['a'] is table['a']",
    "decimal.getcontext().prec == 50 and np.get_printoptions()['precision'] == 2",
  ];
  for (const fact of facts) expect(await evaluate(python, fact), fact).toBe("True");
  await python.checkout(3);
  expect(await evaluate(python, "v7")).toBe("[]");
});
