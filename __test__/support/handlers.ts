import { deferred, waitUntil } from "./wait.js";

/** A handler or tool that answers only when the test says so. */
export function heldHandler() {
  const calls: { payload: unknown; signal: AbortSignal; reply: (value: unknown) => void }[] = [];
  return {
    calls,
    handler(payload: unknown, { signal }: { signal: AbortSignal }): Promise<unknown> {
      const { promise, resolve } = deferred<unknown>();
      calls.push({ payload, signal, reply: resolve });
      return promise;
    },
    called: (count = 1) => waitUntil(() => calls.length >= count, `${count} calls of the handler`),
    signalled: () => waitUntil(() => calls.every(({ signal }) => signal.aborted), "the signal of every call"),
  };
}

/** A handler with one answer, which notes each payload without the two members that all payloads have. */
export function recordingHandler(reply: unknown = null) {
  const payloads: unknown[] = [];
  return {
    payloads,
    async handler({ type: _type, cellSourceCode: _source, ...payload }: Record<string, unknown>): Promise<unknown> {
      payloads.push(payload);
      return reply;
    },
  };
}
