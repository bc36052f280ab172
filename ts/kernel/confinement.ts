import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import * as check from "../common/checks.js";
import { CAN_LIMIT_MEMORY, CAN_LIMIT_PROCESSES } from "../common/platform.js";
import type * as Rust from "../native/generated/kernel.js";
import type { Input } from "../native/input.js";

/** What a sandboxed kernel can reach besides its `cwd`. Relative paths start there. */
export interface SandboxOptions {
  /** Files and folders that it can read and change. */
  write?: readonly string[] | undefined;
  /** Files and folders that it can read. */
  read?: readonly string[] | undefined;
  /** Files and folders within those that are hidden from it all the same, if they exist when it starts. */
  hide?: readonly string[] | undefined;
  /** Gives it the host's network, loopback included. */
  network?: boolean | undefined;
}

/** What a kernel and its descendants may use together. */
export interface ResourceLimits {
  /** A cell that passes this is stopped with a `MemoryError`. Linux and Windows. */
  memoryBytes?: number | undefined;
  /** A cell that takes the kernel past this many descendants is stopped with a `ChildProcessError`. Linux only. */
  processes?: number | undefined;
  /** The size of a sandbox's `/tmp`, and of its `/dev/shm`, which are in memory: `memoryBytes` by default. */
  tmpBytes?: number | undefined;
}

/** A command that runs the words after it somewhere else, and carries stdin and stdout there. */
export type Launcher = readonly string[];

/** The options that say where a kernel runs, and what it can reach there. */
export interface ConfinementOptions {
  /** Confines the kernel with bubblewrap. `inheritEnv` then defaults to a few harmless variables. */
  sandbox?: boolean | SandboxOptions | undefined;
  /** Bounds on the kernel and its descendants, with or without a sandbox. None by default. */
  limits?: ResourceLimits | undefined;
  /** Runs the kernel elsewhere, with that side's variables. `python` and `cwd` are looked for there. */
  launcher?: Launcher | undefined;
}

export const MIN_MEMORY_MIB = 16;

const paths = check.arrayOf(check.path);
const checkSandbox = check.onlyOptions<SandboxOptions>({
  write: paths,
  read: paths,
  hide: paths,
  network: check.boolean,
});
const checkSandboxKind = check.expecting("true, false or an object", (value) => typeof value === "boolean");
export const resourceChecks: check.Checks<ResourceLimits> = {
  memoryBytes: check.numberFrom(MIN_MEMORY_MIB << 20, "bytes"),
  processes: check.wholeFrom(0),
  tmpBytes: check.numberFrom(1 << 20, "bytes"),
};
const checkLimits = check.onlyOptions<ResourceLimits>(resourceChecks);
const checkCountable = check.expecting("left out: it needs Linux", () => CAN_LIMIT_PROCESSES);
const checkUnconfined = check.absent("left out: only a `sandbox` has folders of its own");
const checkMeasurable = check.expecting("left out: it needs Linux or Windows", () => CAN_LIMIT_MEMORY);
const checkAlone = check.absent("left out with a `launcher`, whose far side has to confine the kernel");

export const confinementChecks: Record<keyof ConfinementOptions, check.Check> = {
  sandbox: (value, name) => (check.isObject(value) ? checkSandbox : checkSandboxKind)(value, name),
  limits: checkLimits,
  launcher: check.expecting(
    "an array of a program and its arguments, such as `ssh(host)` gives",
    (value) => Array.isArray(value) && Boolean(value[0]) && value.every(check.isSystemText),
  ),
};

export function checkConfinement({ sandbox, limits, launcher }: ConfinementOptions): void {
  if (launcher && sandbox) checkAlone(sandbox, "sandbox");
  if (!launcher && limits?.memoryBytes) checkMeasurable(limits.memoryBytes, "limits.memoryBytes");
  if (!launcher) check.optional(checkCountable)(limits?.processes, "limits.processes");
  if (!sandbox) checkUnconfined(limits?.tmpBytes, "limits.tmpBytes");
}

/** The same options, with these paths also hidden from a sandbox. */
export function hiding<Options extends ConfinementOptions>(
  options: Options,
  ...hidden: (string | undefined)[]
): Options {
  if (!options.sandbox) return options;
  const sandbox = options.sandbox === true ? {} : options.sandbox;
  const hide = [...(sandbox.hide ?? []), ...hidden.filter((path) => path !== undefined)];
  return { ...options, sandbox: { ...sandbox, hide } };
}

/** As `hiding`, for a folder of snapshot stores. The folder is made now, since only what exists can be hidden. */
export function hidingStores<Options extends ConfinementOptions>(options: Options, root: string | undefined): Options {
  if (options.sandbox && root) {
    try {
      mkdirSync(root, { recursive: true, mode: 0o700 });
    } catch {
      // A kernel's start will fail on the same folder, and report the cause.
    }
  }
  return hiding(options, root);
}

export function absoluteSandbox(cwd: string, sandbox: true | SandboxOptions): SandboxOptions {
  const { write = [], read = [], hide = [], network } = sandbox === true ? {} : sandbox;
  const absolute = (list: readonly string[]) => list.map((path) => resolve(cwd, path));
  return { write: absolute(write), read: absolute(read), hide: absolute(hide), network };
}

/** The key of an option that only a fork sets: the folder that its sandbox shows in place of `cwd`. */
export const cwdSource = Symbol("cwdSource");

export function nativeConfinement(
  cwd: string,
  options: ConfinementOptions & { [cwdSource]?: string | undefined },
  reserve: string[] = [],
): Input<Rust.ConfinementOptions> {
  const { sandbox, limits, launcher } = options;
  const bytes = (size: number | undefined) => size && Math.min(Math.ceil(size), 2 ** 50);
  const sizes = { tmpBytes: bytes(limits?.tmpBytes), usualTmpBytes: bytes(limits?.memoryBytes) };
  return {
    sandbox: sandbox
      ? { ...absoluteSandbox(cwd, sandbox), ...sizes, reserve, cwdSource: options[cwdSource] }
      : undefined,
    memoryBytes: bytes(limits?.memoryBytes),
    processes: limits?.processes,
    launcher,
  };
}
