import { resolve } from "node:path";
import {
  createExecutePythonTool,
  type ExecutePythonToolDefinition,
  type ExecutePythonToolInput,
  type ExecutePythonToolUpdate,
} from "ipython-provisioner/tools";
import { expect } from "vitest";
import { test as base, OWN_VERSION } from "../environment/support.js";
import { deferred, lines, NO_FAST_PIPES, PYTHON, SLEEPS, skipIf, waitUntilGone, whenReady } from "../support/index.js";
import { CRASHES, PNG, SHOWS_IMAGE, textOf } from "./support.js";

const test = base.extend<{ tool: ExecutePythonToolDefinition }>({
  tool: async ({ dir }, use) => {
    await using tool = createExecutePythonTool({ cwd: dir });
    await use(tool);
  },
});

const say = async (tool: ExecutePythonToolDefinition, input: ExecutePythonToolInput) =>
  textOf(await tool.execute("call", input));

function onReady(action: () => void) {
  const hear = whenReady(action);
  return (update: ExecutePythonToolUpdate) => hear(textOf(update));
}

test("the definition is plain data, and starts nothing", ({ tool }) => {
  expect(tool).toMatchObject({ name: "execute_python", executionMode: "sequential" });
  expect(JSON.parse(JSON.stringify(tool.parameters))).toStrictEqual(tool.parameters);
  expect(Object.keys(tool.parameters.properties).join()).toBe(
    "code,packages,python_version,python_executable,timeout,reset",
  );
  expect([tool.parameters.required, tool.kernel.isAlive()]).toEqual([["code"], false]);
});

test("a call gives text, then images, and keeps variables", async ({ tool }) => {
  expect(await say(tool, { code: "total = 7" })).toMatchInlineSnapshot(`"(no output)"`);
  const result = await tool.execute("call", { code: lines("print('hello')", SHOWS_IMAGE, "total") });
  expect(result.content).toEqual([
    { type: "text", text: expect.stringMatching(/^hello\n.*7$/s) },
    { type: "image", data: PNG, mimeType: "image/png" },
  ]);
  expect(result).toMatchObject({
    isError: false,
    details: { status: "ok", exitCode: 0, stdout: "hello\n", variables: ["total"], restarted: false },
  });
});

test("start stages and then output go to onUpdate", async ({ tool }) => {
  const heard = { starting: "", ok: "" };
  await tool.execute("call", { code: "print('hello')" }, undefined, (update) => {
    heard[update.details.status] += textOf(update);
  });
  expect(heard).toEqual({ starting: expect.stringMatching(/^Starting Python kernel/), ok: "hello\n" });
});

test("a failed cell is an error, and says what it changed", async ({ tool }) => {
  await say(tool, { code: "rows = [1]" });
  const result = await tool.execute("call", { code: "rows.append(2)\n1 / 0" });
  expect(result).toMatchObject({ isError: true, details: { status: "error", exitCode: 1 } });
  expect(textOf(result)).toMatch(/^ZeroDivisionError.*changed `rows`/s);
});

test("sys.exit is an error unless its code is 0", async ({ tool }) => {
  const exit = (code: number) => tool.execute("call", { code: `print("done")\nraise SystemExit(${code})` });
  await exit(0);
  expect(await exit(0)).toMatchObject({ isError: false, content: [{ text: expect.stringMatching(/^done\s*$/) }] });
  expect(await exit(2)).toMatchObject({ isError: true, details: { exitCode: 2 } });
});

test("a notice and a flood share one budget", async ({ tool }) => {
  skipIf(...NO_FAST_PIPES);
  await say(tool, { code: "1" });
  const text = await say(tool, { code: "for n in range(50_000): print(n, 'x' * 50)", reset: true });
  expect(text.length).toBeLessThanOrEqual(30_000);
  expect(text).toMatch(/^\[state\] The kernel was restarted.*49999 x/s);
});

test("a new package restarts the kernel and says so, once", async ({ tool }) => {
  await say(tool, { code: "total = 7" });
  const input = { code: "import apple\napple.version, 'total' in globals()", packages: ["apple"] };
  expect(await say(tool, input)).toMatchInlineSnapshot(`
    "[state] The kernel was restarted to add packages. Earlier variables and imports are gone.
    [packages] Added apple.
    ('2.0', False)"
  `);
  expect(await say(tool, input)).toBe("('2.0', False)");
});

test("with keepState a package is added live, and one already imported is named", async ({ dir }) => {
  const tool = createExecutePythonTool({ cwd: dir, keepState: true });
  await using _ = { [Symbol.asyncDispose]: tool.dispose };
  expect(tool.description).toContain("without losing any variables");
  await say(tool, { code: "import apple\ntotal = 7", packages: ["apple"] });
  expect(await say(tool, { code: "total", packages: ["old_pie"] })).toMatchInlineSnapshot(`
    "[packages] Added old_pie.
    [Already imported in another version, which stays until a reset: apple]
    7"
  `);
});

test.for<[Partial<ExecutePythonToolInput>, string]>([
  [{ reset: true }, "because `reset` was set"],
  [{ python_version: OWN_VERSION }, "to change the Python version"],
  [{ python_executable: PYTHON }, "to change the interpreter"],
])("%j restarts the kernel, and the text gives the reason", async ([more, reason], { tool }) => {
  await say(tool, { code: "total = 7" });
  expect(await say(tool, { code: "'total' in globals()", ...more })).toBe(
    `[state] The kernel was restarted ${reason}. Earlier variables and imports are gone.\nFalse`,
  );
});

test("a death gives the output so far, and the next call says that it restarted", async ({ tool }) => {
  await say(tool, { code: "total = 7" });
  const result = await tool.execute("call", { code: CRASHES });
  expect(result).toMatchObject({ isError: true, details: { status: "error", kernelKilled: true } });
  expect(textOf(result)).toMatch(/^halfway\n.*died.*lost.*total/s);
  expect(await say(tool, { code: "1" })).toMatchInlineSnapshot(`
    "[state] The kernel was restarted because the last one died. Earlier variables and imports are gone.
    1"
  `);
});

test("a package that cannot be had is an error that changes nothing", async ({ tool }) => {
  await say(tool, { code: "total = 7" });
  const result = await tool.execute("call", { code: "total = 8", packages: ["aple"] });
  expect(result.isError).toBe(true);
  expect(textOf(result)).toMatch(/^\[state\] The code did not run\. Nothing has changed\.\nStartupError: .*aple/s);
  expect(await say(tool, { code: "total" })).toBe("7");
});

test("an interpreter that cannot be had gets a hint in the tool's own terms", async ({ tool }) => {
  const missing = resolve("/nowhere");
  expect(
    (await say(tool, { code: "1", python_executable: missing })).replace(missing, "/nowhere"),
  ).toMatchInlineSnapshot(`
    "[state] The code did not run. No kernel is running.
    StartupError: Python not found at \`/nowhere\`: there is no such file

    hint: install Python 3.10 or newer, or set \`python_executable\` to one"
  `);
  const text = await say(tool, { code: "1", python_version: "3.99" });
  expect(text).toMatch(/\nhint: check `python_version` and `python_executable`$/);
});

test("an abort during an install changes nothing", async ({ tool, index }) => {
  await say(tool, { code: "total = 7" });
  const [stop, held] = [new AbortController(), index.hold(/berry/)];
  const call = tool.execute("call", { code: "total = 8", packages: ["berry"] }, stop.signal);
  await held.reached;
  stop.abort();
  expect(await call).toMatchObject({ isError: true, details: { status: "aborted" } });
  expect(textOf(await call)).toMatch(/^\[state\] The code did not run\. Nothing has changed\.\n\[aborted\]/);
  expect(await say(tool, { code: "total" })).toBe("7");
});

test("an abort gives the output so far, and keeps the variables", async ({ tool }) => {
  const stop = new AbortController();
  const onUpdate = onReady(() => stop.abort());
  const result = await tool.execute("call", { code: lines("total = 7", SLEEPS) }, stop.signal, onUpdate);
  expect(result).toMatchObject({ isError: true, details: { status: "aborted", timedOut: false } });
  expect(textOf(result)).toMatch(/^ready\n.*keeps its variables/s);
  expect(await say(tool, { code: "total" })).toBe("7");
});

test("the timeout is in seconds, and 0 is none", async ({ tool }) => {
  const result = await tool.execute("call", { code: SLEEPS, timeout: 0.2 });
  expect(result).toMatchObject({ isError: true, details: { status: "aborted", timedOut: true } });
  expect(textOf(result)).toContain("timed out after 200 ms");
  expect(await say(tool, { code: "__import__('time').sleep(0.05) or 1", timeout: 0 })).toBe("1");
});

test("dispose ends a running call and its kernel, for good", async ({ tool }) => {
  const pid = Number(await say(tool, { code: "__import__('os').getpid()" }));
  const ready = deferred();
  const call = tool.execute("call", { code: SLEEPS }, undefined, onReady(ready.resolve));
  await ready.promise;
  await expect(say(tool, { code: "1" })).rejects.toThrow("kernel busy");
  await tool.dispose();
  expect((await call).isError).toBe(true);
  await waitUntilGone(pid);
  await expect(say(tool, { code: "1" })).rejects.toThrow("Kernel has been shut down");
});

test.for<[object, string]>([
  [{ code: undefined }, "Invalid `code`: got undefined"],
  [{ packages: "apple" }, "Invalid `packages`: got 'apple'\n\nhint: it must be an array"],
  [{ packages: [1] }, "Invalid `packages[0]`: got 1"],
  [{ python_version: 3.1 }, "Invalid `python_version`: got 3.1\n\nhint: it must be a version as a string"],
  [{ python_version: "3.12", python_executable: "python3" }, "left out when `python_version` is given"],
  [{ timeout: -1 }, "hint: it must be a number of seconds, 0 or more"],
  [{ reset: "false" }, "Invalid `reset`: got 'false'"],
])("the arguments %j are refused, and start nothing", async ([more, message], { tool }) => {
  await expect(say(tool, { code: "1", ...more })).rejects.toThrow(message);
  expect(tool.kernel.isAlive()).toBe(false);
});

test("null and empty arguments count as left out", async ({ tool }) => {
  const blanks: object = { packages: null, python_version: "", python_executable: "", timeout: null, reset: null };
  expect(await say(tool, { code: "1", ...blanks })).toBe("1");
});
