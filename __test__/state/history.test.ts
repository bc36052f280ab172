import type { KernelClient } from "ipython-provisioner";
import { expect } from "vitest";
import { abortCell, evaluate, run, SWALLOWS_INTERRUPTS, startCell, test } from "../support/index.js";

const ENDINGS: [string, string, (kernel: KernelClient) => Promise<unknown>][] = [
  ["crashed", "error", (kernel) => kernel.execute("x = 0\nimport os\nos._exit(1)")],
  [
    "was killed for not stopping",
    "aborted",
    (kernel) => abortCell(kernel, `x = 0\n${SWALLOWS_INTERRUPTS}`, { killAfterMs: 50 }),
  ],
  [
    "was killed on request",
    "error",
    async (kernel) => {
      await kernel.snapshotState();
      const { done } = await startCell(kernel, `x = 0\n${SWALLOWS_INTERRUPTS}`);
      await Promise.all([kernel.kill(), done]);
    },
  ],
  ["was rolled back", "error", (kernel) => kernel.execute("x = 0\n1 / 0", { rollbackOnError: true })],
];

test.for(ENDINGS)(
  "a cell that %s is one step of the history, also after a resume",
  async ([, status, end], { provision }) => {
    const options = { history: true, snapshotDir: "store" };
    const first = provision(options);
    const kernel = await first.ensure();
    await run(kernel, "x = 1");
    await run(kernel, "x = 2");
    await end(kernel);
    await first.dispose();

    const resumed = await provision(options).ensure();
    expect((await resumed.checkpoints()).map((it) => [it.cell, it.status])).toEqual([
      [1, "ok"],
      [2, "ok"],
      [3, status],
    ]);
    expect(await resumed.execute("x += 1\nx")).toMatchObject({ executionCount: 4, result: "3" });
    await resumed.undo(2);
    expect(await evaluate(resumed, "x")).toBe("2");
    await resumed.undo(2);
    expect(await evaluate(resumed, "x")).toBe("1");
  },
);
