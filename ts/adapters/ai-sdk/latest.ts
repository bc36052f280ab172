import { onAbort } from "../../common/waiting.js";

/**
 * Yields what `work` reports, then its result. A slow reader gets only the latest report; one that leaves aborts it.
 */
export async function* latestOf<Value>(
  work: (report: (value: Value) => void, signal: AbortSignal) => Promise<Value>,
  signal: AbortSignal | undefined,
): AsyncGenerator<Value, void> {
  const stop = new AbortController();
  let unread: Value | undefined;
  let ended = false;
  let wake = () => {};
  const report = (value: Value) => {
    unread = value;
    wake();
  };
  const end = () => {
    ended = true;
    wake();
  };

  const stopListening = onAbort(signal, () => stop.abort());
  try {
    const result = work(report, stop.signal);
    result.then(end, end);
    while (!ended) {
      const value = unread;
      unread = undefined;
      if (value !== undefined) yield value;
      else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
    yield await result;
  } finally {
    stopListening();
    if (!ended) stop.abort();
  }
}
