import type { TextBlock } from "../common/blocks.js";
import type { ImageBlock, KernelConstructorOptions, KernelExecuteResult, PythonKernel } from "../index.js";

/** Options of the `execute_python` tool: those of its `PythonKernel`. */
export type ExecutePythonToolOptions = KernelConstructorOptions;

/** What a model passes to the `execute_python` tool. */
export interface ExecutePythonToolInput {
  /** The cell's Python. */
  code: string;
  /** Requirement strings. They add to those of earlier calls. */
  packages?: readonly string[] | undefined;
  /** A version for uv to find. It cannot be given with `python_executable`. */
  python_version?: string | undefined;
  /** The path of an interpreter. Another one restarts the kernel. */
  python_executable?: string | undefined;
  /** In seconds: 600 by default, and 0 for none. */
  timeout?: number | undefined;
  /** Start afresh, with only these `packages`. */
  reset?: boolean | undefined;
}

/** The kernel's own result, for the harness to show. */
export interface ExecutePythonToolDetails extends KernelExecuteResult {
  /** `aborted` after an abort or a timeout. Else `ok` if the exit code is 0, as it is for `sys.exit(0)`. */
  status: "ok" | "error" | "aborted";
}

/** A stage of the kernel's start, or a new chunk of output. */
export interface ExecutePythonToolUpdate {
  /** One block, with only what is new. */
  content: TextBlock[];
  /** `starting` for a stage, and `ok` for output. */
  details: { status: "starting" | "ok" };
}

/** The result of a call of the `execute_python` tool. */
export interface ExecutePythonToolResult {
  /** One text block, then the images. */
  content: (TextBlock | ImageBlock)[];
  /** For the harness. The model does not see it. */
  details: ExecutePythonToolDetails;
  /** True unless the status is `ok`. */
  isError: boolean;
}

/** A tool whose calls each name their packages and interpreter. */
export interface ExecutePythonToolDefinition extends AsyncDisposable {
  /** What the model calls it by. */
  name: "execute_python";
  /** What a user interface calls it. */
  label: string;
  /** Tells the model how packages are added, and whether that costs its variables. */
  description: string;
  /** One line for a system prompt's list of tools. */
  promptSnippet: string;
  /** A call during another is refused, so a harness must not run two at once. */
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
