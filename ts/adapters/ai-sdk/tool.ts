import { jsonSchema, type Tool, type ToolResultPart, tool } from "ai";
import * as check from "../../common/checks.js";
import type { IpythonKernelProvisioner } from "../../index.js";
import { optionsOf } from "../../kernel/provisioner.js";
import { describeKernel } from "../../tools/description.js";
import { createIpythonTool } from "../../tools/ipython.js";
import type { IpythonCalls } from "../../tools/ipython-calls.js";
import type { IpythonToolInput, IpythonToolOptions } from "../../tools/ipython-types.js";
import {
  callsOn,
  checkImages,
  type FrameworkToolOptions,
  type PythonToolOutput,
  type ToolKernel,
  toOutput,
  withoutImages,
} from "../../tools/plain-tool.js";
import { Previews } from "../../tools/previews.js";
import { schemaOf } from "../../tools/schema.js";
import { latestOf } from "./latest.js";

/** The options of a provisioner, or `{ provisioner }` to use one of your own. */
export interface PythonToolOptions extends IpythonToolOptions {
  /** The kernel's working directory: the host's by default. */
  cwd?: string | undefined;
  /** Send the model its figures. False by default, since Chat Completions providers would send them as base64 text. */
  images?: boolean | undefined;
}

/** A tool for the AI SDK, with the kernel behind it. */
export type PythonTool = Tool<IpythonToolInput, PythonToolOutput> &
  AsyncDisposable & {
    /** For cells of your own, `exportNotebook()` and the rest. */
    readonly provisioner: IpythonKernelProvisioner;
    /** Ends the kernel, unless the provisioner was passed in. */
    dispose(): Promise<void>;
  };

/**
 * A persistent Python kernel as a tool for the AI SDK. Its calls share their variables: make one for each conversation.
 */
export function pythonTool(options: PythonToolOptions = {}): PythonTool {
  check.object(options, "options");
  const { images } = options;
  checkImages(images, "images");
  const ipython = createIpythonTool(options.cwd ?? process.cwd(), options);
  const { provisioner, dispose } = ipython;
  const description = describeKernel(optionsOf(provisioner), images ?? false);
  return { ...toolOf({ ...ipython, description }, images), provisioner, dispose, [Symbol.asyncDispose]: dispose };
}

/** The same tool on a kernel that you own, such as a manager's conversation. */
export function aiSdkTool(
  kernel: ToolKernel,
  options: FrameworkToolOptions = {},
): Tool<IpythonToolInput, PythonToolOutput> {
  return toolOf(callsOn(kernel, { ...options, images: options.images ?? false }), options.images);
}

function toolOf(
  { description, parameters, execute }: IpythonCalls,
  sendsImages = false,
): Tool<IpythonToolInput, PythonToolOutput> {
  async function run(
    id: string,
    input: IpythonToolInput,
    report: (output: PythonToolOutput) => void,
    signal: AbortSignal,
  ): Promise<PythonToolOutput> {
    const previews = new Previews((preview) => report({ ...preview, images: [] }));
    try {
      return toOutput(await execute(id, input, signal, previews.onUpdate));
    } finally {
      previews.end();
    }
  }

  return tool({
    description,
    inputSchema: jsonSchema<IpythonToolInput>(schemaOf(parameters)["~standard"].jsonSchema.input()),
    execute: (input, { toolCallId, abortSignal }) =>
      latestOf<PythonToolOutput>((report, signal) => run(toolCallId, input, report, signal), abortSignal),
    toModelOutput: ({ output }) => toModelOutput(sendsImages ? output : withoutImages(output)),
  });
}

function toModelOutput({ status, text, images }: PythonToolOutput): ToolResultPart["output"] {
  // A chat that was stored in the middle of a cell has a preliminary result as its last.
  if (status === "starting" || status === "running") {
    return { type: "error-text", value: `${text}\n[The call was cut off before the cell ended.]` };
  }
  if (images.length === 0) return { type: status === "ok" ? "text" : "error-text", value: text };
  // The SDK has no error output with images. The text says that the cell failed.
  const files = images.map(({ data, mimeType }) => ({
    type: "file" as const,
    mediaType: mimeType,
    data: { type: "data" as const, data },
  }));
  return { type: "content", value: [{ type: "text", text }, ...files] };
}
