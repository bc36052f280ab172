import type { ExtensionToolContext } from "@earendil-works/pi-coding-agent";
import { textIn } from "../../common/blocks.js";
import type { HostOptions, HostRequestHandler, KernelTool } from "../../index.js";
import { toJson } from "../../values/json.js";

/**
 * `options`, with pi's tools under its own. `listed` are those for `dir(tool)` and `help`; any that pi gains later can
 * be called too. `running` gives the context of the call whose cell is running.
 */
export function withHarnessTools(
  options: HostOptions,
  listed: ExtensionToolContext["tools"],
  running: () => ExtensionToolContext | undefined,
): HostOptions {
  const tools = listed.map(({ name, description, parameters }): [string, KernelTool] => [
    name,
    { description, parameters, execute: (args, { signal }) => call(running(), name, args, signal) },
  ]);
  const fallback = options.hostHandlers?.["tool.call"];
  const unlisted: HostRequestHandler = (payload, context) => {
    const ctx = running();
    if (fallback && !ctx?.tools.some(({ name }) => name === payload.toolName)) return fallback(payload, context);
    return call(ctx, payload.toolName, payload.args, context.signal);
  };
  return {
    tools: { ...Object.fromEntries(tools), ...options.tools },
    hostHandlers: { ...options.hostHandlers, "tool.call": unlisted },
  };
}

async function call(ctx: ExtensionToolContext | undefined, name: string, args: unknown, signal: AbortSignal) {
  const cannot = `pi did not complete the call to tool ${JSON.stringify(name)}`;
  if (!ctx) throw new Error(`${cannot}: its tools can only be called while a cell is running`);
  const { result, isError } = await ctx.executeTool(name, JSON.parse(toJson(args)), { signal });
  const text = textIn(result.content);
  if (isError) throw new Error(`${cannot}: ${text}`);
  if (result.structuredContent !== undefined) return result.structuredContent;
  return result.content.every((block) => block.type === "text") ? text : result.content;
}
