// When checkpoints are pickled, and when their processes are ended.
import { describe, expect } from "vitest";
import {
  CAN_BE_EXACT,
  childrenOf,
  evaluate,
  hasFile,
  isBound,
  run,
  supervisorOf,
  test,
  waitUntil,
  whenPickled,
  writeFile,
} from "./support.js";

const FILLS_40_MB = "data = bytearray(b'%d' % len(seen)) * 40_000_000; seen.append(data[0] - 48)";

describe.runIf(CAN_BE_EXACT)("with a history", () => {
  test("nothing is pickled without a snapshotDir", async ({ dir, provision }) => {
    const python = provision({ history: true });
    await run(python, `witness = ${whenPickled("open('pickled', 'w').close()")}`);
    for (let cell = 0; cell < 5; cell++) await run(python, "import time; time.sleep(0.05)");
    await python.undo(2);
    await python.dispose();
    expect(hasFile(dir, "pickled")).toBe(false);
  });

  test("no cell or undo waits for a save, and dispose() saves every checkpoint", async ({ dir, open }) => {
    const python = open({ history: true });
    const held = "import os, time\nopen('began', 'w').close()\nwhile not os.path.exists('go'): sum(range(9999))";
    await run(python, `slow = ${whenPickled(held)}`);
    await waitUntil(() => hasFile(dir, "began"));
    for (let cell = 2; cell <= 8; cell++) await run(python, `x = ${cell}`);
    expect((await python.undo()).exact).toBe(true);
    writeFile(dir, "go");
    await python.dispose();

    const next = open({ history: true });
    expect(await evaluate(next, "x, slow")).toBe("(7, 'loaded')");
    for (let cell = 2; cell <= 8; cell++) {
      await next.checkout(cell);
      expect(await evaluate(next, "x")).toBe(`${cell}`);
    }
  });

  test("an idle kernel keeps one copy, and the other states can still be reached", async ({ dir, provision }) => {
    const python = provision({ history: { idleMs: 200 } });
    const supervisor = await supervisorOf(python, dir);
    for (let cell = 2; cell <= 6; cell++) await run(python, `x = ${cell}`);
    await waitUntil(() => childrenOf(supervisor).length === 2, "only the kernel and one copy to be left");
    expect(await python.checkout(3)).toMatchObject({ exact: false, inexactReason: expect.stringContaining("memory") });
    expect(await evaluate(python, "x")).toBe("3");
    await python.checkout(0);
    expect(await isBound(python, "x")).toBe(false);
  });

  test("the bound on memory holds for all kernels together, and ends the oldest copies", async ({ startHost }) => {
    const host = startHost(
      `const [older, newer] = [provision({ history: true }), provision({ history: true })];
      for (const python of [older, newer]) {
        await python.execute("seen = []");
        for (let cell = 0; cell < 3; cell++) await python.execute(${JSON.stringify(FILLS_40_MB)});
      }
      while ((await older.checkout(2)).exact) {
        await older.checkout(4);
        await new Promise((resolve) => setTimeout(resolve, 200));
      }
      report([(await older.execute("seen, len(data)")).result, (await newer.checkout(3)).exact]);
      await Promise.all([older.dispose(), newer.dispose()]);`,
      { env: { IPYTHON_PROVISIONER_CHECKPOINT_BYTES: "130000000" } },
    );
    expect(await host.next()).toEqual(["([0], 40000000)", true]);
  });

  test("checkpoints bring on no kill under a memory limit", async ({ provision }) => {
    const python = provision({ history: true, limits: { memoryBytes: 200e6 } });
    await run(python, "seen = []");
    for (let cell = 0; cell < 8; cell++) await run(python, `${FILLS_40_MB}\nimport time; time.sleep(0.1)`);
    await python.undo(7);
    expect(await run(python, "seen")).toEqual(expect.objectContaining({ result: "[0]", stderr: "" }));
  });
});
