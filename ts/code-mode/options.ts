import { tmpdir } from "node:os";
import { resolve } from "node:path";
import * as check from "../common/checks.js";
import { hostEnvironment } from "../common/host-environment.js";
import type { IpythonKernelProvisionerOptions } from "../index.js";
import { nativeConfinement } from "../kernel/confinement.js";
import { kernelOptionsOf, provisionerChecks } from "../kernel/options.js";
import { guestPath } from "../native/addon.js";
import type * as Rust from "../native/generated/code-mode.js";
import type { Input } from "../native/input.js";
import { checkGlobals, checkName, checkNamespaces, checkTools } from "./catalogue.js";
import { checkLanguage } from "./guide.js";
import { checkJournal, type JournalStore } from "./journal.js";
import type { CodemodeGlobal, CodemodeNamespace, CodemodeTool } from "./types.js";

/** What a script is written in. */
export type CodemodeLanguage = "javascript" | "python";

/** The options of a kernel that also say how a Python script's process is started. */
type PythonOptions = Pick<IpythonKernelProvisionerOptions, "python" | "env" | "inheritEnv" | "sandbox" | "launcher">;

/** Options of a `CodeMode`. */
export interface CodeModeOptions extends PythonOptions {
  /** What scripts call as `tools.NAME(args)`. A function is read whenever a run starts or resumes. */
  tools?: readonly CodemodeTool[] | (() => readonly CodemodeTool[]) | undefined;
  /** Functions that scripts call by their bare names. The result's `calls` do not list them. */
  globals?: readonly CodemodeGlobal[] | undefined;
  /** Groups of tools, for `searchTools` and `describeNamespace`. The longest prefix claims a tool. */
  namespaces?: readonly CodemodeNamespace[] | undefined;
  /** The path of a SQLite file, or a store of your own. Without it, runs are kept in memory. */
  journal?: string | JournalStore | undefined;
  /** With `process`, no commit waits for the disk: the journal outlasts a crash of the host, not of the machine. */
  durability?: "machine" | "process" | undefined;
  /** A finished run is forgotten this long after it last did anything. Never by default. */
  expireAfterMs?: number | undefined;
  /** Of a script's heap: 256 MiB by default. */
  memoryLimitBytes?: number | undefined;
  /** How long a script may run without waiting for a call: 300,000 by default, and no limit at 0. */
  busyLimitMs?: number | undefined;
  /** Where the folders for images and long output go: the system's temporary folder by default. */
  outputDir?: string | undefined;
  /** The working directory of Python scripts: the host's by default. */
  cwd?: string | undefined;
}

/** Options of one run. */
export interface CodemodeRunOptions {
  /** A known run is resumed, or gives its stored outcome. Without an id, a run is not kept once it has ended. */
  runId?: string | undefined;
  /** Whose values `store` and `load` reach: `default` unless one is given. */
  conversationId?: string | undefined;
  /** JavaScript by default. */
  language?: CodemodeLanguage | undefined;
  /** More tools, for this run alone. One of the `CodeMode`'s own takes precedence over one with its name. */
  tools?: readonly CodemodeTool[] | undefined;
  /** Ends the run for good, as a failure. */
  signal?: AbortSignal | undefined;
  /** Stops the run and leaves it resumable, as `close()` does with all of them. */
  suspend?: AbortSignal | undefined;
}

const checks: check.Checks<CodeModeOptions> = {
  ...pythonOptions(provisionerChecks),
  tools: (value, key) => typeof value === "function" || checkTools(value, key),
  globals: checkGlobals,
  namespaces: checkNamespaces,
  journal: checkJournal,
  durability: check.oneOf("machine", "process"),
  expireAfterMs: check.numberFrom(1, "milliseconds"),
  memoryLimitBytes: check.numberFrom(1 << 20, "bytes"),
  busyLimitMs: check.numberFrom(0, "milliseconds"),
  outputDir: check.path,
  cwd: check.path,
};

const checkOptions = kernelOptionsOf<CodeModeOptions>(checks);

/** Checks the options, and gives a copy. */
export function readOptions(options: CodeModeOptions): CodeModeOptions {
  checkOptions(options, "options");
  return check.pick(options, checks);
}

const resumeChecks = { tools: checkTools, signal: check.signal, suspend: check.signal };

export const checkResumeOptions = check.optionsOf<typeof resumeChecks>(resumeChecks);

export const checkRunOptions = check.optionsOf<CodemodeRunOptions>({
  runId: checkName,
  conversationId: checkName,
  language: checkLanguage,
  ...resumeChecks,
});

function pythonOptions<Source extends { [Key in keyof PythonOptions]?: unknown }>(
  source: Source,
): Pick<Source, keyof PythonOptions> {
  const { python, env, inheritEnv, sandbox, launcher } = source;
  return { python, env, inheritEnv, sandbox, launcher };
}

export function nativeOptions(options: CodeModeOptions): Input<Rust.Options> {
  const { journal } = options;
  const cwd = resolve(options.cwd ?? ".");
  // SQLite would also play back a rollback journal that a script had left beside the file.
  const endings = typeof journal === "string" ? ["", "-wal", "-shm", "-journal"] : [];
  const journalFiles = endings.map((ending) => resolve(journal + ending));
  const confinement = nativeConfinement(cwd, pythonOptions(options), journalFiles);
  return {
    journal: typeof journal === "string" ? { file: resolve(journal) } : journal ? "hostStore" : "memory",
    syncs: options.durability !== "process",
    memoryLimitBytes: check.whole(options.memoryLimitBytes ?? 256 << 20),
    busyLimitMs: check.whole(options.busyLimitMs ?? 300_000),
    outputDir: resolve(options.outputDir ?? tmpdir()),
    javascriptGuest: guestPath(),
    python: { ...pythonOptions(options), cwd, confinement },
    hostEnvironment: hostEnvironment(),
  };
}
