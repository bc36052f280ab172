/** A text, or an image as base64. */
export type CodemodeBlock = { type: "text"; text: string } | { type: "image"; data: string; mimeType: string };

/** What a tool gives. */
export interface CodemodeToolResult {
  output?: readonly CodemodeBlock[] | undefined;
  /** What the script gets from a tool that has a `structuredOutputSchema`. */
  structuredOutput?: unknown;
  isError?: boolean | undefined;
}

/** What `tools.NAME(args)` calls. */
export interface CodemodeTool {
  name: string;
  description?: string | undefined;
  /** JSON Schema. Arguments that do not fit it never reach `execute`. */
  parameters?: object | undefined;
  /** `idempotencyKey` is the same in every attempt at one call. A throw is an error result. */
  execute(
    // biome-ignore lint/suspicious/noExplicitAny: each tool knows the shape of its own arguments.
    args: any,
    context: { signal: AbortSignal; idempotencyKey: string },
  ): CodemodeToolResult | PromiseLike<CodemodeToolResult>;
  /** Whether a call that a restart interrupted may run again. Unsafe by default. */
  replay?: "safe" | "unsafe" | undefined;
  /** Left out of `declarations`. A script can still list, find and call it. */
  deferred?: boolean | undefined;
  /** JSON Schema. With it, a call resolves to `structuredOutput` rather than to the text. */
  structuredOutputSchema?: object | undefined;
}

/** A plain async function in the script. A call that a restart interrupted runs again. */
export interface CodemodeGlobal {
  name: string;
  // biome-ignore lint/suspicious/noExplicitAny: each global knows the shape of its own argument.
  execute(args: any, context: { signal: AbortSignal }): unknown;
}

/** Claims the tools whose names start with `prefix`. */
export interface CodemodeNamespace {
  name: string;
  description?: string | undefined;
  prefix: string;
}

/** One call of a tool by a script. */
export interface CodemodeCall {
  /** From 1, in the order of issue. Globals take ids too. */
  id: number;
  name: string;
  /** JSON. */
  args: string;
  /** A call that was never launched, or was still running at the end, is `cancelled`. */
  status: "ok" | "error" | "cancelled";
  durationMs?: number;
  error?: string;
}

/** A run's result, for the harness. */
export interface CodemodeToolDetails {
  calls: CodemodeCall[];
  /** A file with the whole text, when it was cut. */
  fullOutputPath?: string;
}

/** What a run came to. The first block is its heading. */
export interface CodemodeResult {
  content: CodemodeBlock[];
  isError: boolean;
  details: CodemodeToolDetails;
}
