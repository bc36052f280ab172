// Asks the `install` option about requirements.
import { contextFor, type HostOptions, type HostRequestContext } from "./handlers.js";

/** Gets the requirements that it has not approved yet, as they were written. Only `true` lets the install go on. */
export type InstallApprover = (requirements: string[], context: HostRequestContext) => boolean | PromiseLike<boolean>;

export type CallOptions = HostOptions & { install?: boolean | InstallApprover | undefined };

/** The type of the call with which the engine asks. A cell cannot make it. */
export const APPROVAL_CALL = "kernel.install";

export async function approves(options: CallOptions, requirements: string[], signal: AbortSignal): Promise<boolean> {
  const { install = true } = options;
  return (typeof install === "function" ? await install(requirements, contextFor(options, signal)) : install) === true;
}
