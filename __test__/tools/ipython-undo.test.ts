import { expect } from "vitest";
import { NO_FROZEN_COPIES, seeded, skipIf } from "../support/index.js";
import { call, say, test } from "./ipython-support.js";

test("undo is offered only with history, even that of a given provisioner", ({ define, provision, tool }) => {
  const tools = [tool, define({ history: true }), define({ provisioner: provision({ history: true }) })];
  expect(tools.map(({ parameters }) => "undo" in parameters.properties)).toEqual([false, true, true]);
});

test("undo comes before the code, and says what it did", async ({ define }) => {
  skipIf(...NO_FROZEN_COPIES);
  const tool = define({ history: true });
  await call(tool, "rows = [1]");
  await call(tool, "rows.append(2)\nextra = 1");
  expect(await say(tool, { undo: 1, code: "rows" })).toMatchInlineSnapshot(`
    "[undo] Restored: rows. Removed: extra. Files and other outside effects are not undone.
    [1]"
  `);
});

test("an undo with no code adds no step, so the next goes further back", async ({ define }) => {
  const tool = define({ history: true });
  for (const number of [1, 2, 3]) await call(tool, `total = ${number}`);
  expect((await call(tool, { undo: 1, code: "" })).isError).toBe(false);
  expect((await call(tool, { undo: 1, code: "total" })).details.result).toBe("1");
});

test.for([
  [true, 5],
  [true, -1],
  [true, 0.5],
  [false, 1],
] as const)("with history %s, an undo of %d rejects and runs no code", async ([history, undo], { define }) => {
  const tool = define({ history });
  await call(tool, "total = 7");
  await expect(call(tool, { undo, code: "total = 8" })).rejects.toThrow(/undo|history/i);
  expect(await say(tool, "total")).toBe("7");
});

test("the line about an undo counts toward the budget", async ({ define }) => {
  const tool = define({ history: true, maxChars: 2000 });
  await call(tool, "globals().update({f'variable_{n}': n for n in range(40)})");
  const text = await say(tool, { undo: 1, code: "print(*range(5000))" });
  expect(text).toMatch(/^\[undo\] Removed: .* and 10 more\..* 4999$/s);
  expect(text.length).toBeLessThanOrEqual(2000);
});

test("an undo that goes back too far advises only what a model can do", async ({ define }) => {
  await expect(call(define({ history: true }), { undo: 2, code: "" })).rejects.toThrow(/\nhint: undo fewer$/);
});

test.for([1, 2, 3])("undos count the cells that crashed too (seed %d)", async (seed, { define }) => {
  const [tool, below] = [define({ history: true }), seeded(seed)];
  const endings = ["", "", "1 / 0", "__import__('os')._exit(1)"];
  await call(tool, "effects = []");
  // Each cell that has not been undone, with the effect that it left.
  const cells: number[][] = [];
  for (let n = 0; n < 14; n++) {
    const undo = below(3) === 0 ? Math.min(cells.length, 1 + below(3)) : 0;
    cells.length -= undo;
    const ending = endings[below(endings.length)] ?? "";
    const { details } = await call(tool, { undo, code: `print(effects); effects.append(${n})\n${ending}` });
    expect(JSON.parse(details.stdout ?? "")).toEqual(cells.flat());
    cells.push(ending.includes("_exit") ? [] : [n]);
  }
});
