import { explain } from "../../common/explanation.js";
import { FLAG_NAMES } from "../kernel-flags.js";

/** One line of the report. */
export interface Finding {
  /** `failed` means that no cell can run; `warning`, that only some feature is unavailable. */
  verdict: "ok" | "warning" | "failed";
  text: string;
  hint?: string | undefined;
}

/** From an error of the library. `otherwise` is the hint for one that has none. */
export function failure(error: unknown, otherwise: string): Finding {
  const { problem, hint } = explain(error as Error, FLAG_NAMES);
  return { verdict: "failed", text: problem, hint: hint || otherwise };
}
