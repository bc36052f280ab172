import type {
  CellError,
  ExecuteResult,
  FormatOptions,
  ImageBlock,
  IpythonKernelProvisioner,
  IpythonKernelProvisionerOptions,
  KernelAttachment,
  KernelDiffDisplay,
  KernelSentAgentMessage,
  NativeRecoveryRunner,
} from "../index.js";
import type { TextBlock } from "../output/blocks.js";

/** The options of a provisioner for the tool to make, or `provisioner`. */
export interface IpythonToolOptions extends IpythonKernelProvisionerOptions, FormatOptions {
  /** Run cells on this one. It stays the caller's to dispose. */
  provisioner?: IpythonKernelProvisioner | undefined;
  /** Called as each call begins. That cell's recovery reads run inside what it gives. */
  captureNativeRecoveryScope?: (() => NativeRecoveryRunner | undefined) | undefined;
  /** Gets the agent messages that a call's threads and tasks send after it has returned. */
  onLateSentAgentMessage?: ((toolCallId: string, message: KernelSentAgentMessage) => void) | undefined;
}

/** What the model passes. */
export interface IpythonToolInput {
  code: string;
  /** In seconds: 600 by default, and none at 0. */
  timeout?: number | undefined;
  /** With `history`: how many cells to undo before `code` runs. */
  undo?: number | boolean | undefined;
}

/** A call's result, for the harness. */
export interface IpythonToolDetails {
  status: ExecuteResult["status"] | "starting";
  durationMs?: number;
  /** The cell's number. Absent if the call only undid cells. */
  executionCount?: number;
  errorEname?: string;
  error?: CellError;
  stdout?: string;
  stderr?: string;
  result?: string;
  backgroundOutput?: string;
  diffs?: KernelDiffDisplay[];
  attachments?: KernelAttachment[];
  sentAgentMessages?: KernelSentAgentMessage[];
  kernelRestarted?: boolean;
  /** The replies to the cell's recovery reads, without their `results`. */
  nativeRecoveries?: Record<string, unknown>[];
}

/** A stage of a start, or a new chunk of output. */
export interface IpythonToolUpdate {
  content: (TextBlock | ImageBlock)[];
  details: IpythonToolDetails;
}

/** What a call came to. */
export interface IpythonToolResult extends IpythonToolUpdate {
  isError: boolean;
}

/** What the tool uses of a harness's context. */
export interface IpythonToolContext {
  hasUI?: boolean | undefined;
  ui?:
    | {
        setWorkingMessage?(message?: string): void;
        select?(title: string, choices: string[], options?: { signal?: AbortSignal }): Promise<string | undefined>;
      }
    | undefined;
}

/** The tool, for harnesses that pass no context. */
export interface IpythonTool extends AsyncDisposable {
  name: "ipython";
  label: string;
  description: string;
  promptSnippet: string;
  executionMode: "sequential";
  /** JSON Schema. */
  parameters: { type: "object"; properties: Record<string, { type: string; description: string }>; required: string[] };
  execute(
    toolCallId: string,
    params: IpythonToolInput,
    signal?: AbortSignal,
    onUpdate?: (update: IpythonToolUpdate) => void,
  ): Promise<IpythonToolResult>;
  provisioner: IpythonKernelProvisioner;
  /** Disposes the provisioner, if the tool made it. */
  dispose(): Promise<void>;
}

/** The tool, for harnesses that pass a context with a user interface. */
export interface IpythonToolDefinition extends IpythonTool {
  execute(
    toolCallId: string,
    params: IpythonToolInput,
    signal?: AbortSignal,
    onUpdate?: (update: IpythonToolUpdate) => void,
    ctx?: IpythonToolContext,
  ): Promise<IpythonToolResult>;
}
