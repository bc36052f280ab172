// The one tool behind every framework's.
import { randomUUID } from "node:crypto";
import { textIn } from "../common/blocks.js";
import * as check from "../common/checks.js";
import { type CellLimits, type FormatOptions, IpythonKernelProvisioner, type KernelClient } from "../index.js";
import type { ToolClient } from "../kernel/client.js";
import { limitChecks } from "../kernel/options.js";
import { formatChecks } from "../report/format.js";
import { Introduction } from "./introduction.js";
import { type IpythonCalls, ipythonCalls, targetOf } from "./ipython-calls.js";
import type { IpythonToolInput, IpythonToolResult } from "./ipython-types.js";
import { type PythonSchema, schemaOf } from "./schema.js";

/** A provisioner, or what `manager.client()` gave. It stays the caller's to end. */
export type ToolKernel = IpythonKernelProvisioner | KernelClient;

/** Options of a framework's tool. The kernel's own were given to its provisioner or manager. */
export interface FrameworkToolOptions extends CellLimits, FormatOptions {
  /** Whether the model is sent images. True by default, except for Mastra and the AI SDK. */
  images?: boolean | undefined;
}

/** A call's result. It is plain JSON, so a chat can be stored with it. */
export interface PythonToolOutput {
  /** `starting` and `running` are preliminary, and only the AI SDK has them. */
  status: "starting" | "running" | "ok" | "error" | "aborted";
  /** What the model reads. Until then, a stage of the start or the end of the output so far. */
  text: string;
  /** The cell's figures, in base64. */
  images: { data: string; mimeType: string }[];
}

/** The tool in no framework's shape. */
export interface PlainTool {
  /** What the model calls it by. */
  name: "python";
  /** Tells the model what this kernel offers. */
  description: string;
  /** Its arguments. */
  schema: PythonSchema;
  /** A cell that fails or is aborted resolves. Bad arguments or a failed start reject. */
  run(input: IpythonToolInput, signal?: AbortSignal): Promise<PythonToolOutput>;
}

const checkOptions = check.optionsOf<Omit<FrameworkToolOptions, "images">>({ ...limitChecks, ...formatChecks });
// Not listed, since a listed name is refused everywhere else, and a harness may well have `images` of its own.
export const checkImages = check.optional(check.boolean);
const checkKernel = check.expecting(
  "a provisioner, or what `await manager.client(id)` gives",
  (value) => value instanceof IpythonKernelProvisioner || (check.isObject(value) && "invoke" in value),
);

/** A server makes a tool for each request, and a conversation is introduced to its kernel only once. */
const introductions = new WeakMap<ToolKernel, Introduction>();

/** @internal */
export function callsOn(kernel: ToolKernel, options: FrameworkToolOptions): IpythonCalls {
  checkKernel(kernel, "kernel");
  checkOptions(options, "options");
  checkImages(options.images, "images");
  const introduction = introductions.get(kernel) ?? new Introduction();
  introductions.set(kernel, introduction);
  const target = kernel instanceof IpythonKernelProvisioner ? targetOf(kernel) : (kernel as ToolClient);
  return ipythonCalls(target, options, introduction, options.images);
}

export function toOutput({ content, details, isError }: IpythonToolResult): PythonToolOutput {
  return {
    status: details.status === "aborted" ? "aborted" : isError ? "error" : "ok",
    text: textIn(content),
    images: content.flatMap((block) => (block.type === "image" ? { data: block.data, mimeType: block.mimeType } : [])),
  };
}

/** What a model that is sent no images gets. */
export function withoutImages(output: PythonToolOutput): PythonToolOutput {
  if (output.images.length === 0) return output;
  return {
    ...output,
    text: `${output.text}\n[You are not sent images here. Print what you need to know.]`,
    images: [],
  };
}

/** @internal Its results hold the images even if the model is told that it gets none. */
export function toolWithImages(kernel: ToolKernel, options: FrameworkToolOptions): PlainTool {
  const { description, parameters, execute } = callsOn(kernel, options);
  return {
    name: "python",
    description,
    schema: schemaOf(parameters),
    run: async (input, signal) => toOutput(await execute(randomUUID(), input, signal)),
  };
}

/** The tool for a framework that has none of its own here. */
export function plainTool(kernel: ToolKernel, options: FrameworkToolOptions = {}): PlainTool {
  const tool = toolWithImages(kernel, options);
  if (options.images !== false) return tool;
  return { ...tool, run: async (input, signal) => withoutImages(await tool.run(input, signal)) };
}
