import { inspect } from "node:util";
import type { ErrorCode } from "./error-codes.js";
import { type Explanation, type Phrase, setExplanation, toMessage, word } from "./explanation.js";

/** An aborted cell has not stopped, so the next cannot start. Nothing is lost yet: retry, or `kill()` the kernel. */
export class KernelBusyAfterInterruptError extends Error {
  /** Identifies the error where `instanceof` cannot, as between two copies of the package. */
  override name = "KernelBusyAfterInterruptError";
  /** The same for every error of this class. */
  readonly code = "KERNEL_BUSY";

  /** The default message is the one that the kernel's own refusals have. */
  constructor(message = "The Python kernel is still running the previously interrupted cell") {
    super(message);
  }
}

/** The kernel did not start. No process is left of the attempt, and the next call tries again. */
export class KernelStartError extends Error {
  /** Identifies the error where `instanceof` cannot, as between two copies of the package. */
  override name = "KernelStartError";
  /** Why it did not start. */
  readonly code: ErrorCode = "START_FAILED";
}

export class AbortError extends Error {
  override name = "AbortError";
}

type ErrorClass = new (message: string, options?: ErrorOptions) => Error;

/** Makes an error that has a `code`. A plain string is a phrase that names no option. */
export function failure(
  code: ErrorCode,
  problem: string | Phrase[],
  hint?: string,
  { type = Error, ...options }: ErrorOptions & { type?: ErrorClass } = {},
): Error {
  const explanation = { problem: [problem].flat(), hints: hint ? [[hint]] : [] };
  return described(new type(toMessage(word(explanation)), options), code, explanation);
}

/** A refusal of an option or an argument. */
export const invalid = (option: string, cause: string, hint: string, type: ErrorClass = TypeError): Error =>
  failure("INVALID_ARGUMENT", ["Invalid ", { option }, `: ${cause}`], hint, { type });

/** Gives an error its `code`, and keeps its explanation for readers who need other words. */
export function described(error: Error, code: ErrorCode, explanation: Explanation): Error {
  setExplanation(error, explanation);
  return Object.assign(error, { code });
}

export const abortError = (): Error => failure("ABORTED", "Python execution aborted", undefined, { type: AbortError });

export const shutDownError = (): Error => failure("DISPOSED", "Kernel has been shut down");

/** Reports a problem that no call can reject with. */
export const warn = (message: string): void => process.emitWarning(message, { type: "IpythonProvisionerWarning" });

/** The message of whatever the host's own code threw, which need not be an `Error` of this realm. */
export function messageOf(error: unknown): string {
  if (typeof error === "string") return error;
  const message = (error as { message?: unknown } | null | undefined)?.message;
  return typeof message === "string" ? message : inspect(error);
}
