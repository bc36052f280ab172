import type { NestedToolExecutionResult, ToolExecutionApi, ToolRegistration } from "@earendil-works/pi-durable";
import type { CodemodeBlock, CodemodeTool, CodemodeToolResult } from "../../code-mode/types.js";
import { textBlock } from "../../common/blocks.js";

/** The context that pi-durable passes to a tool. Derived, since its own package is not a dependency of ours. */
export type Context = Parameters<ToolExecutionApi["agent"]>[0];

/** One of the harness's tools, as a script sees it. */
export function scriptTool(tool: ToolRegistration, execute: CodemodeTool["execute"]): CodemodeTool {
  const { name, description, parameters, deferred, structuredOutputSchema } = tool;
  // Asking again with the same key finds the first call, and the harness applies the tool's own replay policy to that.
  return { name, description, parameters, deferred, structuredOutputSchema, replay: "safe", execute };
}

/** The harness's tools, reached by nested calls. `onRefused` must suspend the run. */
export async function nestedTools(
  api: ToolExecutionApi,
  context: Context,
  onRefused: (error: unknown) => void,
): Promise<CodemodeTool[]> {
  const { callable } = await api.agent(context);
  return callable.map((tool) =>
    scriptTool(tool, async (args, { idempotencyKey }) => {
      const key = idempotencyKey.replaceAll("/", ":");
      try {
        return resultFrom(tool, await api.executeTool(tool.name, args, context, { key }));
      } catch (error) {
        // A harness that is closing rejects the wait. That is not the tool's answer, so it must not be journaled.
        onRefused(error);
        return new Promise<never>(() => {});
      }
    }),
  );
}

function resultFrom(tool: ToolRegistration, result: NestedToolExecutionResult): CodemodeToolResult {
  const { structuredOutput, isError, diagnostics } = result;
  const problems = diagnostics.filter(({ severity }) => isError && severity === "error").map(({ message }) => message);
  // Without a schema, the value is the tool's output: a text, an image, or a list of blocks.
  const given = tool.structuredOutputSchema || !structuredOutput ? [] : [structuredOutput].flat();
  const output = [...given, ...problems].map((item) => (typeof item === "string" ? textBlock(item) : item));
  return { output: output as CodemodeBlock[], structuredOutput, isError };
}
