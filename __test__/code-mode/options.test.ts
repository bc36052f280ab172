import { type CodeMode, createCodemodeTool } from "ipython-provisioner/code-mode";
import { expect } from "vitest";
import { rejection } from "../support/index.js";
import { outputOf, test } from "./support.js";

const execute = () => ({});

test.for<[string, object]>([
  ["tools", { tools: 1 }],
  ["tools[0].name", { tools: [{ name: "", execute }] }],
  ["tools[0].execute", { tools: [{ name: "a" }] }],
  ["tools[0].replay", { tools: [{ name: "a", execute, replay: true }] }],
  ["tools[1].name", { tools: [1, 2].map(() => ({ name: "a", execute })) }],
  ["globals[0].name", { globals: [{ name: "text", execute }] }],
  ["globals[0].name", { globals: [{ name: "a-b", execute }] }],
  ["namespaces[0].prefix", { namespaces: [{ name: "a" }] }],
  ["journal", { journal: {} }],
  ["journal", { journal: "" }],
  ["durability", { durability: "disk" }],
  ["memoryLimitBytes", { memoryLimitBytes: 256 }],
  ["busyLimitMs", { busyLimitMs: -1 }],
  ["python", { python: 3 }],
])("a bad `%s` is refused by the constructor", ([name, options], { open }) => {
  expect(() => open(options)).toThrow(`Invalid \`${name}\`: got `);
});

test.for<[string, (codeMode: CodeMode) => Promise<unknown>]>([
  ["code", (codeMode) => codeMode.run(1 as never)],
  ["runId", (codeMode) => codeMode.run("", { runId: "\ud800" })],
  ["runId", (codeMode) => codeMode.resume("")],
  ["conversationId", (codeMode) => codeMode.run("", { conversationId: "\0" })],
  ["language", (codeMode) => codeMode.run("", { language: "ruby" as never })],
  ["signal", (codeMode) => codeMode.run("", { signal: new AbortController() as never })],
  ["newId", (codeMode) => codeMode.fork("a", "")],
])("a bad `%s` rejects", async ([name, call], { codeMode }) => {
  await expect(call(codeMode)).rejects.toThrow(`Invalid \`${name}\`: got `);
});

test("a script has at most 4 Mi characters", async ({ codeMode }) => {
  await outputOf(codeMode.run(" ".repeat(4 << 20)));
  await expect(codeMode.run(" ".repeat((4 << 20) + 1))).rejects.toThrow("the limit is 4 Mi");
});

test("half of a surrogate pair in a description is replaced", async ({ open }) => {
  const codeMode = open({ tools: [{ name: "a", description: "\ud800 \\ud800", execute }] });
  expect(await outputOf(codeMode.run("return ALL_TOOLS[0].description"))).toBe("\ufffd \\ud800");
});

test("the tool declares the others, and runs either language in its conversation", async ({ codeMode }) => {
  const tool = createCodemodeTool(codeMode, { conversationId: "talk" });
  expect([tool.name, Object.keys(tool.parameters.properties), tool.parameters.required]).toEqual([
    "codemode",
    ["code", "language"],
    ["code"],
  ]);
  expect(tool.description).toContain(codeMode.declarations("javascript"));
  await outputOf(tool.execute("call 1", { code: 'store("k", 7)', language: null as never }));
  expect(await outputOf(tool.execute("call 2", { code: 'load("k")', language: "python" }))).toBe("7");
  expect(await outputOf(codeMode.run('return load("k")', { conversationId: "talk" }))).toBe("7");
});

test("the tool resumes a call that is entered again after a restart", async ({ codeMode, open, kit }) => {
  const params = { code: 'await tools.write({ text: "once" }); return tools.read({ text: "held" })' };
  const first = rejection(createCodemodeTool(codeMode).execute("call 1", params));
  await kit.launched("held");
  await Promise.all([codeMode.close(), first]);
  kit.isHolding = false;
  expect(await outputOf(createCodemodeTool(open()).execute("call 1", params))).toBe("held");
  expect(kit.log).toEqual(["write once", "read held", "read held"]);
});
