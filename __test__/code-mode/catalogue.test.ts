import type { CodemodeTool } from "ipython-provisioner/code-mode";
import { describe, expect } from "vitest";
import { said } from "./kit.js";
import { LANGUAGES, outputOf, shareCodeMode, test } from "./support.js";

const tool = (name: string, description: string, more: Partial<CodemodeTool> = {}): CodemodeTool => ({
  name,
  description,
  execute: () => said(name),
  ...more,
});
const deferred = true;
const parameters = {
  type: "object",
  properties: { text: { type: "string", description: "What to say" }, times: { type: "integer" } },
  required: ["text"],
};
const shared = shareCodeMode({
  tools: [
    tool("echo", "Says it back", { parameters }),
    tool("count", "", { structuredOutputSchema: { type: "array", items: { type: "number" } } }),
    tool("notes", "An issue, an issue and one more issue", { deferred }),
    tool("wiki", "A long page that may in passing mention an issue among very many other things", { deferred }),
    tool("git_list_issues", "Shows open work", { deferred }),
    tool("git_push", "Sends commits", { deferred }),
    ...Array.from({ length: 10 }, (_, index) => tool(`filler_${index}`, "Padding", { deferred })),
  ],
  globals: [{ name: "ask", execute: () => 1 }],
  namespaces: [{ name: "git", description: "Version control", prefix: "git_" }],
});

describe.each(LANGUAGES)("in %s", (language) => {
  const pick = (javascript: string, python: string) => (language === "python" ? python : javascript);
  const evaluate = (javascript: string, python: string) =>
    outputOf(shared.run(pick(`return ${javascript}`, python), { language }));
  const names = async (javascript: string, python: string): Promise<string[]> =>
    JSON.parse(await evaluate(javascript, python)).map(({ name }: { name: string }) => name);

  test("ALL_TOOLS lists deferred tools too, and they can be called", async () => {
    expect(
      await evaluate(
        "[ALL_TOOLS.length, ALL_TOOLS[5], await tools.git_push()]",
        "[len(ALL_TOOLS), ALL_TOOLS[5], await tools.git_push()]",
      ),
    ).toBe('[16,{"name":"git_push","description":"Sends commits"},"git_push"]');
  });

  test("search ranks by the words of a name, and then by BM25", async () => {
    expect(await names('searchTools("issue")', 'search_tools("issue")')).toEqual(["git_list_issues", "notes", "wiki"]);
  });

  test("search gives a name and then a description, and may be awaited", async () => {
    expect(await evaluate('await searchTools("push")', 'await search_tools("push")')).toBe(
      '[{"name":"git_push","description":"Sends commits"}]',
    );
  });

  test.for<[string, string, string, number]>([
    ["at most 8 matches", '"padding"', '"padding"', 8],
    ["as many as its limit", '"padding", { limit: 3 }', '"padding", limit=3', 3],
    ["only those of a namespace", '"issue", { namespace: "git" }', '"issue", namespace="git"', 1],
    ["those of any namespace for an empty one", '"issue", { namespace: 0 }', '"issue", namespace=0', 3],
    ["nothing for an unknown word", '"zebra"', '"zebra"', 0],
    ["the matches of the start of a huge query", '"push".padEnd(1e4) + " issue"', '"push".ljust(10000) + " issue"', 1],
  ])("search gives %s", async ([, javascript, python, count]) => {
    expect(await names(`searchTools(${javascript})`, `search_tools(${python})`)).toHaveLength(count);
  });

  test("a tool is described in the script's language", async () => {
    expect(await evaluate('describeTool("echo")', 'describe_tool("echo")')).toBe(
      pick(
        "/** Says it back */\necho(args: { /** What to say */ text: string; times?: number }): Promise<string>;",
        'async def echo(*, text: str, times: int = ...) -> str:\n  """Says it back\n  text: What to say"""',
      ),
    );
  });

  test("a namespace is described with the full names of its tools", async () => {
    expect(await evaluate('describeNamespace("git")', 'describe_namespace("git")')).toBe(
      '{"name":"git","description":"Version control","tools":["git_list_issues","git_push"]}',
    );
  });

  test("what is unknown is described as nothing", async () => {
    const nothing = evaluate(
      '[describeTool("x"), describeNamespace("x")].map((each) => each === undefined)',
      '[describe_tool("x") is None, describe_namespace("x") is None]',
    );
    expect(await nothing).toBe("[true,true]");
  });
});

test("declarations leave deferred tools out", () => {
  expect(shared.declarations("javascript")).toMatchInlineSnapshot(`
    "declare const tools: {
      /** Says it back */
      echo(args: { /** What to say */ text: string; times?: number }): Promise<string>;
      count(args: unknown): Promise<Array<number>>;
    };
    declare function ask(args?: unknown): Promise<unknown>;
    // Namespace git (2 tools): Version control"
  `);
  expect(shared.declarations("python")).toMatchInlineSnapshot(`
    "class tools:
      async def echo(*, text: str, times: int = ...) -> str:
        """Says it back
        text: What to say"""
      async def count() -> list[float]: ...
    async def ask(args: Any = None) -> Any: ...
    # Namespace git (2 tools): Version control"
  `);
});

test.for<[object, string, string]>([
  [{ enum: ["a", null] }, '"a" | null', 'Literal["a", None]'],
  [{ type: ["string", "null"] }, "string | null", "str | None"],
  [{ anyOf: [{ type: "boolean" }, { const: 1 }] }, "boolean | 1", "bool | Literal[1]"],
  [{ type: "object", additionalProperties: { type: "integer" } }, "Record<string, number>", "dict[str, int]"],
  [{ properties: { "a-b": {} } }, '{ "a-b"?: unknown }', 'TypedDict[{"a-b": NotRequired[Any]}]'],
  [{ $ref: "#/$defs/n", $defs: { n: { type: "number" } } }, "number", "float"],
  [{ $ref: "#" }, "unknown", "Any"],
])("the schema %j is declared as a type", ([structuredOutputSchema, javascript, python], { open }) => {
  const codeMode = open({ tools: [tool("t", "", { structuredOutputSchema })] });
  expect(codeMode.declarations("javascript")).toContain(`): Promise<${javascript}>;`);
  expect(codeMode.declarations("python")).toContain(`) -> ${python}: ...`);
});

test("two tools that a script could not tell apart are refused", async ({ open }) => {
  await expect(open({ tools: [tool("a-b", ""), tool("a_b", "")] }).run("")).rejects.toThrow(
    "The tools `a-b` and `a_b` would both be `tools.a_b`\n\nhint: rename one of them",
  );
});
