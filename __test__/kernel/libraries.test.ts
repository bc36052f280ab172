// What works in a plain interpreter works in cells.
import { formatForModel } from "ipython-provisioner";
import { createIpythonToolDefinition } from "ipython-provisioner/tools";
import { expect } from "vitest";
import { evaluate, isPythonFrom, py, run, test, tracebackOf } from "../support/index.js";

test.skipIf(isPythonFrom(14))("sync Playwright works in later cells, awaiting or not", async ({ python }) => {
  await run(python, "from playwright.sync_api import sync_playwright\npw = sync_playwright().start()");
  const cookies = 'pw.request.new_context().storage_state()["cookies"]';
  expect(await evaluate(python, cookies)).toBe("[]");
  const awaiting = `import asyncio\nawait asyncio.sleep(0.001)\nfound = ${cookies}\nawait asyncio.sleep(0.001, found)`;
  expect(await evaluate(python, awaiting)).toBe("[]");
  expect(await evaluate(python, cookies)).toBe("[]");
  await run(python, "pw.stop()");
  expect(await evaluate(python, "asyncio.run(asyncio.sleep(0, 7))")).toBe("7");
});

test.skipIf(isPythonFrom(14))("numba's cache=True compiles a cell's function", async ({ python }) => {
  for (const factor of [3, 4]) {
    await run(python, `import numba\nFACTOR = ${factor}`);
    const code = "@numba.njit(cache=True)\ndef scale(n): return FACTOR * n\nscale(2)";
    expect(await evaluate(python, code)).toBe(`${2 * factor}`);
  }
});

const unittest = (sum: number) => py`
  import unittest
  class T(unittest.TestCase):
      def test_sum(self): self.assertEqual(2 + 2, ${sum})
  unittest.main()
`;

test("a passing unittest.main() is shown as a success, and is not rolled back", async ({ dir, python }) => {
  const cell = await python.execute(unittest(4), { rollbackOnError: true, reportChanges: true });
  expect(cell).toMatchObject({ status: "error", error: { ename: "SystemExit" } });
  expect(formatForModel(cell).text.trim()).toMatch(/Ran 1 test.*\s+OK$/);
  expect(await evaluate(python, "T.__name__")).toBe("'T'");

  const tool = createIpythonToolDefinition(dir, { provisioner: python });
  expect((await tool.execute("call", { code: unittest(4) })).isError).toBe(false);
  expect((await tool.execute("call", { code: unittest(5) })).isError).toBe(true);
});

test("tracebacks keep Python's suggestions", async ({ python }) => {
  for (const [code, name] of [
    ["balance = 1\nbalanse", "balance"],
    ["def f(amount): return amont\nf(1)", "amount"],
    ["import math\nmath.sqr", "sqrt"],
    ["try: [].apend\nexcept Exception as error: raise ValueError from error", "append"],
  ] as const) {
    const cell = await python.execute(code);
    expect(tracebackOf(cell)).toMatch(new RegExp(`Error: .*\\. Did you mean.*'\\.?${name}'`));
    expect(cell.stderr).toBe("");
  }
});

const FAILS = "import sys, traceback\ndef f(n): return 1 / n\nf(0)";
const LOCALS = "dict(sys.last_traceback.tb_next.tb_frame.f_locals)";

test("the last exception stays in sys", async ({ python }) => {
  const failed = await python.execute(FAILS);
  expect(await evaluate(python, `sys.last_type is type(sys.last_value), ${LOCALS}`)).toBe("(True, {'n': 0})");
  expect((await run(python, "traceback.print_last()")).stderr.trim()).toBe(tracebackOf(failed));
});

test("under a memory limit the last exception holds no locals", async ({ provision }) => {
  const python = provision({ limits: { memoryBytes: 2 ** 30 } });
  await python.execute(FAILS);
  expect(await evaluate(python, `sys.last_type.__name__, ${LOCALS}`)).toBe("('ZeroDivisionError', {})");
});
