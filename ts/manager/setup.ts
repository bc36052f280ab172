import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as check from "../common/checks.js";
import { invalid } from "../common/errors.js";
import { type IpythonKernelProvisionerOptions, provisionerChecks } from "../kernel/options.js";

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
  /** Without one, the conversation has a folder of its own. */
  cwd: string | undefined;
  env: Record<string, string | undefined>;
  binary: string | undefined;
}

/** A conversation's setup. A `cwd` that is only the manager's default gives way to what `configure` says. */
export interface KeptSetup extends Setup {
  isCwdGiven: boolean;
}

/** What `configure` gives for one conversation. Each option takes the place of the manager's, but `env` and `limits` are merged. */
export interface ConversationOptions extends Omit<IpythonKernelProvisionerOptions, "snapshotDir" | "sessionId"> {
  /** Its working directory. */
  cwd?: string | undefined;
}

/** All that one start of a conversation's kernel differs in from another's. */
export interface Launch extends Setup {
  configured: ConversationOptions;
}

export const conversationChecks = {
  ...provisionerChecks,
  snapshotDir: check.absent("left out: use `snapshotRoot`"),
  cwd: check.path,
};

const configuredChecks = { ...conversationChecks, sessionId: check.absent("left out: it is the conversation's id") };
const checkConfigured = check.optionsOf<typeof configuredChecks>(configuredChecks);

/** Checks what `configure` gave, and copies it. */
export function readConfigured(options: ConversationOptions = {}): ConversationOptions {
  checkConfigured(options, "configure()");
  return check.pick(options, configuredChecks);
}

export const checkManagedOptions = check.optionsOf<ManagedKernelOptions>({
  cwd: check.path,
  env: provisionerChecks.env,
  binary: check.path,
});

export function toSetup(options: ManagedKernelOptions, defaults: Omit<ManagedKernelOptions, "env">): Setup {
  const variables = Object.entries(options.env ?? {}).filter(([, value]) => value !== undefined);
  const cwd = options.cwd ?? defaults.cwd;
  return { cwd: cwd && resolve(cwd), env: Object.fromEntries(variables), binary: options.binary ?? defaults.binary };
}

/** Functions and promises are the same only as themselves. */
export const isSameLaunch = (one: Launch, other: Launch): boolean =>
  one.configured.readyGate === other.configured.readyGate && isDeepStrictEqual(one, other);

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
