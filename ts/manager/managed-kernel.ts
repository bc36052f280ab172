// The thin mapping that a manager's `get` gives.
import * as check from "../common/checks.js";
import type { Conversation } from "./conversation.js";
import { finished, type ManagedResult } from "./results.js";

/** Options of a managed kernel's cell. */
export interface ManagedExecuteOptions {
  /** In milliseconds: the manager's `timeoutMs` or else 120,000 by default, and held between 5,000 and 600,000. */
  timeout?: number | undefined;
  /** Interrupts the cell, or ends its wait for a slot. The call then rejects with a `CellStoppedError`. */
  signal?: AbortSignal | undefined;
}

/** One conversation's kernel. It stays valid when it is evicted: its next cell brings it back. */
export interface ManagedKernel {
  /** The session's id. */
  readonly id: string;
  /** For a harness that holds kernels of several languages. */
  readonly language: "python";
  /** Whether it has a running process. */
  readonly ready: boolean;
  /** Resolves once it has a running process. At the manager's cap it waits for a slot. */
  start(): Promise<void>;
  /** Releases the conversation, and ends its process. With `snapshotRoot`, its variables are saved first. */
  shutdown(): Promise<void>;
  /** A Python exception resolves with `ok: false`. A timeout, an abort or a death rejects with a `CellStoppedError`. */
  execute(code: string, options?: ManagedExecuteOptions): Promise<ManagedResult>;
}

const checkOptions = check.optionsOf<ManagedExecuteOptions>({
  timeout: check.expecting("a number of milliseconds", (value) => typeof value === "number" && !Number.isNaN(value)),
  signal: check.signal,
});

export const clampTimeout = (timeout = 120_000): number => Math.min(Math.max(timeout, 5000), 600_000);

export function managedKernelOf(conversation: Conversation): ManagedKernel {
  const { client } = conversation;
  return {
    id: conversation.id,
    language: "python",
    get ready() {
      return client.isRunning;
    },
    start: () => client.ensure(),
    shutdown: () => conversation.release(),
    async execute(code, options = {}) {
      checkOptions(options, "options");
      const { timeoutMs: usual, maxTimeoutMs = Number.POSITIVE_INFINITY } = client.options;
      const timeoutMs = Math.min(clampTimeout(options.timeout ?? (usual || undefined)), maxTimeoutMs);
      return finished(await client.execute(code, { signal: options.signal, timeoutMs }), timeoutMs);
    },
  };
}
