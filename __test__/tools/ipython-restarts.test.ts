import { KernelBusyAfterInterruptError } from "ipython-provisioner";
import { createIpythonToolDefinition } from "ipython-provisioner/tools";
import { describe, expect, type TestContext, vi } from "vitest";
import {
  lines,
  makeTempDir,
  NO_FROZEN_COPIES,
  removeDir,
  SWALLOWS_INTERRUPTS,
  skipIf,
  suiteOptions,
  TIED,
  writeFile,
} from "../support/index.js";
import { abortWhenReady, type Context, call, say, test } from "./ipython-support.js";
import { CRASHES, textOf } from "./support.js";

const [WAIT, KILL] = ["Wait and preserve state", "Kill kernel and restart"];

type Select = (title: string, choices: string[], options?: { signal?: AbortSignal }) => Promise<string | undefined>;

const asking = (select: Select, hasUI = true): Context => ({ hasUI, ui: { select, setWorkingMessage() {} } });

/** A tool whose kernel has `total`, and is still running an aborted cell until `release()`. */
async function busyTool(onTestFinished: TestContext["onTestFinished"]) {
  const dir = makeTempDir();
  const tool = createIpythonToolDefinition(dir, suiteOptions);
  onTestFinished(async () => {
    await tool.provisioner.kill();
    await tool.dispose();
    removeDir(dir);
  });
  await call(tool, "total = 7");
  await abortWhenReady(tool, SWALLOWS_INTERRUPTS);
  return { tool, release: () => writeFile(dir, "release") };
}

// It takes 6 s for a kernel to count as busy, so these wait together.
describe.concurrent("on a busy kernel", () => {
  test("waiting retries, and keeps the variables", async ({ onTestFinished }) => {
    const { tool, release } = await busyTool(onTestFinished);
    const { signal } = new AbortController();
    const select = vi.fn<Select>(async () => release() && WAIT);
    const result = await tool.execute("call", { code: "total" }, signal, undefined, asking(select));
    expect(select.mock.calls).toEqual([[expect.any(String), [WAIT, KILL], { signal }]]);
    expect(result.details).toMatchObject({ result: "7", kernelRestarted: false });
  });

  test("killing restarts it, and the text opens with what was lost", async ({ onTestFinished }) => {
    const { tool } = await busyTool(onTestFinished);
    const ctx = asking(async () => KILL);
    const stages: string[] = [];
    const code = "'total' in globals()";
    const result = await tool.execute("call", { code }, undefined, (update) => stages.push(textOf(update)), ctx);
    expect(stages).toContain("Starting Python kernel...");
    expect(result.details).toMatchObject({ result: "False", kernelRestarted: true });
    expect(textOf(result)).toMatch(/^<ipython_kernel_reset>.*total.*<\/ipython_kernel_reset>\s+False$/s);
  });

  test("dismissing the dialog throws the busy error, and kills nothing", async ({ onTestFinished }) => {
    const { tool, release } = await busyTool(onTestFinished);
    const ctx = asking(async () => undefined);
    await expect(call(tool, "total", ctx)).rejects.toThrow(KernelBusyAfterInterruptError);
    release();
    expect((await call(tool, "total")).details.result).toBe("7");
  });

  test.for(["no ctx", "a ctx without a UI"])(
    "a call with %s kills and restarts it",
    async (how, { onTestFinished }) => {
      const { tool } = await busyTool(onTestFinished);
      const select = vi.fn<Select>();
      const result = await call(tool, "1 + 1", how === "no ctx" ? undefined : asking(select, false));
      expect(result.details).toMatchObject({ result: "2", kernelRestarted: true });
      expect(select).not.toHaveBeenCalled();
    },
  );
});

test("after a crash the next text opens with what was lost, and only that one", async ({ tool }) => {
  await call(tool, "total = 7");
  expect(await call(tool, CRASHES)).toMatchObject({ isError: true, details: { errorEname: "KernelDied" } });
  const result = await call(tool, "1 + 1");
  expect(result.details.kernelRestarted).toBe(true);
  expect(textOf(result)).toMatchInlineSnapshot(`
    "<ipython_kernel_reset>
    The Python kernel crashed and was restarted before this cell ran.
    Restored: nothing
    Lost: total (no saved state)
    </ipython_kernel_reset>
    2"
  `);
  expect(await say(tool, "1 + 1")).toBe("2");
});

test("where state is kept, it says what was restored and what was not", async ({ define }) => {
  skipIf(...NO_FROZEN_COPIES);
  const tool = define({ ...TIED, history: true });
  await call(tool, lines("total = 7", "rows = (n for n in [1])"));
  await call(tool, CRASHES);
  expect(await say(tool, "total")).toMatchInlineSnapshot(`
    "<ipython_kernel_reset>
    The Python kernel crashed and was restarted before this cell ran.
    Restored: total
    Lost: rows (generator: TypeError: cannot pickle 'generator' object)
    Only variables and common settings were put back, because a socket was open.
    </ipython_kernel_reset>
    7"
  `);
});

test("a restart by the host is told too", async ({ tool }) => {
  await call(tool, "total = 7");
  await tool.provisioner.manager?.restart();
  expect(await say(tool, "1")).toMatch(/^<ipython_kernel_reset>.*total/s);
});
