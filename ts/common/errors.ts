import { inspect } from "node:util";

/** An aborted cell has not stopped, so the next cannot start. Nothing is lost yet: retry, or `kill()` the kernel. */
export class KernelBusyAfterInterruptError extends Error {
  /** Identifies the error where `instanceof` cannot, as between two copies of the package. */
  override name = "KernelBusyAfterInterruptError";

  /** The default message is the one that the kernel's own refusals have. */
  constructor(message = "The Python kernel is still running the previously interrupted cell") {
    super(message);
  }
}

/** The kernel did not start. No process is left of the attempt, and the next call tries again. */
export class KernelStartError extends Error {
  /** Identifies the error where `instanceof` cannot, as between two copies of the package. */
  override name = "KernelStartError";
}

class AbortError extends Error {
  override name = "AbortError";
}

/** The class for each kind of error that the engine reports. */
export const errorClasses = {
  aborted: AbortError,
  busy: KernelBusyAfterInterruptError,
  start: KernelStartError,
  range: RangeError,
  other: Error,
};

export const abortError = (): Error => new AbortError("Python execution aborted");

export const shutDownError = (): Error => new Error("Kernel has been shut down");

/** For trouble that no caller is waiting to hear of. */
export const warn = (message: string): void => process.emitWarning(message, { type: "IpythonProvisionerWarning" });

/** What to say of whatever the host's own code threw, which need not be an `Error` of this realm. */
export function messageOf(error: unknown): string {
  if (typeof error === "string") return error;
  const message = (error as { message?: unknown } | null | undefined)?.message;
  return typeof message === "string" ? message : inspect(error);
}
