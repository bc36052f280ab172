/** One line of the report. */
export interface Finding {
  /** `failed` means that no cell can run; `warning`, that only some feature is unavailable. */
  verdict: "ok" | "warning" | "failed";
  text: string;
  hint?: string | undefined;
}

/** From an error of the library, whose message may end in a hint. */
export function failure(error: unknown, otherwise: string): Finding {
  const [text = "", hint = otherwise] = (error as Error).message.split("\n\nhint: ");
  return { verdict: "failed", text, hint };
}
