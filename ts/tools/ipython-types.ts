import type { TextBlock } from "../common/blocks.js";
import type {
  CellError,
  ExecuteResult,
  FormatOptions,
  ImageBlock,
  IpythonKernelProvisioner,
  IpythonKernelProvisionerOptions,
  KernelAttachment,
} from "../index.js";
import type { RlmToolDetails, RlmToolOptions } from "../rlm/tool.js";

/** The options of a provisioner for the tool to make, or `provisioner`. */
export interface IpythonToolOptions extends IpythonKernelProvisionerOptions, FormatOptions, RlmToolOptions {
  /**
   * Run cells on this one. It stays the caller's to dispose. Its options may be repeated here, but only a cell's limits
   * may differ.
   */
  provisioner?: IpythonKernelProvisioner | undefined;
}

/** What the model passes. */
export interface IpythonToolInput {
  /** The cell's Python. It may be empty with `undo`. */
  code: string;
  /** In seconds: 600 by default, and none at 0. */
  timeout?: number | undefined;
  /** With `history`: how many cells to undo before `code` runs. */
  undo?: number | boolean | undefined;
}

/** A call's result, for the harness. */
export interface IpythonToolDetails extends RlmToolDetails {
  /** The cell's own. An update has `starting` for a stage of a start, and `ok` for output. */
  status: ExecuteResult["status"] | "starting";
  /** How long the cell ran, without the kernel's start. */
  durationMs?: number;
  /** The cell's number. Absent if the call only undid cells. */
  executionCount?: number;
  /** `error.ename`, for a harness that shows only that. */
  errorEname?: string;
  /** The exception with its whole traceback, which the model's text shortens. */
  error?: CellError;
  /** As the cell wrote it, within `maxOutputChars` and not `maxChars`. */
  stdout?: string;
  /** The same for stderr. */
  stderr?: string;
  /** The `repr` of a final expression that is not None. */
  result?: string;
  /** What was written between cells, or by an earlier cell's thread or task. */
  backgroundOutput?: string;
  /** Every image at its full size, and what skills attached. */
  attachments?: KernelAttachment[];
  /** The cell ran in a kernel that replaced another, and the text says what was lost. */
  kernelRestarted?: boolean;
}

/** A stage of a start, or a new chunk of output. */
export interface IpythonToolUpdate {
  /** For the model. An update has one text. A result has its text, its images, and then any recovery reads. */
  content: (TextBlock | ImageBlock)[];
  /** For the harness. An update has only `status`. */
  details: IpythonToolDetails;
}

/** A call's result. */
export interface IpythonToolResult extends IpythonToolUpdate {
  /** True unless the status is `ok`, or the cell ended with `sys.exit(0)`. */
  isError: boolean;
}

/** What the tool uses of a harness's context. */
export interface IpythonToolContext {
  /** Whether a person can answer `ui.select`. If not, a kernel that stays busy is killed unasked. */
  hasUI?: boolean | undefined;
  /** Shows the stages of a start, and asks whether to wait for a busy kernel or to kill it. */
  ui?:
    | {
        setWorkingMessage?(message?: string): void;
        select?(title: string, choices: string[], options?: { signal?: AbortSignal }): Promise<string | undefined>;
      }
    | undefined;
}

/** The tool, for harnesses that pass no context. */
export interface IpythonTool extends AsyncDisposable {
  /** What the model calls it by. */
  name: "ipython";
  /** What a user interface calls it. */
  label: string;
  /** Tells the model what this kernel offers, and nothing that it lacks. */
  description: string;
  /** One line for a system prompt's list of tools. */
  promptSnippet: string;
  /** Calls share their variables, so a harness must not run two at once. */
  executionMode: "sequential";
  /** The arguments, as JSON Schema. `undo` is there only with `history`. */
  parameters: { type: "object"; properties: Record<string, { type: string; description: string }>; required: string[] };
  /** Runs a cell. One that fails or is aborted resolves, with `isError`. Bad arguments or a failed start reject. */
  execute(
    toolCallId: string,
    params: IpythonToolInput,
    signal?: AbortSignal,
    onUpdate?: (update: IpythonToolUpdate) => void,
  ): Promise<IpythonToolResult>;
  /** The one that runs its calls: for cells of your own, `exportNotebook()` and the rest. */
  provisioner: IpythonKernelProvisioner;
  /** Disposes the provisioner, if the tool made it. */
  dispose(): Promise<void>;
}

/** The tool, for harnesses that pass a context with a user interface. */
export interface IpythonToolDefinition extends IpythonTool {
  /** As for `IpythonTool`. With `ctx`, a person sees the start and decides about a busy kernel. */
  execute(
    toolCallId: string,
    params: IpythonToolInput,
    signal?: AbortSignal,
    onUpdate?: (update: IpythonToolUpdate) => void,
    ctx?: IpythonToolContext,
  ): Promise<IpythonToolResult>;
}
