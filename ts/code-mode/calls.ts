import { inspect } from "node:util";
import { type Schema, Validator } from "@cfworker/json-schema";
import { textBlock, textIn } from "../common/blocks.js";
import { messageOf } from "../common/errors.js";
import type { Call, CallResult } from "../native/generated/code-mode.js";
import type { CodemodeGlobal, CodemodeTool, CodemodeToolResult } from "./types.js";

type CallOutcome = Pick<CallResult, "value" | "error" | "resolves">;

const MAX_PROBLEMS = 5;

const validators = new WeakMap<object, Validator>();

function validate({ name, parameters }: CodemodeTool, args: unknown): void {
  if (!parameters) return;
  // A copy, since the validator writes to its schema.
  const validator =
    validators.get(parameters) ?? new Validator(JSON.parse(JSON.stringify(parameters)) as Schema, "2020-12", true);
  validators.set(parameters, validator);
  const { valid, errors } = validator.validate(args);
  if (valid) return;
  // The validator repeats each problem for every schema that encloses it.
  const isInnermost = ({ keywordLocation }: (typeof errors)[number]) =>
    !errors.some((other) => other.keywordLocation.startsWith(`${keywordLocation}/`));
  const problems = errors.filter(isInnermost).slice(0, MAX_PROBLEMS);
  const lines = problems.map(({ instanceLocation, error }) => `args${instanceLocation.slice(1)}: ${error}`);
  throw new Error(`Invalid arguments for tool ${name}: ${lines.join(" ")}`);
}

function outcomeOf(tool: CodemodeTool, { output = [], structuredOutput, isError }: CodemodeToolResult): CallOutcome {
  const text = textIn(output);
  const error = isError ? text || `Tool ${tool.name} failed` : undefined;
  if (!tool.structuredOutputSchema) return { value: JSON.stringify(error ?? text), error };
  const value = JSON.stringify(structuredOutput);
  if (value !== undefined) return { value, error, resolves: true };
  return { error: error ?? (text || `Tool ${tool.name} gave no structured output`) };
}

/** Runs a tool for a script. It never rejects: a failure is the outcome's `error`. */
export async function callTool(
  tool: CodemodeTool | undefined,
  call: Call,
  context: { signal: AbortSignal; idempotencyKey: string },
): Promise<CallOutcome> {
  if (!tool) return { error: `Tool ${call.name} is no longer available` };
  try {
    const args = JSON.parse(call.args ?? "{}");
    validate(tool, args);
    const result = await tool.execute(args, context);
    if (typeof result !== "object" || result === null || !Array.isArray(result.output ?? [])) {
      throw new Error(
        `Tool ${tool.name} ran, but gave ${inspect(result, { depth: 0 })} in place of { output: blocks }`,
      );
    }
    return outcomeOf(tool, result);
  } catch (error) {
    return outcomeOf(tool, { output: [textBlock(messageOf(error))], isError: true });
  }
}

/** Runs a global for a script. It never rejects either. */
export async function callGlobal(
  global: CodemodeGlobal | undefined,
  call: Call,
  signal: AbortSignal,
): Promise<CallOutcome> {
  if (!global) return { error: `${call.name} is no longer available` };
  try {
    return { value: JSON.stringify(await global.execute(call.args && JSON.parse(call.args), { signal })) };
  } catch (error) {
    return { error: messageOf(error) };
  }
}
