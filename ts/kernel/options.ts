import { tmpdir } from "node:os";
import * as check from "../checks.js";

/** One of a cell's two output streams. */
export type StreamName = "stdout" | "stderr";

/** What a cell may set for itself, and a provisioner for all of its cells. */
export interface CellLimits {
  /** Aborts the cell after this long, with a `killAfterMs` of 5,000 unless one is given. None by default, or at 0. */
  timeoutMs?: number | undefined;
  /** Kills the kernel if an aborted cell is still running this long after its first interrupt. Never by default. */
  killAfterMs?: number | undefined;
  /** How much of each text is kept in the result: 65,536 by default. The whole goes to `fullOutputPath`. */
  maxOutputChars?: number | undefined;
}

/** Options of a provisioner. Unknown keys are ignored, and `undefined` counts as absent. */
export interface IpythonKernelProvisionerOptions extends CellLimits {
  /** The interpreter. Else `IPYTHON_PROVISIONER_PYTHON`, an active `VIRTUAL_ENV`, or `python3` or `python` on PATH. */
  python?: string | undefined;
  /** Variables added to the kernel's environment. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** Which of the host's variables the kernel gets: all (the default), none, or those named. */
  inheritEnv?: boolean | readonly string[] | undefined;
  /** A label, read back as `ownerSessionId`. */
  sessionId?: string | undefined;
  /** Nothing is spawned or read until this settles. A rejection is ignored. */
  readyGate?: PromiseLike<unknown> | undefined;
  /** Python that runs at every start. If it fails, so does the start. */
  bootstrapCode?: string | undefined;
  /** How long the interpreter may take to answer for the first time: 30,000 by default. */
  startupTimeoutMs?: number | undefined;
}

/** Options of one cell. Every callback has run before the cell's promise settles. */
export interface ExecuteOptions extends CellLimits {
  /** Interrupts the cell, or takes it out of the queue. The promise resolves with the status `aborted`. */
  signal?: AbortSignal | undefined;
  /** Gets the raw output as it comes, however long. */
  onStream?: ((chunk: string, name: StreamName) => void) | undefined;
}

const limitChecks = {
  timeoutMs: check.numberFrom(0, "milliseconds"),
  killAfterMs: check.numberFrom(0, "milliseconds"),
  maxOutputChars: check.numberFrom(1, "characters"),
};

const variableValue = check.expecting("a string without NUL", check.isSystemText);
const variableName = check.expecting(
  "an object whose keys are names of variables, without `=` or NUL",
  (name) => check.isSystemText(name) && /^[^=]+$/.test(name),
);

export const checkProvisionerOptions = check.optionsOf<IpythonKernelProvisionerOptions>({
  ...limitChecks,
  python: check.path,
  env: (value, name) => {
    check.recordOf(variableValue)(value, name);
    for (const key of Object.keys(value as object)) variableName(key, name);
  },
  inheritEnv: check.expecting(
    "true, false or an array of names",
    (value) => typeof value === "boolean" || (Array.isArray(value) && value.every(check.isSystemText)),
  ),
  sessionId: check.string,
  readyGate: check.expecting("a promise", (value) => check.isObject(value) && typeof value.then === "function"),
  bootstrapCode: check.expecting("a string of Python source", check.isSystemText),
  startupTimeoutMs: check.numberFrom(1, "milliseconds"),
});

export const checkExecuteOptions = check.optionsOf<ExecuteOptions>({
  ...limitChecks,
  signal: check.signal,
  onStream: check.callback,
});

function nativeLimits(limits: CellLimits) {
  return {
    timeoutMs: check.whole(limits.timeoutMs),
    killAfterMs: check.whole(limits.killAfterMs),
    maxOutputChars: check.whole(limits.maxOutputChars),
  };
}

/** `Options` in `src/kernel/options.rs`. */
export function nativeOptions(cwd: string, options: IpythonKernelProvisionerOptions): object {
  return {
    ...nativeLimits(options),
    cwd,
    tempDir: tmpdir(),
    python: options.python,
    env: options.env,
    inheritEnv: options.inheritEnv,
    gated: options.readyGate !== undefined,
    bootstrapCode: options.bootstrapCode,
    startupTimeoutMs: check.whole(options.startupTimeoutMs),
  };
}

/** `CellOptions` in `src/kernel/options.rs`. */
export function nativeCellOptions(options: ExecuteOptions): object {
  return { ...nativeLimits(options), streaming: options.onStream !== undefined, aborted: options.signal?.aborted };
}
