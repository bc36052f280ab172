import { expect } from "vitest";
import { evaluate, failure, fetchValue, recordingHandler, run, test } from "../support/index.js";

const echo = (args: unknown) => args;
const search = {
  description: "Search the index.",
  parameters: { type: "object", properties: { needle: { type: "string" } } },
  execute: async (args: unknown) => ({ searched: args }),
};

test.for<[string, unknown]>([
  ["tool.echo()", {}],
  ["tool.echo(a=1)", { a: 1 }],
  ["tool.echo({'a': 1, 'b': 1}, b=2)", { a: 1, b: 2 }],
  ["tool.echo(args=1, self=2, name=3, type=4)", { args: 1, self: 2, name: 3, type: 4 }],
  ["tool['odd-name'](a=1)", { a: 1 }],
  ["await tool.echo.aio({'a': 1}, b=2)", { a: 1, b: 2 }],
  ["await tool['odd-name'].aio(a=1)", { a: 1 }],
  ["tool.search(needle='x')", { searched: { needle: "x" } }],
])("%s reaches its tool", async ([call, expected], { provision }) => {
  expect(await fetchValue(provision({ tools: { echo, "odd-name": echo, search } }), call)).toEqual(expected);
});

test("keywords do not change the caller's dict", async ({ provision }) => {
  expect(await evaluate(provision({ tools: { echo } }), "mine = {'a': 1}\ntool.echo(mine, a=2)\nmine")).toBe(
    "{'a': 1}",
  );
});

test("keywords beside arguments that are no dict are a TypeError", async ({ provision }) => {
  expect(await failure(provision({ tools: { echo } }), "tool.echo('x', a=2)")).toMatch(/^TypeError: .*echo/);
});

test("each call has a callId of its own, across restarts too", async ({ provision }) => {
  const python = provision({ tools: { id: (_args, { callId }) => callId } });
  const before = await fetchValue<string[]>(python, "tool.id(), tool.id()");
  await python.kill();
  const ids = [...before, await fetchValue(python, "tool.id()")];
  expect(ids).toEqual(Array(3).fill(expect.any(String)));
  expect(new Set(ids).size).toBe(3);
});

test("an entry's execute is called as its method", async ({ provision }) => {
  class Counter {
    description = "Counts.";
    #count = 0;
    execute() {
      return ++this.#count;
    }
  }
  expect(await evaluate(provision({ tools: { next: new Counter() } }), "tool.next(), tool.next()")).toBe("(1, 2)");
});

test("dir(tool) lists the tools", async ({ provision }) => {
  expect(await fetchValue(provision({ tools: { search, echo } }), "dir(tool)")).toEqual(["echo", "search"]);
});

test.for<[string, RegExp]>([
  ["help(tool.search)", /Search the index\..*needle/s],
  ["tool.search?", /Search the index\..*needle/s],
  ["help(tool)", /search: Search the index\./],
])("%s shows what the entry says", async ([code, text], { provision }) => {
  expect((await run(provision({ tools: { search } }), code)).stdout).toMatch(text);
});

test.for(["other", "toString"])(
  "the unlisted tool %s goes to the tool.call handler",
  async (toolName, { provision }) => {
    const { handler, payloads } = recordingHandler("fallback");
    const python = provision({ tools: { echo }, hostHandlers: { "tool.call": handler } });
    expect(await evaluate(python, `tool.echo(), tool.${toolName}(a=1)`)).toBe("({}, 'fallback')");
    expect(payloads).toEqual([{ toolName, args: { a: 1 }, callId: expect.any(String) }]);
  },
);

test("a tool that nobody provides is a RuntimeError that names it", async ({ provision }) => {
  expect(await failure(provision({ tools: { echo } }), "tool.missing()")).toMatch(
    /^RuntimeError: .*missing.*not available/,
  );
});

test.for<[object, string]>([
  [{ tools: { bad: 1 } }, "tools"],
  [{ tools: { bad: { description: "no execute" } } }, "tools"],
  [{ hostHandlers: { bad: "x" } }, "hostHandlers"],
  [{ pythonSkills: [{ name: "x" }] }, "pythonSkills"],
  [{ localRoots: { local: 1 } }, "localRoots"],
  [{ parallelPoolWidth: 0 }, "parallelPoolWidth"],
  [{ statusEvents: "no" }, "statusEvents"],
  [{ shellPath: 1 }, "shellPath"],
  [{ commandPrefix: 1 }, "commandPrefix"],
])("the options %j are refused by name", ([options, name], { provision }) => {
  expect(() => provision(options)).toThrow(name);
});
