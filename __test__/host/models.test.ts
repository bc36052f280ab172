import { expect } from "vitest";
import { failure, fetchValue, recordingHandler, run, test } from "../support/index.js";

test.for<[string, object]>([
  ["completion('p')", { prompt: "p", opts: {} }],
  ["completion('p', 'default', None, None)", { prompt: "p", opts: {} }],
  [
    "completion('p', 'small', 'be brief', {'type': 'string'}, temperature=0)",
    { prompt: "p", opts: { model: "small", system: "be brief", schema: { type: "string" }, temperature: 0 } },
  ],
  ["agent('p')", { prompt: "p", agent: "task" }],
  [
    "agent('p', agent='scout', model='m', label='l', schema={}, isolated=True, apply=False, merge=False)",
    { prompt: "p", agent: "scout", model: "m", label: "l", schema: {}, isolated: true, apply: false, merge: false },
  ],
  ["output('a')", { ids: ["a"], format: "raw" }],
  ["output('a', 'b', format='tail', offset=0, limit=5)", { ids: ["a", "b"], format: "tail", offset: 0, limit: 5 }],
])("%s sends what was given, and no other default", async ([call, payload], { provision }) => {
  const { handler, payloads } = recordingHandler({ text: "1" });
  await run(provision({ hostHandlers: { [call.slice(0, call.indexOf("("))]: handler } }), call);
  expect(payloads).toStrictEqual([payload]);
});

test.for<[string, unknown, unknown]>([
  ["completion('p')", { text: "t" }, "t"],
  ["completion('p')", { text: "t", value: { a: 1 } }, { a: 1 }],
  ["completion('p')", { text: "t", value: false }, false],
  ["completion('p')", "bare", "bare"],
  ["completion('p')", [1], [1]],
  ["agent('p')", { text: "t", data: 1 }, "t"],
  ["agent('p')", "bare", "bare"],
  ["agent('p', schema={})", { text: "t", data: 0 }, 0],
  ["agent('p', schema={})", { text: '{"a": 1}' }, { a: 1 }],
  ["agent('p', schema={})", [1], [1]],
  ["output('a')", "text", "text"],
  ["output('a', 'b')", [{ id: "a" }], [{ id: "a" }]],
])("%s turns the reply %j into %j", async ([call, reply, expected], { provision }) => {
  const handler = async () => reply;
  const python = provision({ hostHandlers: { completion: handler, agent: handler, output: handler } });
  expect(await fetchValue(python, call)).toEqual(expected);
});

test("an agent's answer that does not parse under a schema is quoted in the error", async ({ provision }) => {
  const python = provision({ hostHandlers: { agent: async () => ({ text: "I cannot" }) } });
  expect(await failure(python, "agent('p', schema={})")).toMatch(/^ValueError: .*not JSON.*I cannot/);
});

const BASIC = { text: "t", output: "t", id: "7", handle: "agent://7", agent: "task", data: null };
const DETAILS = {
  isolated: true,
  patch_path: "/p",
  branch_name: "b",
  nested_patches: [],
  changes_applied: false,
  isolation_summary: "s",
};

test.for<[object, object]>([
  [{}, {}],
  [
    { handle: "mine://7", agent: "scout", data: [1] },
    { handle: "mine://7", agent: "scout", data: [1] },
  ],
  [DETAILS, DETAILS],
  [{ details: { patchPath: "/p", changesApplied: false } }, { patch_path: "/p", changes_applied: false }],
  [{ unrelated: 1 }, {}],
])("handle=True describes a run whose reply adds %j", async ([more, expected], { provision }) => {
  const python = provision({ hostHandlers: { agent: async () => ({ text: "t", id: "7", ...more }) } });
  expect(await fetchValue(python, "agent('p', handle=True)")).toEqual({ ...BASIC, ...expected });
});

test.for<[string, RegExp]>([
  ["output()", /^ValueError: .*at least one id/],
  ["output('a', format='json')", /^ValueError: .*'raw' or 'tail', not 'json'/],
  ["agent('p', 'scout')", /^TypeError/],
  ["completion('p')", /^RuntimeError: host request type "completion" is not available$/],
  ["agent('p')", /^RuntimeError: .*agent.* is not available/],
])("%s is a clear error", async ([call, message], { python }) => {
  expect(await failure(python, call)).toMatch(message);
});

test.for<[string, string, object]>([
  ["agent('p')", "__agent__", { prompt: "p", agent: "task" }],
  ["output('a')", "__output__", { ids: ["a"], format: "raw" }],
])("without a handler of its own, %s reaches tool.call as %s", async ([call, toolName, args], { provision }) => {
  const { handler, payloads } = recordingHandler("answer");
  expect(await fetchValue(provision({ hostHandlers: { "tool.call": handler } }), call)).toBe("answer");
  expect(payloads).toEqual([{ toolName, args, callId: expect.any(String) }]);
});

test("a handler of its own wins over tool.call", async ({ provision }) => {
  const python = provision({ hostHandlers: { "tool.call": async () => "tool", agent: async () => "own" } });
  expect(await fetchValue(python, "agent('p'), output('a')")).toEqual(["own", "tool"]);
});
