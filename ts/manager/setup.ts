import { resolve } from "node:path";
import * as check from "../common/checks.js";
import { invalid } from "../common/errors.js";
import { provisionerChecks } from "../kernel/options.js";

/** How a conversation's kernels are started. It keeps these until it is released, and refuses others. */
export interface ManagedKernelOptions {
  /** Its working directory, in place of the manager's. */
  cwd?: string | undefined;
  /** Added to the manager's `env`. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** The interpreter, in place of the manager's `python` or `pythonVersion`. */
  binary?: string | undefined;
}

/** `ManagedKernelOptions`, copied since a start may come much later, and normalised so that equal ones share spares. */
export interface Setup {
  /** Without one, the conversation has a private folder. */
  cwd: string | undefined;
  env: Record<string, string | undefined>;
  binary: string | undefined;
}

export const checkManagedOptions = check.optionsOf<ManagedKernelOptions>({
  cwd: check.path,
  env: provisionerChecks.env,
  binary: check.path,
});

export function toSetup(options: ManagedKernelOptions, defaults: Omit<ManagedKernelOptions, "env">): Setup {
  const variables = Object.entries(options.env ?? {}).filter(([, value]) => value !== undefined);
  variables.sort(([one], [other]) => (one < other ? -1 : 1));
  const cwd = options.cwd ?? defaults.cwd;
  return { cwd: cwd && resolve(cwd), env: Object.fromEntries(variables), binary: options.binary ?? defaults.binary };
}

export const isSameSetup = (one: Setup, other: Setup): boolean => JSON.stringify(one) === JSON.stringify(other);

/**
 * Throws if `options` differ from the setup that the conversation began with. It shows no value, since a variable may
 * be a secret.
 */
export function checkAgreement(options: ManagedKernelOptions, kept: Setup): void {
  const { cwd, env, binary } = toSetup(options, kept);
  const differing = [
    cwd !== kept.cwd && "cwd",
    binary !== kept.binary && "binary",
    ...Object.keys(env).map((name) => env[name] !== kept.env[name] && `env.${name}`),
  ].find(Boolean);
  if (!differing) return;
  throw invalid(
    differing,
    "the conversation began with another, and keeps it until it is released",
    "leave it out, or call `release()` first",
  );
}
