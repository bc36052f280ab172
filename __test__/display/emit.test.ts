import { expect } from "vitest";
import { deferred, displaysOf, failure, py, run, test, waitForFile, writeFile } from "../support/index.js";

const emit = (kind: string, payload: object) =>
  `__import__("rlm").emit({"application/vnd.prime-agent.${kind}+json": ${JSON.stringify(payload)}})`;

const MESSAGE = { id: "m1", message: "hello", deliveryStatus: "queued", target: { sessionId: "s" } };

test("emitted diffs land in diffs, in order, and not in outputs", async ({ python }) => {
  const first = emit("diff", { path: "a.py", old_str: "1", new_str: "2", start_line: 3 });
  const cell = await run(python, `${first}\n${emit("diff", { path: "b.py", old_str: "", new_str: "é" })}`);
  expect(cell.diffs).toStrictEqual([
    { path: "a.py", oldStr: "1", newStr: "2", startLine: 3 },
    { path: "b.py", oldStr: "", newStr: "é" },
  ]);
  expect(cell.outputs).toEqual([]);
});

test.for([{ path: "/a.png" }, {}])("an emitted attachment with %j lands in attachments", async (more, { python }) => {
  const cell = await run(python, emit("attachment", { mime_type: "image/png", data: "YWJj", ...more }));
  expect(cell.attachments).toStrictEqual([{ mimeType: "image/png", data: "YWJj", ...more }]);
  expect(cell.outputs).toEqual([]);
});

test("an emitted attachment over the limit is dropped, with a line on stderr", async ({ python }) => {
  const code = emit("attachment", { mime_type: "image/png", data: "A" }).replace('"A"', '"A" * 10_000_004');
  const cell = await run(python, code);
  expect(cell.attachments).toBeUndefined();
  expect(cell.stderr.trim()).toMatch(/^.+$/);
});

test.for([{ receiverRole: "parent" }, {}])("an agent message with %j lands in the result", async (more, { python }) => {
  const late: unknown[] = [];
  const cell = await run(python, emit("agent-message", { ...MESSAGE, ...more }), {
    onLateSentAgentMessage: (message) => late.push(message),
  });
  expect(cell.sentAgentMessages).toStrictEqual([{ ...MESSAGE, ...more }]);
  expect([cell.outputs, late]).toEqual([[], []]);
});

const SENDS_LATER = py`
  import threading
  def later():
      ${waitForFile("go")}
      ${emit("agent-message", MESSAGE)}
  thread = threading.Thread(target=later)
  thread.start()
`;

test("a message sent between cells goes to its cell's onLateSentAgentMessage", async ({ python, dir }) => {
  const late = deferred<unknown>();
  const cell = await run(python, SENDS_LATER, { onLateSentAgentMessage: late.resolve });
  writeFile(dir, "go");
  expect(await late.promise).toEqual(MESSAGE);
  expect(cell.sentAgentMessages).toBeUndefined();
});

test("a late message is not taken for that of the cell which is running", async ({ python }) => {
  const late = deferred<unknown>();
  const strays: unknown[] = [];
  await run(python, SENDS_LATER, { onLateSentAgentMessage: late.resolve });
  const next = await run(python, "open('go', 'w').close()\nthread.join()", {
    onLateSentAgentMessage: (message) => strays.push(message),
  });
  expect(await late.promise).toEqual(MESSAGE);
  expect([next.sentAgentMessages, strays]).toEqual([undefined, []]);
});

test.for<[string, object]>([
  ["diff", { path: "a.py" }],
  ["diff", { path: 1, old_str: "", new_str: "" }],
  ["attachment", { data: "YWJj" }],
  ["agent-message", ["hello"]],
])("a malformed %s, %j, reaches no field, and the cell goes on", async ([kind, payload], { python }) => {
  const cell = await run(python, `${emit(kind, payload)}\n5`);
  expect([cell.diffs, cell.attachments, cell.sentAgentMessages]).toEqual([undefined, undefined, undefined]);
  expect(cell.result).toBe("5");
});

test("any other emitted bundle is a display", async ({ python }) => {
  const cell = await run(python, "import rlm\nrlm.emit({'text/plain': 'x', 'text/html': '<p>'})");
  expect(displaysOf(cell)).toEqual([{ "text/plain": "x", "text/html": "<p>" }]);
});

test("emit refuses what is not a dict", async ({ python }) => {
  expect(await failure(python, "import rlm\nrlm.emit('x')")).toMatch(/^TypeError: emit/);
});

test("a malformed diff is reported once, on stderr and to onStream", async ({ python }) => {
  let streamed = "";
  const code = `for _ in range(3): ${emit("diff", { path: "a.py" })}`;
  const cell = await run(python, code, { onStream: (chunk) => (streamed += chunk) });
  expect(cell.stderr).toBe(
    "[An output of type application/vnd.prime-agent.diff+json was dropped: it needs the strings `path`, `old_str` and `new_str`.]\n",
  );
  expect(streamed).toBe(cell.stderr);
});
