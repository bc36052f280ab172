import { loadedAddon } from "./addon.js";

/**
 * Writes a failure that no caller will see to the log of `IPYTHON_PROVISIONER_LOG`. `action` completes "could not".
 * Only the error's code or name is written, since its message may quote a cell.
 */
export function logFailure(action: string, error: unknown): void {
  const { code, name } = (error ?? {}) as { code?: unknown; name?: unknown };
  loadedAddon()?.logFailure(action, [code, name].find((each) => typeof each === "string") ?? typeof error);
}

/** A handler for `catch` that only logs. */
export const logging =
  (action: string) =>
  (error: unknown): undefined =>
    void logFailure(action, error);
