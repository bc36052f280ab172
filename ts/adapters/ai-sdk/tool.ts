import { type JSONSchema7, jsonSchema, type Tool, type ToolResultPart, tool } from "ai";
import { textIn } from "../../common/blocks.js";
import * as check from "../../common/checks.js";
import type { IpythonKernelProvisioner } from "../../index.js";
import { createIpythonTool } from "../../tools/ipython.js";
import type { IpythonToolInput, IpythonToolOptions } from "../../tools/ipython-types.js";
import { Previews } from "../../tools/previews.js";
import { latestOf } from "./latest.js";

/** The options of a provisioner, or `{ provisioner }` to use one of your own. */
export interface PythonToolOptions extends IpythonToolOptions {
  /** The kernel's working directory: the host's by default. */
  cwd?: string | undefined;
}

/** A call's result, preliminary or final. It is plain JSON, so a chat can be stored with it. */
export interface PythonToolOutput {
  /** `starting` and `running` are preliminary. */
  status: "starting" | "running" | "ok" | "error" | "aborted";
  /** What the model reads. Until then, a stage of the start or the end of the output so far. */
  text: string;
  /** The cell's figures, in base64. */
  images: { data: string; mimeType: string }[];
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
  const ipython = createIpythonTool(options.cwd ?? process.cwd(), options);

  async function run(
    id: string,
    input: IpythonToolInput,
    report: (output: PythonToolOutput) => void,
    signal: AbortSignal,
  ): Promise<PythonToolOutput> {
    const previews = new Previews((preview) => report({ ...preview, images: [] }));
    try {
      const { content, details, isError } = await ipython.execute(id, input, signal, previews.onUpdate);
      return {
        status: details.status === "aborted" ? "aborted" : isError ? "error" : "ok",
        text: textIn(content),
        images: content.flatMap((block) =>
          block.type === "image" ? { data: block.data, mimeType: block.mimeType } : [],
        ),
      };
    } finally {
      previews.end();
    }
  }

  const definition = tool({
    description: ipython.description,
    inputSchema: jsonSchema<IpythonToolInput>(ipython.parameters as JSONSchema7),
    execute: (input, { toolCallId, abortSignal }) =>
      latestOf<PythonToolOutput>((report, signal) => run(toolCallId, input, report, signal), abortSignal),
    toModelOutput: ({ output }) => toModelOutput(output),
  });
  const { provisioner, dispose } = ipython;
  return { ...definition, provisioner, dispose, [Symbol.asyncDispose]: dispose };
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
