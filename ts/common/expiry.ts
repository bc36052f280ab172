import { clearInterval, setImmediate, setInterval } from "node:timers";
import { messageOf, warn } from "./errors.js";

const MIN_INTERVAL_MS = 100;
const MAX_INTERVAL_MS = 3_600_000;

/** Has whatever is older than a lifetime removed, now and then. It does not keep the host alive. */
export class Expiry {
  readonly #lifetimeMs: number;
  readonly #remove: (before: number) => Promise<unknown>;
  #timer: NodeJS.Timeout | undefined;
  #round: Promise<void> | undefined;

  /** `remove` gets a time in milliseconds since 1970. */
  constructor(lifetimeMs: number | undefined, remove: (before: number) => Promise<unknown>) {
    this.#lifetimeMs = lifetimeMs ?? Number.POSITIVE_INFINITY;
    this.#remove = remove;
  }

  start(): void {
    if (this.#timer || this.#lifetimeMs > Date.now()) return;
    const intervalMs = Math.min(Math.max(this.#lifetimeMs / 10, MIN_INTERVAL_MS), MAX_INTERVAL_MS);
    this.#timer = setInterval(() => this.#begin(), intervalMs).unref();
    // A host that never lives for a whole interval has to get a round too.
    setImmediate(() => this.#begin());
  }

  /** Resolves once no round is under way. */
  async stop(): Promise<void> {
    clearInterval(this.#timer);
    this.#timer = undefined;
    await this.#round;
  }

  #begin(): void {
    if (!this.#timer || this.#round) return;
    const report = (error: unknown) => this.#timer && warn(`Cannot remove what has expired: ${messageOf(error)}`);
    const removal = this.#remove(Math.floor(Date.now() - this.#lifetimeMs)).catch(report);
    this.#round = removal.then(() => {
      this.#round = undefined;
    });
  }
}
