import * as check from "../common/checks.js";
import {
  type IpythonKernelProvisionerOptions,
  kernelOptionsOf,
  provisionerChecks,
  type StreamName,
} from "../kernel/options.js";
import { checkPackages, checkVersion } from "../kernel/packages.js";
import type { StateOptions } from "../kernel/state-options.js";
import type { RestartReason } from "./restart-rules.js";

/** Options of a `PythonKernel`. Those of a provisioner apply to each kernel that it starts, and calls add to them. */
export interface KernelConstructorOptions extends Omit<IpythonKernelProvisionerOptions, keyof StateOptions> {
  /** The kernel's working directory. A relative path starts at the host's. */
  cwd: string;
  /** Install new packages into the running kernel, rather than restart it. */
  keepState?: boolean | undefined;
}

/** A cell, and what it needs. */
export interface KernelExecuteOptions {
  /** Python, as in a notebook's cell: `await` and magics work. */
  code: string;
  /** Requirement strings. They add to those of earlier calls. */
  packages?: readonly string[] | undefined;
  /** A version for uv to find. It beats `pythonExecutable`. With neither, the interpreter stays what it is. */
  pythonVersion?: string | undefined;
  /** The interpreter, as a path or a name on PATH. Another one restarts the kernel. */
  pythonExecutable?: string | undefined;
  /** Start afresh, with only these `packages`. */
  reset?: boolean | undefined;
  /** A cell that has not stopped 5 s after an abort is killed with its kernel. */
  signal?: AbortSignal | undefined;
  /**
   * Aborts the cell after this long. The start and installs do not count. The constructor's by default, and none at 0.
   */
  timeoutMs?: number | undefined;
  /** Gets the output as it comes, and last the traceback, if there is one. */
  onChunk?: ((text: string, stream: StreamName) => void) | undefined;
  /** Gets each entry of `displays` as it comes. */
  onDisplay?: ((text: string) => void) | undefined;
}

/** A Python exception, `KernelDied` or `StartupError`. */
export interface KernelError {
  /** The name of the exception's class. */
  name: string;
  /** Its message. */
  value: string;
  /** The whole text, as Python prints it. */
  traceback: string;
}

/** A call's result. */
export interface KernelExecuteResult {
  /** 0; 1 for an exception; 130 for an interrupt; -1 if the kernel died; or the code of a `SystemExit`. */
  exitCode: number;
  /** An abort, a timeout, a death or a shutdown cut the call short. */
  cancelled: boolean;
  /** The cause was `timeoutMs`, or a signal whose reason is a `TimeoutError`. */
  timedOut: boolean;
  /** No kernel is left. */
  kernelKilled: boolean;
  /** Null after a success, and after a `SystemExit` of any code. */
  error: KernelError | null;
  /** Begins with whatever was written since the last cell. */
  stdout: string;
  /** Ends with the traceback, if there is one. */
  stderr: string;
  /** The text of each `display(x)`, and then of the final expression. */
  displays: string[];
  /** Sorted, without modules, helpers and underscore names. */
  variables: string[];
  /** The cell ran in a new kernel, without the earlier variables. False for a first start. */
  restarted: boolean;
  /** Present when `restarted` is true. */
  restartReason?: RestartReason;
  /** The requirements that this call added to the earlier ones. Empty for a first start or a `reset`. */
  addedPackages: string[];
}

/** The result of a shutdown. */
export interface KernelShutdownResult {
  /** The kernel's processes were gone in time. If not, they have been sent SIGKILL. */
  confirmed: boolean;
}

const checkStateless = check.absent("left out, since a restart begins with no variables. A provisioner can keep state");

export const checkConstructorOptions = kernelOptionsOf<KernelConstructorOptions & StateOptions>({
  ...provisionerChecks,
  snapshotDir: checkStateless,
  history: checkStateless,
  snapshot: checkStateless,
  onRestore: checkStateless,
  cwd: check.path,
  keepState: check.boolean,
});

export const checkCallOptions = check.optionsOf<KernelExecuteOptions>({
  code: check.string,
  packages: checkPackages,
  pythonVersion: checkVersion,
  pythonExecutable: check.path,
  reset: check.boolean,
  signal: check.signal,
  timeoutMs: check.numberFrom(0, "milliseconds"),
  onChunk: check.callback,
  onDisplay: check.callback,
});
