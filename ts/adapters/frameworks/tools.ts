// The tool in each framework's shape. None of them is imported: the tests check these types against theirs.
import { type ImageBlock, imageBlock, type TextBlock, textBlock } from "../../common/blocks.js";
import { messageOf } from "../../common/errors.js";
import type { IpythonToolInput } from "../../tools/ipython-types.js";
import {
  type FrameworkToolOptions,
  type PythonToolOutput,
  plainTool,
  type ToolKernel,
  toolWithImages,
  withoutImages,
} from "../../tools/plain-tool.js";
import type { PythonJsonSchema, PythonSchema } from "../../tools/schema.js";
import loadZod from "../../tools/zod.cjs";

/** What a framework passes beside a call's arguments. */
type Abortable = {
  /** Interrupts the cell. */
  signal?: AbortSignal | null | undefined;
};

/** For frameworks whose only error is an exception, which cannot carry images. With images, the text says that it failed. */
function blocksOrThrow<Image>(
  { status, text, images }: PythonToolOutput,
  toImage: (image: Omit<ImageBlock, "type">) => Image,
): (TextBlock | Image)[] {
  if (status !== "ok" && images.length === 0) throw new Error(text);
  return [textBlock(text), ...images.map(toImage)];
}

/** For frameworks that tell a model only that its arguments were invalid. `run` checks them, and says why. */
const unchecked = (schema: PythonSchema): Pick<PythonSchema, "~standard"> => ({
  "~standard": { ...schema["~standard"], validate: (value) => ({ value: value as IpythonToolInput }) },
});

/** An image in a tool's result. */
type AnthropicImage = {
  /** Distinguishes it from a text. */
  type: "image";
  /** Its bytes. */
  source: { type: "base64"; media_type: "image/png" | "image/jpeg" | "image/gif" | "image/webp"; data: string };
};

/** For the `tools` of `anthropic.beta.messages.toolRunner()`. */
export function anthropicTool(kernel: ToolKernel, options?: FrameworkToolOptions) {
  const { name, description, schema, run } = plainTool(kernel, options);
  const toImage = ({ data, mimeType }: Omit<ImageBlock, "type">) =>
    ({ type: "image", source: { type: "base64", media_type: mimeType, data } }) as AnthropicImage;
  return {
    name,
    description,
    input_schema: schema as PythonJsonSchema,
    parse: (input: unknown) => input as IpythonToolInput,
    run: async (input: IpythonToolInput, context?: Abortable): Promise<(TextBlock | AnthropicImage)[]> =>
      blocksOrThrow(await run(input, context?.signal ?? undefined), toImage),
  };
}

/** For the `tools` of the Claude Agent SDK's `createSdkMcpServer()`. */
export function claudeAgentTool(kernel: ToolKernel, options?: FrameworkToolOptions) {
  const { name, description, schema, run } = plainTool(kernel, options);
  return {
    name,
    description,
    // It takes only Zod.
    inputSchema: loadZod().z.fromJSONSchema(schema["~standard"].jsonSchema.input()) as object,
    async handler(input: object, extra: unknown): Promise<{ content: (TextBlock | ImageBlock)[]; isError: boolean }> {
      const { status, text, images } = await run(input as IpythonToolInput, (extra as { signal?: AbortSignal }).signal);
      return { content: [textBlock(text), ...images.map(imageBlock)], isError: status !== "ok" };
    },
  };
}

/** For `tool()` of OpenAI Agents. */
export function openAiAgentsTool(kernel: ToolKernel, options?: FrameworkToolOptions) {
  const { name, description, schema, run } = plainTool(kernel, options);
  return {
    name,
    description,
    parameters: unchecked(schema),
    async execute(
      input: IpythonToolInput,
      _context?: unknown,
      details?: Abortable,
    ): Promise<string | (TextBlock | { type: "image"; image: string })[]> {
      const { text, images } = await run(input, details?.signal ?? undefined);
      const urls = images.map(({ data, mimeType }) => ({
        type: "image" as const,
        image: `data:${mimeType};base64,${data}`,
      }));
      return urls.length === 0 ? text : [textBlock(text), ...urls];
    },
    // By default the model is told only that something went wrong.
    errorFunction: (_context: unknown, error: unknown): string => messageOf(error),
  };
}

/** The arguments of LangChain's `tool()`. */
export function langChainTool(
  kernel: ToolKernel,
  options?: FrameworkToolOptions,
): [
  run: (input: unknown, config?: Abortable) => Promise<string | (TextBlock | ImageBlock)[]>,
  fields: { name: "python"; description: string; schema: PythonJsonSchema },
] {
  const { name, description, schema, run } = plainTool(kernel, options);
  const call = async (input: unknown, config?: Abortable) => {
    const output = await run(input as IpythonToolInput, config?.signal ?? undefined);
    const blocks = blocksOrThrow(output, imageBlock);
    return blocks.length === 1 ? output.text : blocks;
  };
  return [call, { name, description, schema: schema["~standard"].jsonSchema.input() }];
}

/** For Mastra's `createTool()`. */
export function mastraTool(kernel: ToolKernel, options: FrameworkToolOptions = {}) {
  // The images stay in the result, for a user interface.
  const { name, description, schema, run } = toolWithImages(kernel, { ...options, images: options.images ?? false });
  return {
    id: name,
    description,
    inputSchema: unchecked(schema),
    execute: (
      input: IpythonToolInput,
      context?: { abortSignal?: AbortSignal | undefined },
    ): Promise<PythonToolOutput> => run(input, context?.abortSignal),
    toModelOutput(result: unknown): unknown {
      const output = result as PythonToolOutput;
      const { status, text, images } = options.images ? output : withoutImages(output);
      if (images.length === 0) return { type: status === "ok" ? "text" : "error-text", value: text };
      const media = images.map(({ data, mimeType }) => ({ type: "media", data, mediaType: mimeType }));
      return { type: "content", value: [textBlock(text), ...media] };
    },
  };
}
