import { resolve } from "node:path";
import * as check from "../checks.js";
import { checkProvisionerOptions } from "../kernel/options.js";

/** How a conversation's kernel is started. It has no effect on one that is running. */
export interface ManagedKernelOptions {
  /** Its working directory, in place of the manager's. */
  cwd?: string | undefined;
  /** Added to the manager's `env`. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** The interpreter, in place of the manager's `python` or `pythonVersion`. */
  binary?: string | undefined;
}

/** Those options, copied in a normal form: a start may come long after the call, and two that agree share spares. */
export interface Setup extends ManagedKernelOptions {
  cwd: string;
}

const checkOptions = check.optionsOf<ManagedKernelOptions>({
  cwd: check.path,
  env: (env) => checkProvisionerOptions({ env }, "options"),
  binary: check.path,
});

export function toSetup(options: ManagedKernelOptions, defaultCwd = "."): Setup {
  checkOptions(options, "options");
  const variables = Object.entries(options.env ?? {}).filter(([, value]) => value !== undefined);
  variables.sort(([one], [other]) => (one < other ? -1 : 1));
  return { cwd: resolve(options.cwd ?? defaultCwd), env: Object.fromEntries(variables), binary: options.binary };
}

export const isSameSetup = (one: Setup, other: Setup): boolean => JSON.stringify(one) === JSON.stringify(other);
