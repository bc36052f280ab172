import * as check from "../checks.js";
import type { StreamName } from "../kernel/options.js";
import { checkPackages, checkVersion } from "./options.js";
import type { RestartReason } from "./restart-rules.js";

/** Options of a `PythonKernel`. */
export interface KernelConstructorOptions {
  cwd: string;
  /** Install new packages into the running kernel, rather than restart it. */
  keepState?: boolean | undefined;
}

/** A cell, and what it needs. */
export interface KernelExecuteOptions {
  code: string;
  /** Requirement strings. They add to those of earlier calls. */
  packages?: readonly string[] | undefined;
  /** A version for uv to find. It beats `pythonExecutable`. With neither, the interpreter stays what it is. */
  pythonVersion?: string | undefined;
  pythonExecutable?: string | undefined;
  /** Start afresh, with only these `packages`. */
  reset?: boolean | undefined;
  /** A cell that has not stopped 5 s after an abort is killed with its kernel. */
  signal?: AbortSignal | undefined;
  timeoutMs?: number | undefined;
  onChunk?: ((text: string, stream: StreamName) => void) | undefined;
  onDisplay?: ((text: string) => void) | undefined;
}

/** A Python exception, `KernelDied` or `StartupError`. */
export interface KernelError {
  name: string;
  value: string;
  traceback: string;
}

/** What a call came to. */
export interface KernelExecuteResult {
  /** 0; 1 for an exception; 130 for an interrupt; -1 if the kernel died; or the code of a `SystemExit`. */
  exitCode: number;
  cancelled: boolean;
  timedOut: boolean;
  /** No kernel is left. */
  kernelKilled: boolean;
  error: KernelError | null;
  stdout: string;
  /** Ends with the traceback, if there is one. */
  stderr: string;
  /** The text of each `display(x)`, and then of the final expression. */
  displays: string[];
  /** Sorted, without modules, helpers and underscore names. */
  variables: string[];
  restarted: boolean;
  restartReason?: RestartReason;
  addedPackages: string[];
}

/** What a shutdown came to. */
export interface KernelShutdownResult {
  /** The kernel's processes were gone in time. If not, they have been sent SIGKILL. */
  confirmed: boolean;
}

export const checkConstructorOptions = check.optionsOf<KernelConstructorOptions>({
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
