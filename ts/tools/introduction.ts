import { withDeadline } from "../common/waiting.js";
import type { ToolClient } from "../kernel/client.js";
import { logging } from "../native/log.js";
import { MAX_CONVERSATIONS } from "./evictions.js";

/** A task that a cell left behind may keep the kernel from answering. A new one on a busy machine can take seconds. */
const ANSWER_TIMEOUT_MS = 5000;

interface Interpreter {
  version: string;
  path: string;
  folder: string;
  shell: "sh" | "cmd" | "PowerShell";
}

/** The line with which a tool's first reply names its interpreter and folder. Make one for each conversation. */
export class Introduction {
  #isGiven = false;

  /** Gives the line once. It starts no kernel: while there is none, or it is busy, the line is kept for a later call. */
  async take(client: Pick<ToolClient, "isRunning" | "invoke"> | undefined): Promise<string | undefined> {
    if (this.#isGiven || !client?.isRunning) return undefined;
    const ask = (signal: AbortSignal) =>
      client.invoke<Interpreter | null>("environment.interpreter.describe", null, { signal });
    const found = await withDeadline(ANSWER_TIMEOUT_MS, ask).catch(logging("ask which Python a kernel has"));
    if (!found || this.#isGiven) return undefined;
    this.#isGiven = true;
    // The tools' descriptions speak of bash.
    const shell = found.shell === "sh" ? "" : `. Shell commands run in ${found.shell}`;
    return `[Python ${found.version} at ${found.path}, in ${found.folder}${shell}]`;
  }
}

/** One for each conversation of a tool that serves many. */
export class Introductions {
  readonly #all = new Map<string, Introduction>();

  of(sessionId: string): Introduction {
    const introduction = this.#all.get(sessionId) ?? new Introduction();
    this.#all.set(sessionId, introduction);
    const [oldest = ""] = this.#all.keys();
    if (this.#all.size > MAX_CONVERSATIONS) this.#all.delete(oldest);
    return introduction;
  }
}
