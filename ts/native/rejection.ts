import { AbortError, described, KernelBusyAfterInterruptError, KernelStartError } from "../common/errors.js";
import type { Code, Rejection } from "./generated/kernel.js";

const CLASS_BY_CODE: Partial<Record<Code, new (message: string) => Error>> = {
  ABORTED: AbortError,
  KERNEL_BUSY: KernelBusyAfterInterruptError,
  CODE_TOO_LARGE: RangeError,
};

/** Makes the error for a request that Rust has rejected. */
export function fromRejection({ code, text, hints, message, isStart }: Rejection): Error {
  const type = isStart ? KernelStartError : (CLASS_BY_CODE[code] ?? Error);
  return described(new type(message), code, { problem: [text], hints });
}
