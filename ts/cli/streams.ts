import { writeSync } from "node:fs";

const RETRY_MS = 2;
const neverNotified = new Int32Array(new SharedArrayBuffer(4));

/** Unlike `process.stdout`, it blocks: a slow reader holds the cell back, and does not fill this process's memory. */
class BlockingStream {
  readonly #descriptor: number;
  readonly #closed = new AbortController();

  constructor(descriptor: number) {
    this.#descriptor = descriptor;
  }

  /** Fires when a write fails, with the error as its reason. Later writes do nothing. */
  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  write(chunk: string | Buffer): void {
    const bytes = Buffer.from(chunk);
    let written = 0;
    while (written < bytes.length && !this.closed.aborted) {
      try {
        written += writeSync(this.#descriptor, bytes, written);
      } catch (error) {
        // Another process that shares the descriptor may have made it non-blocking.
        if ((error as NodeJS.ErrnoException).code === "EAGAIN") Atomics.wait(neverNotified, 0, 0, RETRY_MS);
        else this.#closed.abort(error);
      }
    }
  }
}

export const stdout = new BlockingStream(1);
export const stderr = new BlockingStream(2);
