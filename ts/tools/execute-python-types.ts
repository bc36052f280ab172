import type { ImageBlock, KernelConstructorOptions, KernelExecuteResult, PythonKernel } from "../index.js";
import type { TextBlock } from "../output/blocks.js";

/** Options of the `execute_python` tool: those of its `PythonKernel`. */
export type ExecutePythonToolOptions = KernelConstructorOptions;

/** What a model passes to the `execute_python` tool. */
export interface ExecutePythonToolInput {
  code: string;
  /** Requirement strings. They add to those of earlier calls. */
  packages?: readonly string[] | undefined;
  /** A version for uv to find. It cannot be given with `python_executable`. */
  python_version?: string | undefined;
  python_executable?: string | undefined;
  /** In seconds: 600 by default, and 0 for none. */
  timeout?: number | undefined;
  /** Start afresh, with only these `packages`. */
  reset?: boolean | undefined;
}

/** The kernel's own result, for the harness to show. */
export interface ExecutePythonToolDetails extends KernelExecuteResult {
  status: "ok" | "error" | "aborted";
}

/** A stage of the kernel's start, or a new chunk of output. */
export interface ExecutePythonToolUpdate {
  content: TextBlock[];
  details: { status: "starting" | "ok" };
}

/** What a call of the `execute_python` tool came to. */
export interface ExecutePythonToolResult {
  /** One text block, then the images. */
  content: (TextBlock | ImageBlock)[];
  details: ExecutePythonToolDetails;
  /** True unless the status is `ok`. */
  isError: boolean;
}

/** A tool whose calls each name their packages and interpreter. */
export interface ExecutePythonToolDefinition extends AsyncDisposable {
  name: "execute_python";
  label: string;
  description: string;
  promptSnippet: string;
  executionMode: "sequential";
  /** The arguments, as JSON Schema. */
  parameters: { type: "object"; properties: Record<keyof ExecutePythonToolInput, object>; required: string[] };
  /** Rejects only for bad arguments, during another call, or after `dispose`. */
  execute(
    toolCallId: string,
    params: ExecutePythonToolInput,
    signal?: AbortSignal,
    onUpdate?: (update: ExecutePythonToolUpdate) => void,
  ): Promise<ExecutePythonToolResult>;
  /** The kernel that runs its calls. */
  readonly kernel: PythonKernel;
  /** Ends the kernel for good, and a running call with it. */
  dispose(): Promise<void>;
}
