// Recovery reads: a cell's calls of `rlm.prime_context`, by which it reads the conversation's history. They are plain
// host calls, but only a running cell that was allowed to may make them, and within a budget.
import type { CallMiddleware } from "../host/calls.js";
import { toJson } from "../values/json.js";

/** Runs a recovery read within whatever scope the harness needs. */
export type NativeRecoveryRunner = <Value>(read: () => Promise<Value>) => Promise<Value>;

const KIND = "prime_context";
const MAX_REQUESTS = 8;
const MAX_BYTES = 64 << 10;

const refusal = (status: string, reason: string) => ({ status, reason });
const NOT_ALLOWED = refusal("not_authorized", "active_cell_required");

/** For the calls of every cell that has no `RecoveryReads`, and of threads and tasks that outlive their cell. */
export const refuseRecovery: CallMiddleware = async (kind, context, answer) =>
  kind === KIND ? NOT_ALLOWED : answer(context);

/** The reads of one cell. */
export class RecoveryReads {
  readonly #run: NativeRecoveryRunner;
  readonly #replies: Record<string, unknown>[] = [];
  #requests = 0;
  #bytesLeft = MAX_BYTES;
  #hasEnded = false;

  constructor(run: NativeRecoveryRunner = (read) => read()) {
    this.#run = run;
  }

  readonly middleware: CallMiddleware = async (kind, context, answer) => {
    if (kind !== KIND) return answer(context);
    this.#requests += 1;
    if (this.#requests > MAX_REQUESTS) return refusal("budget_refused", "cell_request_limit");
    const nativeRecovery = { maxBytes: this.#bytesLeft };
    const json = toJson(await this.#run(() => answer({ ...context, nativeRecovery })));
    // The cell will not get this reply, so it must not count or be listed.
    if (this.#hasEnded || context.signal.aborted) return NOT_ALLOWED;
    // Checked only now, since reads that are open at once share the budget.
    const bytes = Buffer.byteLength(json);
    if (bytes > this.#bytesLeft) return refusal("budget_refused", "cell_byte_limit");
    this.#bytesLeft -= bytes;
    this.#replies.push(JSON.parse(json));
    return this.#replies.at(-1);
  };

  /** Refuses the reads that are still open, and gives the replies that the cell got. */
  end(): Record<string, unknown>[] {
    this.#hasEnded = true;
    return this.#replies;
  }
}
