import { AsyncResource } from "node:async_hooks";
import { messageOf, warn } from "./errors.js";

/**
 * Makes a caller's callback safe to call from the engine's events: it runs in the caller's async context, and only its
 * first throw or rejection is reported, as a process warning.
 */
export function guard<Args extends unknown[]>(
  name: string,
  callback: ((...args: Args) => unknown) | undefined,
): ((...args: Args) => void) | undefined {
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
      const returned = context.runInAsyncScope(callback, undefined, ...args);
      if (returned instanceof Promise) returned.catch(report);
    } catch (error) {
      report(error);
    }
  };
}
