import { createExecutePythonTool, createIpythonTool, createNotebookTool } from "ipython-provisioner/tools";
import { expect } from "vitest";
import { test } from "../manager/support.js";
import { SLEEPS } from "../support/index.js";

const maxTimeoutMs = 200;

test.for([{}, { timeoutMs: 0 }, { timeoutMs: 600_000 }, { maxTimeoutMs: 600_000 }])(
  "maxTimeoutMs stops a cell that has the options %j",
  async (options, { provision }) => {
    const cell = await provision({ maxTimeoutMs }).execute(SLEEPS, options);
    expect([cell.timedOut, cell.notices?.join()]).toEqual([true, expect.stringMatching(/0\.2 s|200 ms/)]);
  },
);

test("it bounds the expression of a `get` too", async ({ provision }) => {
  await expect(provision({ maxTimeoutMs }).get("__import__('time').sleep(600)")).rejects.toMatchObject({
    code: "TIMED_OUT",
  });
});

test.for([0, 9999])(
  "no tool's `timeout: %i` gets past it, and each says so",
  async (timeout, { dir, manage, provision, signal }) => {
    const input = { code: SLEEPS, timeout };
    for (const tool of [
      createIpythonTool(dir, { maxTimeoutMs }),
      createIpythonTool(dir, { provisioner: provision(), maxTimeoutMs }),
      createExecutePythonTool({ cwd: dir, maxTimeoutMs }),
    ]) {
      expect(JSON.stringify(tool.parameters)).toContain("0.2 by default, 0.2 at most");
      expect((await tool.execute("id", input).finally(tool.dispose)).details.status).toBe("aborted");
    }
    const manager = manage({ maxTimeoutMs });
    const notebook = createNotebookTool({ manager });
    const ctx = { sessionID: "ann", abort: signal, ask: async () => {}, metadata() {} };
    expect(JSON.stringify(notebook.parameters)).toContain("from 200 to 200");
    expect((await notebook.execute(input, ctx)).metadata.ok).toBe(false);
    await expect((await manager.get("ann")).execute(SLEEPS, { timeout })).rejects.toMatchObject({ code: "TIMED_OUT" });
  },
);
