import type { ExecuteOptions, ExecuteResult } from "ipython-provisioner";
import { expect } from "vitest";
import { IS_WINDOWS } from "./platform.js";
import { hostPid } from "./processes.js";
import { skipIfUnportable } from "./skip.js";
import { deferred, sleep } from "./wait.js";

/** A provisioner or its client. */
export interface Runner {
  execute(code: string, options?: ExecuteOptions): Promise<ExecuteResult>;
}

export const lines = (...source: string[]): string => source.join("\n");

export const tracebackOf = (cell: ExecuteResult): string => cell.error?.traceback.join("\n") ?? "";

/** Runs a cell that must succeed. */
export async function run(python: Runner, code: string, options?: ExecuteOptions): Promise<ExecuteResult> {
  skipIfUnportable(code);
  const cell = await python.execute(code, options);
  expect(cell.status, `${tracebackOf(cell)}\n${cell.stderr}`).toBe("ok");
  return cell;
}

/** The result of a cell that must succeed. */
export const evaluate = async (python: Runner, code: string): Promise<string | undefined> =>
  (await run(python, code)).result;

/** An output callback that runs `action` once the line "ready" is whole: `print` writes the line's end separately. */
export function whenReady(action: () => void): (chunk: string) => void {
  let seen = "";
  return (chunk) => {
    if (seen.includes("ready\n")) return;
    seen += chunk;
    if (seen.includes("ready\n")) action();
  };
}

/** Starts a cell and waits until it has printed the line "ready". */
export async function startCell(python: Runner, code: string, options: ExecuteOptions = {}) {
  skipIfUnportable(code);
  const stop = new AbortController();
  const ready = deferred<undefined>();
  const onStream = whenReady(() => ready.resolve(undefined));
  const done = python.execute(code, { ...options, signal: stop.signal, onStream });
  const early = await Promise.race([ready.promise, done]);
  if (early) throw new Error(`The cell ended before it was ready: ${JSON.stringify(early)}`);
  return { done, abort: () => stop.abort() };
}

/** Aborts a cell that has printed "ready", after a moment that lets it get from the print into its next statement. */
export async function abortCell(python: Runner, code: string, options?: ExecuteOptions): Promise<ExecuteResult> {
  const cell = await startCell(python, code, options);
  await sleep(30);
  cell.abort();
  return cell.done;
}

/** Python that blocks until the test creates the file `name` in the working directory. */
export const waitForFile = (name: string): string =>
  `while not __import__("os").path.exists("${name}"): __import__("time").sleep(0.01)`;

export const SLEEPS = lines("import time", 'print("ready")', "time.sleep(600)");

/**
 * Counts its interrupts in `interrupts` and carries on, until the file `release` exists. The outer `try` is for an
 * interrupt that lands while the inner one is being entered again.
 */
export const SWALLOWS_INTERRUPTS = lines(
  "import os, time",
  "interrupts = 0",
  'while not os.path.exists("release"):',
  "    try:",
  '        while not os.path.exists("release"):',
  "            try:",
  '                if not interrupts: print("ready")',
  '                while not os.path.exists("release"): time.sleep(0.02)',
  "            except BaseException: interrupts += 1",
  "    except BaseException: interrupts += 1",
);

/** Holds the GIL for hours. The write is part of the one C call, so no interrupt can land between it and the sum. */
export const STUCK_IN_C = lines(
  "import itertools, os",
  'sum(itertools.chain(map(os.write, [1], [b"ready\\n"]), range(10**13)))',
);

const command = (posix: string, python: string) =>
  IS_WINDOWS ? `[__import__("sys").executable, "-Suc", "${python}"]` : posix;

/** Python for the words of a program that sleeps for two minutes. */
export const SLEEP_COMMAND = command('["sleep", "120"]', "import time; time.sleep(120)");
/** And for one that copies stdin to stdout. */
export const CAT_COMMAND = command('["cat"]', "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())");

/** Starts a child, a child in its own session and a daemon whose parent has exited. The result lists their ids. */
export const STARTS_DESCENDANTS = lines(
  "import subprocess, sys",
  `command = ${SLEEP_COMMAND}`,
  `detach = ${IS_WINDOWS ? '{"creationflags": subprocess.DETACHED_PROCESS}' : '{"start_new_session": True}'}`,
  "child = subprocess.Popen(command)",
  "detached = subprocess.Popen(command, **detach)",
  IS_WINDOWS
    ? 'daemon = subprocess.check_output([sys.executable, "-c", f"from subprocess import *; print(Popen({command}, stdout=DEVNULL).pid)"])'
    : 'daemon = subprocess.check_output("sleep 120 >/dev/null 2>&1 & echo $!", shell=True, **detach)',
  "[child.pid, detached.pid, int(daemon)]",
);

export const startDescendants = async (python: Runner, dir: string): Promise<number[]> =>
  JSON.parse(`${await evaluate(python, STARTS_DESCENDANTS)}`).map((pid: number) => hostPid(dir, pid));

/** An expression that reads address 0. With `ctypes`, Windows would turn the fault into an exception. */
export const SEGFAULT = IS_WINDOWS
  ? "__import__('faulthandler')._read_null()"
  : "(r := __import__('resource')).setrlimit(r.RLIMIT_CORE, (0, 0)) or __import__('ctypes').string_at(0)";
export const SEGFAULT_NAME = IS_WINDOWS ? "STATUS_ACCESS_VIOLATION" : "SIGSEGV";

/** What a child process printed, whose lines on Windows end in CRLF. */
export const plainLines = (text: string): string => (IS_WINDOWS ? text.replaceAll("\r\n", "\n") : text);

/** Python for a shell's line that runs `source`, in `sh` as in `cmd`. `source` must quote with `'` alone. */
export const pythonLine = (source: string): string => JSON.stringify(`python -Sc "${source}"`);

/** Python for the name by which `ctypes` finds the C library. */
export const C_LIBRARY = IS_WINDOWS ? '"ucrtbase"' : "None";
