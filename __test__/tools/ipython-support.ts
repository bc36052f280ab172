import { createIpythonToolDefinition, type IpythonToolInput, type IpythonToolOptions } from "ipython-provisioner/tools";
import { test as base, suiteOptions, whenReady } from "../support/index.js";
import { textOf } from "./support.js";

export type Tool = ReturnType<typeof createIpythonToolDefinition>;
export type Update = Parameters<NonNullable<Parameters<Tool["execute"]>[3]>>[0];
export type Context = NonNullable<Parameters<Tool["execute"]>[4]>;

interface Fixtures {
  /** Makes an `ipython` tool that is disposed when the test ends. */
  define: (options?: IpythonToolOptions) => Tool;
  /** One with default options. */
  tool: Tool;
}

export const test = base.extend<Fixtures>({
  define: async ({ dir }, use) => {
    const made: Tool[] = [];
    await use((options) => {
      const tool = createIpythonToolDefinition(dir, { ...suiteOptions, ...options });
      made.push(tool);
      return tool;
    });
    await Promise.all(made.map((tool) => tool.dispose()));
  },
  tool: ({ define }, use) => use(define()),
});

export const call = (tool: Tool, input: string | IpythonToolInput, ctx?: Context) =>
  tool.execute("call", typeof input === "string" ? { code: input } : input, undefined, undefined, ctx);

export const say = async (tool: Tool, input: string | IpythonToolInput) => textOf(await call(tool, input));

/** Aborts a call once its cell has printed "ready". */
export function abortWhenReady(tool: Tool, code: string) {
  const stop = new AbortController();
  const hear = whenReady(() => stop.abort());
  return tool.execute("call", { code }, stop.signal, (update) => hear(textOf(update)));
}
