import { AsyncLocalStorage } from "node:async_hooks";
import type { CodemodeTool } from "ipython-provisioner/code-mode";
import { describe, expect } from "vitest";
import { said } from "./kit.js";
import { bodyOf, failureOf, LANGUAGES, outputOf, shareCodeMode, statusesOf, test } from "./support.js";

const echoed: unknown[] = [];
const giving = (args: { result: object }) => args.result;
const tools: CodemodeTool[] = [
  {
    name: "echo",
    parameters: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
    execute: (args) => said(echoed.push(args) ? args.text : ""),
  },
  { name: "plain", execute: giving },
  { name: "typed", structuredOutputSchema: {}, execute: giving },
  { name: "throws", execute: () => Promise.reject(new Error("thrown")) },
  { name: "huge", execute: () => said("x".repeat(33 << 20)) },
  { name: "my-tool", execute: () => said("mine") },
];
const globals = [
  { name: "same", execute: (value: unknown) => value },
  { name: "broken", execute: () => Promise.reject(new Error("no luck")) },
];
const shared = shareCodeMode({ tools, globals });

const image = { type: "image", data: "AAAA", mimeType: "image/png" };
const text = (text: string) => ({ type: "text", text });

describe.each(LANGUAGES)("in %s", (language) => {
  const pick = (javascript: string, python: string) => (language === "python" ? python : javascript);
  const run = (javascript: string, python: string) => shared.run(pick(javascript, python), { language });

  async function settle(callee: string, args: unknown): Promise<unknown> {
    const json = JSON.stringify(JSON.stringify(args));
    const running = run(
      `try { return { value: await ${callee}(JSON.parse(${json})) } }
       catch (e) { return { message: e.message, structured: e.structuredOutput ?? null } }`,
      `import json\ntry: r = {"value": await ${callee}(json.loads(${json}))}
except ToolError as e: r = {"message": str(e), "structured": e.structured_output}\nr`,
    );
    return JSON.parse(await outputOf(running));
  }

  test.for<[string, string, unknown, object]>([
    ["text, images dropped", "plain", { output: [text("a"), image, text("b")] }, { value: "a\nb" }],
    ["no output", "plain", { output: [] }, { value: "" }],
    ["a value without a schema", "plain", { output: [text("a")], structuredOutput: 1 }, { value: "a" }],
    ["an error", "plain", { output: [text("bad")], isError: true }, { message: "bad", structured: "bad" }],
    ["a value", "typed", { output: [text("a")], structuredOutput: { n: [1] } }, { value: { n: [1] } }],
    ["null as its value", "typed", { structuredOutput: null }, { value: null }],
    ["an error with a value", "typed", { structuredOutput: 0, isError: true }, { value: 0 }],
    ["an error with no value", "typed", { output: [text("bad")], isError: true }, { message: "bad", structured: null }],
    ["no value", "typed", {}, { message: "Tool typed gave no structured output", structured: null }],
    ["a throw", "throws", {}, { message: "thrown", structured: "thrown" }],
    ["no result", "plain", 7, { message: "Tool plain ran, but gave 7 in place of { output: blocks }" }],
    ["33 MiB", "huge", {}, { message: "The call ran, but its result is past the limit of 32 MiB" }],
  ])("a tool that gives %s", async ([, name, result, expected]) => {
    expect(await settle(`tools.${name}`, { result })).toMatchObject(expected);
  });

  test("arguments that do not fit never reach the tool", async () => {
    echoed.length = 0;
    expect(await settle("tools.echo", { text: 1 })).toMatchObject({
      message: 'Invalid arguments for tool echo: args/text: Instance type "number" is invalid. Expected "string".',
    });
    expect(echoed).toEqual([]);
  });

  test("a global passes JSON both ways, and throws", async () => {
    expect(await settle("same", { a: [1, null] })).toEqual({ value: { a: [1, null] } });
    expect(await settle("broken", 1)).toEqual({ message: "no luck", structured: null });
  });

  test("a global's undefined stays undefined", async () => {
    const running = run(
      "return [await same() === undefined, await same(null)]",
      "[await same() is None, await same(None)]",
    );
    expect(await outputOf(running)).toBe("[true,null]");
  });

  test("a tool whose name is no identifier has both spellings", async () => {
    const calls = '[await tools.my_tool(), await tools["my-tool"]()]';
    expect(await outputOf(run(`return ${calls}`, calls))).toBe('["mine","mine"]');
  });

  test("an unknown tool suggests near names", async () => {
    const [name, search] = [pick("TypeError", "AttributeError"), pick("searchTools", "search_tools")];
    expect(await failureOf(run("tools.ecoh()", "tools.ecoh()"))).toBe(
      `${name}: tools.ecoh does not exist. Did you mean tools.echo?`,
    );
    expect(await failureOf(run("tools.zzz()", "tools.zzz()"))).toBe(
      `${name}: tools.zzz does not exist. Look in ALL_TOOLS, or call ${search}(query).`,
    );
  });

  test("calls are listed by id, which globals share without being listed", async () => {
    const { details } = await run(
      'await tools.echo({ text: "a" }); await same(1); await tools.throws()',
      'await tools.echo(text="a"); await same(1); await tools.throws()',
    );
    const durationMs = expect.any(Number);
    expect(details).toEqual({
      calls: [
        { id: 1, name: "echo", args: '{"text":"a"}', status: "ok", durationMs },
        { id: 3, name: "throws", args: "{}", status: "error", durationMs, error: "thrown" },
      ],
    });
  });

  test("a script that waits with no call open fails at once", async () => {
    expect(
      await failureOf(run("await same(); await new Promise(() => {})", "await same(); await asyncio.Future()")),
    ).toBe("Error: The script waits for something that can never happen: it has no call open");
  });

  test("half of a surrogate pair passes through calls, and spoils no output", async () => {
    echoed.length = 0;
    const result = await run(
      'const s = await same(await tools.echo({ text: "a\\ud800" })); text(s.charCodeAt(1)); text(s); console.log(s); store(s, s); searchTools(s); describeTool(s); throw new Error(s)',
      's = await same(await tools.echo(text="a\\ud800")); text(ord(s[1])); text(s); print(s); store(s, s); search_tools(s); describe_tool(s); raise Exception(s)',
    );
    const shown = pick("a\ufffd", "a\\ud800");
    expect(echoed).toEqual([{ text: "a\ud800" }]);
    expect(bodyOf(result)).toContain(
      `55296\n==> text 2/2 <==\n${shown}\n<console_output>\n${shown}\n</console_output>\n${pick("Error", "Exception")}: ${shown}\n`,
    );
    const result2 = { output: [text("\udc00")], isError: true };
    expect(await settle("tools.plain", { result: result2 })).toMatchObject({ message: "\ufffd" });
  });

  test("calls run together, and those still running at the end are aborted", async ({ codeMode, kit }) => {
    const running = codeMode.run(
      pick(
        'return Promise.race([tools.write({ text: "held 1" }), tools.read({ text: "held 2" })])',
        'await next(asyncio.as_completed([tools.write(text="held 1"), tools.read(text="held 2")]))',
      ),
      { language, runId: "run" },
    );
    (await kit.launched("held 2")).finish();
    expect(await outputOf(running)).toBe("held 2");
    expect(statusesOf(await running)).toEqual(["1 write cancelled", "2 read ok"]);
    expect(kit.launches.map(({ signal, idempotencyKey }) => [signal.aborted, idempotencyKey])).toEqual([
      [true, "run/1"],
      [false, "run/2"],
    ]);
  });

  test("a call that is made as the script ends is never launched", async ({ codeMode, kit }) => {
    const code = pick("tools.write()", "asyncio.ensure_future(tools.write())\nawait asyncio.sleep(0)");
    expect(statusesOf(await codeMode.run(code, { language }))).toEqual(["1 write cancelled"]);
    expect(kit.log).toEqual([]);
  });
});

test("a function of tools is read when a run starts", async ({ open }) => {
  let name = "first";
  const codeMode = open({ tools: () => [{ name, execute: () => said("") }] });
  expect(await outputOf(codeMode.run("return Object.keys(tools)"))).toBe('["first"]');
  name = "second";
  expect(await outputOf(codeMode.run("return Object.keys(tools)"))).toBe('["second"]');
});

test("a tool runs in the async context of the run's caller", async ({ open }) => {
  const context = new AsyncLocalStorage<string>();
  const codeMode = open({ tools: [{ name: "who", execute: () => said(String(context.getStore())) }] });
  expect(await outputOf(context.run("me", () => codeMode.run("return tools.who()")))).toBe("me");
});
