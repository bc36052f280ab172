// A file of full output that a model was told of stays readable when its conversation gets another provisioner.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { PythonKernel } from "ipython-provisioner";
import { createNotebookTool } from "ipython-provisioner/tools";
import { describe, expect, onTestFinished } from "vitest";
import { hasBubblewrap } from "../confinement/bubblewrap.js";
import { stubTemp } from "../support/index.js";
import { printed, test } from "./support.js";

const LONG = 'print("x" * 99_999)';
const fileIn = (text: string) => /full output: (.+?\.\w+)\s/.exec(text)?.[1] ?? text;
const lengthOf = (path: string) => `len(open(${JSON.stringify(path)}).read())`;

describe.for(hasBubblewrap ? [false, true] : [false])("with sandbox: %s", (sandbox) => {
  test.for([0, 1])("it outlasts an eviction and goes at the release, with %i spares", async (spares, { manage }) => {
    const manager = manage({ sandbox, spares, maxKernels: 1 });
    const ada = await manager.get("ada");
    const file = fileIn((await ada.execute(LONG)).stdout);
    const bob = await manager.get("bob");
    expect(await printed(bob, `__import__("os").path.exists(${JSON.stringify(file)})`)).toBe(
      sandbox ? "False" : "True",
    );
    expect(await printed(ada, lengthOf(file))).toBe("100000");
    await manager.release("ada");
    expect(existsSync(file)).toBe(false);
  });

  test("under `snapshotRoot`, a later manager's cells can read it", async ({ manage, dir }) => {
    const options = { sandbox, snapshotRoot: join(dir, "state") };
    const first = manage(options);
    const file = fileIn((await (await first.get("ada")).execute(LONG)).stdout);
    await first.shutdownAll();
    expect(await printed(await manage(options).get("ada"), lengthOf(file))).toBe("100000");
  });

  test("it is the conversation's even if the eviction comes before the result is cut", async ({ manage }) => {
    let waiting: Promise<unknown> | undefined;
    const invite = () => {
      waiting = manager.get("bob");
    };
    const manager = manage({ sandbox, maxKernels: 1, tools: { invite } });
    const ada = await manager.get("ada");
    const context = { sessionID: "ada", ask: async () => {}, metadata() {} };
    const code = "tool.invite()\nfor n in range(9000): print(n)";
    const file = fileIn((await createNotebookTool({ manager }).execute({ code }, context)).output);
    expect(ada.ready).toBe(false);
    await waiting;
    expect(Number(await printed(ada, lengthOf(file)))).toBeGreaterThan(43_000);
    await manager.release("ada");
    expect(existsSync(file)).toBe(false);
  });

  test("it outlasts a PythonKernel's restart, and goes at its shutdown", async ({ dir }) => {
    const kernel = new PythonKernel({ cwd: dir, sandbox });
    onTestFinished(async () => void (await kernel.shutdown()));
    const file = fileIn((await kernel.execute({ code: LONG })).stdout);
    expect((await kernel.execute({ code: lengthOf(file), reset: true })).displays).toEqual(["100000"]);
    await kernel.shutdown(30_000);
    expect(existsSync(file)).toBe(false);
  });
});

test.runIf(hasBubblewrap)("a PythonKernel's sandboxed cells cannot change it, even under `cwd`", async ({ dir }) => {
  stubTemp(dir);
  const kernel = new PythonKernel({ cwd: dir, sandbox: true });
  onTestFinished(async () => void (await kernel.shutdown()));
  const file = fileIn((await kernel.execute({ code: LONG })).stdout);
  const { error } = await kernel.execute({ code: `open(${JSON.stringify(file)}, "w")` });
  expect([file.startsWith(dir), error?.value]).toEqual([true, expect.stringContaining("Read-only")]);
});
