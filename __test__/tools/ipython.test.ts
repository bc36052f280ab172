import { AsyncLocalStorage } from "node:async_hooks";
import {
  createIpythonTool,
  type IpythonToolDetails,
  type IpythonToolInput,
  imageBlocksFromAttachments,
} from "ipython-provisioner/tools";
import { expect, onTestFinished, vi } from "vitest";
import { deferred, lines, py, SLEEPS, waitForFile, waitUntilGone, writeFile } from "../support/index.js";
import { abortWhenReady, type Context, call, say, test, type Update } from "./ipython-support.js";
import { PNG, SHOWS_IMAGE, textOf } from "./support.js";

const emit = (kind: string, payload: object) =>
  `__import__("rlm").emit({"application/vnd.prime-agent.${kind}+json": ${JSON.stringify(payload)}})`;

const MESSAGE = { id: "m1", message: "hello", deliveryStatus: "queued", target: { sessionId: "s" } };

const showing = (setWorkingMessage: (message?: string) => void): Context => ({
  hasUI: true,
  ui: { setWorkingMessage, select: async () => undefined },
});

test("the definition is plain data, and starts nothing", ({ tool }) => {
  expect(tool).toMatchObject({
    name: "ipython",
    label: expect.any(String),
    promptSnippet: expect.any(String),
    executionMode: "sequential",
    parameters: { type: "object", required: ["code"] },
  });
  expect(JSON.parse(JSON.stringify(tool.parameters))).toStrictEqual(tool.parameters);
  expect(Object.keys(tool.parameters.properties)).toEqual(["code", "timeout"]);
  expect(tool.provisioner.captureKernelState().snapshot.state).toBe("unobserved");
});

test("createIpythonTool works with no ctx, and dispose ends its kernel", async ({ dir }) => {
  const tool = createIpythonTool(dir);
  onTestFinished(() => tool.dispose());
  await tool.execute("first", { code: "import os" });
  const pid = Number(textOf(await tool.execute("second", { code: "os.getpid()" })));
  await tool.dispose();
  await waitUntilGone(pid);
});

test("a tool that is given a provisioner shares its variables", async ({ define, python }) => {
  await python.execute("total = 7");
  expect(await say(define({ provisioner: python }), "total")).toBe("7");
});

test("a result has text, then images, and the cell's details", async ({ tool }) => {
  const diff = emit("diff", { path: "a.py", old_str: "1", new_str: "2" });
  const code = lines("import sys", "print('out')", "print('err', file=sys.stderr)", SHOWS_IMAGE, diff);
  const { content, details, isError } = await call(tool, lines(code, emit("agent-message", MESSAGE), "42"));
  expect(content).toEqual([
    { type: "text", text: expect.stringMatching(/out\n.*42$/s) },
    { type: "image", data: PNG, mimeType: "image/png" },
  ]);
  expect(isError).toBe(false);
  expect(details satisfies IpythonToolDetails).toMatchObject({
    status: "ok",
    durationMs: expect.any(Number),
    stdout: "out\n",
    stderr: "err\n",
    result: "42",
    diffs: [{ path: "a.py", oldStr: "1", newStr: "2" }],
    attachments: [{ mimeType: "image/png", data: PNG }],
    sentAgentMessages: [MESSAGE],
    kernelRestarted: false,
  });
});

test("an exception is an error, and the text says what the cell changed", async ({ tool }) => {
  await call(tool, "rows = [1]");
  const result = await call(tool, "rows.append(2)\n1 / 0");
  expect(result).toMatchObject({
    isError: true,
    details: { status: "error", errorEname: "ZeroDivisionError", error: { evalue: "division by zero" } },
  });
  expect(textOf(result)).toMatch(/^ZeroDivisionError.*changed `rows`/s);
});

test("an abort is an error, with the output so far", async ({ tool }) => {
  const result = await abortWhenReady(tool, lines("total = 7", SLEEPS));
  expect(result).toMatchObject({ isError: true, details: { status: "aborted", stdout: "ready\n" } });
  expect(await say(tool, "total")).toBe("7");
});

test("an abort during the start is a result, and clears the working message", async ({ define }) => {
  const tool = define({ bootstrapCode: waitForFile("never") });
  const stop = new AbortController();
  const show = vi.fn(() => stop.abort());
  const result = await tool.execute("call", { code: "1" }, stop.signal, undefined, showing(show));
  expect(result).toMatchObject({ isError: true, details: { status: "aborted" } });
  expect(show.mock.lastCall?.at(0)).toBeUndefined();
});

test("background text comes under its own heading", async ({ define }) => {
  const result = await call(define({ bootstrapCode: "print('from the start')" }), "1");
  expect(textOf(result)).toContain("[background output (unattributed)]\nfrom the start");
  expect(result.details.backgroundOutput).toBe("from the start\n");
});

test("the timeout is in seconds: 600 by default, and none at 0", async ({ tool }) => {
  const result = await call(tool, { code: SLEEPS, timeout: 0.2 });
  expect(result).toMatchObject({ isError: true, details: { status: "aborted" } });
  expect(textOf(result)).toContain("timed out after 200 ms");

  const execute = vi.spyOn(tool.provisioner, "execute");
  await call(tool, "1");
  await call(tool, { code: "1", timeout: 0 });
  expect(execute.mock.calls.map(([, options]) => options?.timeoutMs)).toEqual([600_000, 0]);
});

test("start stages go to onUpdate and to the working message, which is then cleared", async ({ tool }) => {
  const stages = ["Starting Python kernel...", "Preparing Python runtime..."];
  const updates: Update[] = [];
  const shown: (string | undefined)[] = [];
  const ctx = showing((message) => shown.push(message));
  await tool.execute("first", { code: "1" }, undefined, (update) => updates.push(update), ctx);
  expect(shown).toEqual([...stages, undefined]);
  await tool.execute("second", { code: "1" }, undefined, (update) => updates.push(update), ctx);
  expect(updates).toEqual(
    stages.map((text) => ({ content: [{ type: "text", text }], details: { status: "starting" } })),
  );
});

test("a start that fails rejects, and clears the working message", async ({ define }) => {
  const shown: (string | undefined)[] = [];
  const ctx = showing((message) => shown.push(message));
  await expect(call(define({ bootstrapCode: "1 / 0" }), "1", ctx)).rejects.toThrow("ZeroDivisionError");
  expect([shown.at(0), shown.at(-1)]).toEqual(["Starting Python kernel...", undefined]);
});

test("a working message that throws costs neither the call nor an update", async ({ tool }) => {
  const ctx = showing(() => {
    throw new Error("The session has ended");
  });
  const onUpdate = vi.fn();
  expect(textOf(await tool.execute("call", { code: "6 * 7" }, undefined, onUpdate, ctx))).toBe("42");
  expect(onUpdate).toHaveBeenCalledTimes(2);
});

test("each new chunk of output goes to onUpdate while the cell runs", async ({ tool, dir }) => {
  await call(tool, "import os");
  const updates: Update[] = [];
  const code = lines('os.write(1, b"one")', waitForFile("go"), 'os.write(2, b"two")');
  await tool.execute("call", { code }, undefined, (update) => {
    updates.push(update);
    writeFile(dir, "go");
  });
  expect(updates).toEqual(
    ["one", "two"].map((text) => ({ content: [{ type: "text", text }], details: { status: "ok" } })),
  );
});

test.for(["its own", "a given"])(
  "with %s provisioner, recovery reads run in their call's scope and follow the images",
  async (whose, { define, provision }) => {
    const scope = new AsyncLocalStorage<number>();
    const hostHandlers = { prime_context: async () => ({ status: "ok", scope: scope.getStore(), results: ["old"] }) };
    let calls = 0;
    const tool = define({
      ...(whose === "a given" ? { provisioner: provision({ hostHandlers }) } : { hostHandlers }),
      captureNativeRecoveryScope() {
        const number = ++calls;
        return (read) => scope.run(number, read);
      },
    });
    for (const number of [1, 2]) {
      const { content, details } = await call(tool, lines("await rlm.prime_context({})", SHOWS_IMAGE));
      expect(content.map(({ type }) => type)).toEqual(["text", "image", "text"]);
      expect(JSON.parse(textOf({ content: content.slice(2) }))).toEqual({
        status: "ok",
        scope: number,
        results: ["old"],
      });
      expect(details.nativeRecoveries).toEqual([{ status: "ok", scope: number }]);
    }
  },
);

test("a late message comes with the id of the call that sent it", async ({ define, python, dir }) => {
  const late = deferred<unknown>();
  const tool = define({ provisioner: python, onLateSentAgentMessage: (...args) => late.resolve(args) });
  const code = py`
    import threading
    def later():
        ${waitForFile("go")}
        ${emit("agent-message", MESSAGE)}
    threading.Thread(target=later).start()
  `;
  await tool.execute("sender", { code });
  await tool.execute("bystander", { code: "1" });
  writeFile(dir, "go");
  expect(await late.promise).toEqual(["sender", MESSAGE]);
});

test.for<[unknown, string]>([
  [undefined, "got undefined"],
  [{}, "Invalid `code`: got undefined"],
  [{ code: "1", timeout: "60" }, "Invalid `timeout`: got '60'"],
  [{ code: "1", timeout: -1 }, "Invalid `timeout`: got -1"],
])("the arguments %j are refused, and start nothing", async ([input, message], { tool }) => {
  await expect(call(tool, input as IpythonToolInput)).rejects.toThrow(message);
  expect(tool.provisioner.hasRunningKernel).toBe(false);
});

test("a null argument counts as left out", async ({ tool }) => {
  expect(await say(tool, { code: "1", timeout: null, undo: null } as unknown as IpythonToolInput)).toBe("1");
});

test("imageBlocksFromAttachments drops what is not an image", () => {
  const attachments = [
    { mimeType: "application/pdf", data: "YWJj" },
    { mimeType: "image/png", data: PNG, path: "a.png" },
  ];
  expect(imageBlocksFromAttachments(attachments)).toStrictEqual([{ type: "image", data: PNG, mimeType: "image/png" }]);
  expect(imageBlocksFromAttachments()).toEqual([]);
});
