import type { PythonKernelManager } from "../index.js";

/** Options of the `notebook` tool. */
export interface NotebookToolOptions {
  /** Gives each conversation its kernel: `pythonKernels` by default. */
  manager?: PythonKernelManager | undefined;
}

/** What a model passes to the `notebook` tool. */
export type NotebookToolInput = {
  /** The cell's Python. */
  code: string;
  /** In milliseconds: the manager's `timeoutMs` or else 120,000 by default, and held between 5,000 and 600,000. */
  timeout?: number | undefined;
};

/** The part of opencode's `ToolContext` that the tool uses. */
export interface NotebookToolContext {
  /** Names the conversation, and so the kernel. */
  sessionID: string;
  /** Where a new kernel starts. Else in the manager's `cwd`. */
  directory?: string | undefined;
  /** Interrupts the cell, or ends its wait for a kernel. The call still resolves. */
  abort?: AbortSignal | undefined;
  /** Rejects to refuse the cell. */
  ask(request: { permission: string; patterns: string[]; always: string[]; metadata: object }): Promise<unknown>;
  /** Gets the end of the output while the cell runs, and then the final text. */
  metadata(update: { metadata: { output: string; ok: boolean } }): unknown;
}

/** The result of a call of the `notebook` tool. */
export interface NotebookToolResult {
  /** The heading of the call in a user interface. */
  title: "Python cell" | "Python cell (error)";
  /** The text for the model. */
  output: string;
  /** For a user interface. `ok` is false after an exception, a timeout, an abort or a death. */
  metadata: {
    ok: boolean;
    output: string;
    executionCount: number;
    /** How many images there are. */
    hasImages: number;
    /** The images as data URLs, for a viewer. */
    artifact?: { kind: "image"; data: { images: string[] } };
  };
  /** The same images, for the model. */
  attachments?: { type: "file"; mime: string; url: string }[];
}

/** A tool in opencode's shape. */
export interface NotebookToolDefinition {
  /** What the model calls it by. */
  id: "notebook";
  /** Tells the model what the manager's kernels offer. */
  description: string;
  /** The arguments, as JSON Schema. */
  parameters: { type: "object"; properties: Record<keyof NotebookToolInput, object>; required: string[] };
  /** The same as Zod 4 schemas. Zod is loaded when this is first read. */
  // biome-ignore lint/suspicious/noExplicitAny: Zod's types carry its minor version, so ours would not fit opencode's
  readonly args: Record<keyof NotebookToolInput, any>;
  /** Rejects only for bad arguments, a refusal by `ctx.ask`, or a kernel that cannot start. */
  execute(args: NotebookToolInput, ctx: NotebookToolContext): Promise<NotebookToolResult>;
}
