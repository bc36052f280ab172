import { AsyncResource } from "node:async_hooks";
import { messageOf, warn } from "./errors.js";

/**
 * Makes a caller's callback safe to call from the engine's events: it runs in the caller's async context, and only its
 * first throw or rejection is reported, as a process warning. If it returns a promise, so does this, and it never rejects.
 */
export function guardAwaitable<Args extends unknown[]>(
  name: string,
  callback: ((...args: Args) => unknown) | undefined,
): ((...args: Args) => Promise<unknown> | undefined) | undefined {
  if (!callback) return undefined;
  const context = new AsyncResource("IpythonKernelCallback");
  let reported = false;
  const report = (error: unknown) => {
    if (reported) return;
    reported = true;
    warn(`The \`${name}\` callback threw: ${messageOf(error)}`);
  };
  return (...args) => {
    try {
      const returned = context.runInAsyncScope(callback, undefined, ...args) as
        | Partial<PromiseLike<unknown>>
        | undefined;
      if (typeof returned?.then === "function") return Promise.resolve(returned).catch(report);
    } catch (error) {
      report(error);
    }
    return undefined;
  };
}

/** The same, for a callback that nothing waits for. */
export function guard<Args extends unknown[]>(
  name: string,
  callback: ((...args: Args) => unknown) | undefined,
): ((...args: Args) => void) | undefined {
  const guarded = guardAwaitable(name, callback);
  return guarded && ((...args) => void guarded(...args));
}
