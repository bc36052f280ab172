import { tmpdir } from "node:os";
import { resolve } from "node:path";
import * as check from "../common/checks.js";
import { isPath } from "../common/platform.js";
import { describeTools, type HostOptions, hostChecks } from "../host/handlers.js";
import { checkSkills, type PythonSkillRuntimeInfo, skillsCode } from "../host/skills.js";
import type * as Rust from "../native/generated/kernel.js";
import type { Input } from "../native/input.js";
import { type RlmCellOptions, rlmCellChecks } from "../rlm/cell.js";
import { DATA_TYPES } from "../rlm/emitted.js";
import { checkInputs } from "../values/options.js";
import {
  absoluteSandbox,
  type ConfinementOptions,
  checkConfinement,
  confinementChecks,
  nativeConfinement,
} from "./confinement.js";
import type { DisplayOutput, KernelEvent } from "./outputs.js";
import { type EnvironmentOptions, environmentChecks, nativeEnvironmentOptions } from "./packages.js";
import { followsFiles, nativeStateOptions, type StateOptions, stateChecks } from "./state-options.js";

/** One of a cell's two output streams. */
export type StreamName = "stdout" | "stderr";

/** What a cell may set for itself, and a provisioner for all of its cells. */
export interface CellLimits {
  /** Aborts the cell after this long, with a `killAfterMs` of 5,000 unless one is given. None by default, or at 0. */
  timeoutMs?: number | undefined;
  /** No cell runs for longer, whatever `timeoutMs` it has or a model asks for. A cell can only lower its provisioner's. */
  maxTimeoutMs?: number | undefined;
  /** Kills the kernel if an aborted cell is still running this long after its first interrupt. Never by default. */
  killAfterMs?: number | undefined;
  /** How much of each text is kept in the result: 65,536 by default. The whole goes to `fullOutputPath`. */
  maxOutputChars?: number | undefined;
}

/**
 * Options of a provisioner. A near miss of one is refused, other keys are ignored, and `undefined` counts as absent.
 */
export interface IpythonKernelProvisionerOptions
  extends CellLimits,
    HostOptions,
    StateOptions,
    EnvironmentOptions,
    ConfinementOptions {
  /** The interpreter. Else `IPYTHON_PROVISIONER_PYTHON`, an active environment, the project's `.venv`, or PATH's. */
  python?: string | undefined;
  /** Variables added to the kernel's environment. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /**
   * Which of the host's variables the kernel gets: all, none, or those named. By default all, but see `sandbox` and
   * `launcher`.
   */
  inheritEnv?: boolean | readonly string[] | undefined;
  /** Nothing is spawned or read until this settles. A rejection is ignored. */
  readyGate?: PromiseLike<unknown> | undefined;
  /** Python that runs at every start. If it fails, so does the start. */
  bootstrapCode?: string | undefined;
  /**
   * How long the interpreter may take to answer for the first time: 30,000 by default, or 600,000 with a `launcher`.
   */
  startupTimeoutMs?: number | undefined;
  /** Packages to import and bind at every start. */
  pythonSkills?: readonly PythonSkillRuntimeInfo[] | undefined;
  /** The shell of `bash()`, `!` and `%%bash`: `/bin/bash` by default, else `/bin/sh`. On Windows Git Bash, else `cmd`. */
  shellPath?: string | undefined;
  /** A line of shell that runs before each command. */
  commandPrefix?: string | undefined;
  /** The folder under which `read` and `write` resolve `scheme://rest`, by scheme. */
  localRoots?: Readonly<Record<string, string | undefined>> | undefined;
  /** How many threads `parallel` and `pipeline` use: 4 by default. */
  parallelPoolWidth?: number | undefined;
  /** Whether `read`, `write`, `%cd` and `env` report to `onEvent`. True by default. */
  statusEvents?: boolean | undefined;
  /** Whether the user's edited modules are reloaded before a cell. True by default. If not, a notice names them. */
  autoreload?: boolean | undefined;
}

/** Options of a fork, which take the place of its parent's. */
export interface ForkOptions extends IpythonKernelProvisionerOptions {
  /** Its working directory, in place of its parent's. A relative path starts at the host's. */
  cwd?: string | undefined;
  /** Start from the state after this cell, or for 0 from before the first, and not from the present one. Needs `history`. */
  at?: number | undefined;
  /** Give `random` and `numpy.random` streams of their own, derived from the parent's. True by default. */
  reseed?: boolean | undefined;
  /** `copy` gives it a copy of its parent's folder: at `cwd`, or else one that ends with it. `share` by default. */
  files?: "share" | "copy" | undefined;
}

/** Options of one cell. Every callback has run before the cell's promise settles. */
export interface ExecuteOptions extends CellLimits, RlmCellOptions {
  /** Interrupts the cell, or takes it out of the queue. The promise resolves with the status `aborted`. */
  signal?: AbortSignal | undefined;
  /** Gets the raw output as it comes, however long. While a promise that it returned is pending, the cell is held back. */
  onStream?: ((chunk: string, name: StreamName) => unknown) | undefined;
  /** Gets each display as it comes, however many. */
  onDisplay?: ((output: DisplayOutput) => void) | undefined;
  /** Gets what `log()`, `phase()` and the local helpers report. */
  onEvent?: ((event: KernelEvent) => void) | undefined;
  /** Undoes what the cell did to the variables, if it fails or is aborted. */
  rollbackOnError?: boolean | undefined;
  /** Gives the result `changes`: which variables the cell added, changed or removed. */
  reportChanges?: boolean | undefined;
  /** Gives the result `files`: which files under `cwd` the cell created, changed or deleted. */
  reportFiles?: boolean | undefined;
  /** Variables that are bound as the cell begins, as a part of it. It takes the values that `set` does. */
  inputs?: Readonly<Record<string, unknown>> | undefined;
}

export const limitChecks = {
  timeoutMs: check.numberFrom(0, "milliseconds"),
  maxTimeoutMs: check.numberFrom(1, "milliseconds"),
  killAfterMs: check.numberFrom(0, "milliseconds"),
  maxOutputChars: check.numberFrom(1, "characters"),
};

const variableName = check.expecting(
  "an object whose keys are names of variables, without `=` or NUL",
  (name) => check.isSystemText(name) && /^[^=]+$/.test(name),
);

export const provisionerChecks: check.Checks<IpythonKernelProvisionerOptions> = {
  ...limitChecks,
  python: check.path,
  env: (value, name) => {
    check.recordOf(check.systemText)(value, name);
    for (const key of Object.keys(value as object)) variableName(key, name);
  },
  inheritEnv: check.expecting(
    "true, false or an array of names",
    (value) => typeof value === "boolean" || (Array.isArray(value) && value.every(check.isSystemText)),
  ),
  readyGate: check.expecting("a promise", (value) => check.isObject(value) && typeof value.then === "function"),
  bootstrapCode: check.expecting("a string of Python source", check.isSystemText),
  startupTimeoutMs: check.numberFrom(1, "milliseconds"),
  ...hostChecks,
  ...stateChecks,
  ...environmentChecks,
  ...confinementChecks,
  pythonSkills: checkSkills,
  shellPath: check.path,
  commandPrefix: check.systemText,
  localRoots: check.recordOf(check.path),
  parallelPoolWidth: check.numberFrom(1, "threads"),
  statusEvents: check.boolean,
  autoreload: check.boolean,
};

export const checkLocal = check.absent("left out with a `launcher`, whose files are on another machine");

/** Checks the options of an entry point that makes kernels. */
export function kernelOptionsOf<Options>(checks: Parameters<typeof check.optionsOf<Options>>[0]): check.Check {
  const checkEach = check.optionsOf<Options>(checks);
  return (options, name) => {
    checkEach(options, name);
    checkConfinement(options as ConfinementOptions);
    const { launcher, history } = options as IpythonKernelProvisionerOptions;
    if (launcher && followsFiles(history)) checkLocal(true, "history.files");
  };
}

/** Harnesses give one object to both a provisioner and its `ipython` tool. */
const readByTool = {
  provisioner: check.anything,
  maxChars: check.anything,
  maxImageBytes: check.anything,
  captureNativeRecoveryScope: check.anything,
  onLateSentAgentMessage: check.anything,
};

type SharedWithFork = Omit<ForkOptions, "at" | "reseed" | "files"> & typeof readByTool;

const sharedWithFork = { ...provisionerChecks, ...readByTool, cwd: check.path };

export const checkProvisionerOptions = kernelOptionsOf<SharedWithFork>(sharedWithFork);

const checkListedForkOptions = kernelOptionsOf<SharedWithFork & Pick<ForkOptions, "reseed">>({
  ...sharedWithFork,
  reseed: check.boolean,
});

export function checkForkOptions(options: ForkOptions, name: string): void {
  checkListedForkOptions(options, name);
  // Not listed, since a listed name is refused everywhere else, and a harness may well have an `at` of its own.
  check.optional(check.wholeFrom(0))(options.at, "at");
  check.optional(check.oneOf("share", "copy"))(options.files, "files");
}

/** A copy of those of `options` that are a provisioner's. */
export const provisionerOptionsIn = (options: IpythonKernelProvisionerOptions): IpythonKernelProvisionerOptions =>
  check.pick(options, provisionerChecks);

/** The same options for a kernel in another folder: their relative paths still start at `cwd`. */
export function anchoredAt(cwd: string, options: IpythonKernelProvisionerOptions): IpythonKernelProvisionerOptions {
  const { sandbox, localRoots, pythonSkills } = options;
  const path = (relative: string | undefined) => relative && resolve(cwd, relative);
  const program = (name: string | undefined) => (name && isPath(name) ? path(name) : name);
  return {
    ...options,
    python: program(options.python),
    uvPath: program(options.uvPath),
    shellPath: program(options.shellPath),
    snapshotDir: path(options.snapshotDir),
    localRoots: localRoots && Object.fromEntries(Object.entries(localRoots).map(([key, root]) => [key, path(root)])),
    pythonSkills: pythonSkills?.map((skill) => ({ ...skill, packagePath: path(skill.packagePath) })),
    sandbox: sandbox && absoluteSandbox(cwd, sandbox),
  };
}

export const checkExecuteOptions = check.optionsOf<ExecuteOptions>({
  ...limitChecks,
  signal: check.signal,
  onStream: check.callback,
  onDisplay: check.callback,
  onEvent: check.callback,
  rollbackOnError: check.boolean,
  reportChanges: check.boolean,
  reportFiles: check.boolean,
  inputs: checkInputs,
  ...rlmCellChecks,
});

function nativeLimits(limits: CellLimits) {
  return {
    timeoutMs: check.whole(limits.timeoutMs),
    maxTimeoutMs: check.whole(limits.maxTimeoutMs),
    killAfterMs: check.whole(limits.killAfterMs),
    maxOutputChars: check.whole(limits.maxOutputChars),
  };
}

/** The key of an option that only the manager sets: modules to bind by name, and to import on first use. */
export const lazyImports = Symbol("lazyImports");

/** The key of an option for owners that replace their provisioner: a folder for full output, which they remove. */
export const outputFolder = Symbol("outputFolder");

function bindingCode(options: IpythonKernelProvisionerOptions & { [lazyImports]?: object }): string | undefined {
  const modules = options[lazyImports];
  const lines = [
    modules && `__import__("_ipython_provisioner.helpers").helpers.bind_lazy_imports(${JSON.stringify(modules)})`,
    options.pythonSkills?.length && skillsCode(options.pythonSkills, "bind"),
  ];
  return lines.filter(Boolean).join("\n") || undefined;
}

export function nativeOptions(
  cwd: string,
  options: IpythonKernelProvisionerOptions & { [outputFolder]?: string },
): Input<Rust.Options> {
  const roots = Object.entries(options.localRoots ?? {}).map(([scheme, root]) => [scheme, root && resolve(cwd, root)]);
  return {
    ...nativeLimits(options),
    cwd,
    tempDir: tmpdir(),
    outputFolder: options[outputFolder],
    python: options.python,
    env: options.env,
    inheritEnv: options.inheritEnv,
    gated: options.readyGate !== undefined,
    helpers: {
      shellPath: options.shellPath,
      commandPrefix: options.commandPrefix,
      localRoots: Object.fromEntries(roots),
      parallelPoolWidth: check.whole(options.parallelPoolWidth),
      statusEvents: options.statusEvents,
      autoreload: options.autoreload,
    },
    sessionId: options.sessionId?.replace(/\p{Cs}/gu, "?"),
    state: nativeStateOptions(cwd, options),
    environment: nativeEnvironmentOptions(cwd, options, options.pythonSkills),
    confinement: nativeConfinement(cwd, options),
    tools: describeTools(options.tools),
    dataTypes: DATA_TYPES,
    skillsCode: bindingCode(options),
    bootstrapCode: options.bootstrapCode,
    startupTimeoutMs: check.whole(options.startupTimeoutMs),
  };
}

export function nativeCellOptions(options: ExecuteOptions, wantsBytes: boolean): Input<Rust.CellOptions> {
  const listeners: Rust.Listeners = {
    streams: Boolean(options.onStream),
    bytes: wantsBytes,
    displays: Boolean(options.onDisplay),
    events: Boolean(options.onEvent),
    lateData: Boolean(options.onLateSentAgentMessage),
  };
  // Not a spread, which would add 5% to the time of a trivial cell.
  const { timeoutMs, maxTimeoutMs, killAfterMs, maxOutputChars } = nativeLimits(options);
  return {
    timeoutMs,
    maxTimeoutMs,
    killAfterMs,
    maxOutputChars,
    listeners,
    rollbackOnError: options.rollbackOnError,
    reportChanges: options.reportChanges,
    reportFiles: options.reportFiles,
    hasInputs: options.inputs && true,
    aborted: options.signal?.aborted,
  };
}
