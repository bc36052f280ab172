// The types here are checked by `tsc`, in `npm run lint`.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { Hooks, ToolContext, ToolDefinition, ToolResult } from "@opencode-ai/plugin";
import { tool } from "@opencode-ai/plugin/tool";
import { createNotebookTool, NotebookTool, type NotebookToolContext } from "ipython-provisioner/tools";
import { expect } from "vitest";
import { test } from "../manager/support.js";
import { withoutIntroduction } from "./support.js";

const root = fileURLToPath(new URL("../..", import.meta.url));
const runHere = async (...args: string[]) => (await promisify(execFile)(process.execPath, args, { cwd: root })).stdout;

test("the tool, its context and its result have opencode's types", async ({ manage, dir }) => {
  const notebook = createNotebookTool({ manager: manage() });
  const definition: ToolDefinition = notebook;
  const ctx: ToolContext = {
    sessionID: "ada",
    messageID: "first",
    agent: "build",
    directory: dir,
    worktree: dir,
    abort: new AbortController().signal,
    metadata() {},
    async ask() {},
  };
  // Methods are compared leniently, so the context and the result are each checked by themselves too.
  const first: ToolResult = await notebook.execute({ code: "total = 7" }, ctx satisfies NotebookToolContext);
  const hooks = { tool: { notebook: definition } } satisfies Hooks;
  const second = await hooks.tool.notebook.execute({ code: "total" }, ctx);
  expect([first, second]).toMatchObject([{ title: "Python cell" }, { output: "7" }]);
});

test("opencode's own version of Zod can check and describe the arguments", () => {
  const z = tool.schema;
  const schema = z.object(NotebookTool.args);
  const inputs = [{ code: "1" }, { code: "1", timeout: 5000 }, {}, { code: "1", timeout: "long" }];
  expect(inputs.map((input) => schema.safeParse(input).success)).toEqual([true, true, false, false]);
  expect(z.toJSONSchema(schema, { io: "input" })).toMatchObject({
    properties: { code: { type: "string" }, timeout: { type: "number" } },
    required: NotebookTool.parameters.required,
  });
  for (const name of ["code", "timeout"] as const) {
    expect(NotebookTool.parameters.properties[name]).toHaveProperty("description", NotebookTool.args[name].description);
  }
});

test("Zod is not loaded until `args` is read", async () => {
  const script = `
    import { createRequire } from "node:module";
    import { NotebookTool } from "ipython-provisioner/tools";
    const hasZod = () => Object.keys(createRequire(process.cwd() + "/").cache).some((path) => path.split(/[\\\\/]/).includes("zod"));
    console.log([hasZod(), Object.keys({ ...NotebookTool }.args), hasZod()].join(" "));
  `;
  expect(await runHere("--input-type=module", "-e", script)).toBe("false code,timeout true\n");
});

test("the example keeps a variable between calls", async () => {
  expect(withoutIntroduction(await runHere("examples/opencode.js"))).toBe(
    "Python cell: (no output)\nPython cell: 12\n",
  );
});
