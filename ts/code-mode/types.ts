/** A text, or an image as base64. */
export type CodemodeBlock = { type: "text"; text: string } | { type: "image"; data: string; mimeType: string };

/** What a tool gives. */
export interface CodemodeToolResult {
  /** Without a `structuredOutputSchema`, the script gets the texts among these, joined. Images are dropped. */
  output?: readonly CodemodeBlock[] | undefined;
  /** What the script gets from a tool that has a `structuredOutputSchema`. */
  structuredOutput?: unknown;
  /** Makes the script's call throw with the text, unless the tool declares and gives a `structuredOutput`. */
  isError?: boolean | undefined;
}

/** What `tools.NAME(args)` calls. */
export interface CodemodeTool {
  /** Unlike that of any other tool. The journal records calls by it. */
  name: string;
  /** Shown in `declarations`, and searched by `searchTools`. */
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
  /** An identifier that scripts of neither language have already. */
  name: string;
  /** Takes and gives what JSON can hold. A throw becomes an error in the script. */
  // biome-ignore lint/suspicious/noExplicitAny: each global knows the shape of its own argument.
  execute(args: any, context: { signal: AbortSignal }): unknown;
}

/** Claims the tools whose names start with `prefix`. */
export interface CodemodeNamespace {
  /** What `describeNamespace` and the `namespace` of a search take. */
  name: string;
  /** What its tools are for. The model sees this even if all of them are deferred. */
  description?: string | undefined;
  /** Such as `github_`. Scripts still call the tools by their full names. */
  prefix: string;
}

/** One call of a tool by a script. */
export interface CodemodeCall {
  /** From 1, in the order of issue. Globals take ids too. */
  id: number;
  /** That of the tool. */
  name: string;
  /** What the script passed, as JSON text. */
  args: string;
  /** A call that was never launched, or was still running at the end, is `cancelled`. */
  status: "ok" | "error" | "cancelled";
  /** How long `execute` took. Absent for a call that did not finish. */
  durationMs?: number;
  /** What the script was told of a call that failed. */
  error?: string;
}

/** A run's result, for the harness. */
export interface CodemodeToolDetails {
  /** The script's calls of tools, in the order of issue, over all attempts at the run. */
  calls: CodemodeCall[];
  /** A file with the whole text, when it was cut. */
  fullOutputPath?: string;
}

/** A run's result. The first block is its heading. */
export interface CodemodeResult {
  /** For the model: the heading, what the script put out, and any failure. */
  content: CodemodeBlock[];
  /** The script threw, was aborted, passed a limit or could not be resumed. */
  isError: boolean;
  /** For the harness. The model does not see it. */
  details: CodemodeToolDetails;
}
