import { clearInterval, setInterval } from "node:timers";

/** A timer that is set for longer fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Calls `action` when the signal fires, or now if it has. What it returns stops the listening. */
export function onAbort(signal: AbortSignal | undefined, action: () => void): () => void {
  if (signal?.aborted) action();
  else signal?.addEventListener("abort", action, { once: true });
  return () => signal?.removeEventListener("abort", action);
}

/**
 * Rejects once `signal` fires. It takes as many microtasks with a signal as without, so callers resume in call order.
 */
export function unlessAborted<Value>(promise: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal?.reason));
    promise.then(resolve, reject).finally(stopListening);
  });
}

const TICK_MS = 100;

/**
 * Runs `work` with a signal that fires after `limitMs`. It counts ticks rather than reads the clock, so a pause of the
 * host does not use the time up.
 */
export async function withDeadline<Value>(
  limitMs: number,
  work: (signal: AbortSignal) => Promise<Value>,
): Promise<Value> {
  const deadline = new AbortController();
  const tickMs = Math.min(TICK_MS, limitMs / 4);
  let leftMs = limitMs;
  const timer = setInterval(() => {
    leftMs -= tickMs;
    if (leftMs <= 0) deadline.abort();
  }, tickMs).unref();
  try {
    return await work(deadline.signal);
  } finally {
    clearInterval(timer);
  }
}
