import { expect } from "vitest";
import {
  abortCell,
  evaluate,
  failure,
  fetchValue,
  NO_POSIX_SHELL,
  py,
  resourcesOf,
  run,
  skipIf,
  test,
} from "../support/index.js";

test("results come in input order, whichever ends first", async ({ python }) => {
  const code = py`
    import threading
    second_ended = threading.Event()
    parallel(work for work in [lambda: second_ended.wait() and "a", lambda: second_ended.set() or "b"])
  `;
  expect(await evaluate(python, code)).toBe("['a', 'b']");
});

test.for<[number | undefined, number]>([
  [undefined, 4],
  [1, 1],
  [7, 7],
])("with parallelPoolWidth %s, %i run at once", async ([parallelPoolWidth, width], { provision }) => {
  const code = py`
    import threading
    together = threading.Barrier(${width}, timeout=10)
    def work():
        together.wait()
        return threading.get_ident()
    len(set(parallel([work] * ${width * 5})))
  `;
  expect(await evaluate(provision({ parallelPoolWidth }), code)).toBe(`${width}`);
});

test("the earliest failure in the input is raised, after all have ended", async ({ python }) => {
  const code = py`
    import threading, time
    second_failed, ended = threading.Event(), []
    def first():
        second_failed.wait()
        time.sleep(0.02)
        raise ValueError("first")
    def second():
        second_failed.set()
        raise OSError("second")
    parallel([first, second, *[lambda: ended.append(time.sleep(0.03))] * 8])
  `;
  expect(await failure(python, code)).toBe("ValueError: first");
  expect(await evaluate(python, "len(ended)")).toBe("8");
});

test.for<[string, RegExp]>([
  ["parallel([lambda: [][0]])", /^IndexError/],
  ["parallel([lambda: exit(3)])", /^SystemExit/],
  ["parallel([1])", /^TypeError: parallel\(\) takes functions/],
])("%s raises in the cell", async ([code, message], { python }) => {
  expect(await failure(python, code)).toMatch(message);
});

test.for<[string, unknown]>([
  ["parallel([])", []],
  ["parallel([lambda: parallel([lambda: 1] * 5)] * 5)", Array(5).fill(Array(5).fill(1))],
  ["parallel([lambda: asyncio.sleep(0, 1)])", [1]],
  ["[done.output for done in parallel([lambda: bash('echo a')])]", ["a\n"]],
  ["pipeline(range(3), lambda n: n + 1, str)", ["1", "2", "3"]],
  ["pipeline('ab')", ["a", "b"]],
  ["pipeline([], str)", []],
])("%s gives its results", async ([code, expected], { python }) => {
  expect(await fetchValue(python, code)).toEqual(expected);
});

test("what the work prints belongs to the cell", async ({ python }) => {
  const cell = await run(python, "parallel([lambda: print('a\\n', end='')] * 3)");
  expect([cell.stdout, cell.backgroundOutput]).toEqual(["a\na\na\n", undefined]);
});

test("a stage ends for every item before the next begins", async ({ python }) => {
  const code = py`
    import time
    order = []
    pipeline([0.05, 0, 0], lambda delay: order.append(time.sleep(delay) or 1), lambda _: order.append(2))
    order
  `;
  expect(await evaluate(python, code)).toBe("[1, 1, 1, 2, 2, 2]");
});

test("a failing stage keeps the next from starting", async ({ python }) => {
  expect(await failure(python, "later = []\npipeline([1, 0], lambda n: 1 / n, later.append)")).toMatch(/^ZeroDivision/);
  expect(await evaluate(python, "later")).toBe("[]");
});

test.for<[string, string]>([
  ["parallel([work] * 20)", "while True: pass"],
  ["parallel([work] * 20)", "while True: time.sleep(0.01)"],
  // The last shell to set its trap says "ready".
  ["parallel([work] * 20)", "!trap '' INT; echo >> deaf; [ $(wc -l < deaf) -eq 4 ] && echo ready; sleep 600"],
  ["pipeline(range(20), work, work)", "while True: time.sleep(0.01)"],
  ["parallel([lambda: parallel([work] * 20)])", "while True: time.sleep(0.01)"],
  ["parallel([work] * 20)", "return asyncio.sleep(600)"],
])("an abort stops %s in %j, and starts no more", async ([call, body], { python }) => {
  if (body.startsWith("!")) skipIf(...NO_POSIX_SHELL);
  await run(python, "await asyncio.sleep(0)");
  const before = await resourcesOf(python);
  const code = py`
    import threading, time
    started, together = [], threading.Barrier(4, ${body.includes("ready") ? "None" : 'lambda: print("ready")'})
    def work(item=None):
        started.append(1)
        together.wait()
        ${body}
    ${call}
  `;
  const { status, stillRunning, stderr } = await abortCell(python, code);
  expect([status, stillRunning, stderr]).toEqual(["aborted", undefined, ""]);
  await expect.poll(() => resourcesOf(python)).toEqual(before);
  expect(await evaluate(python, "len(started)")).toBe("4");
});
