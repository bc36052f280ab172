// Generated from the Rust types. Do not edit: run `UPDATE_TYPES=1 cargo test typescript`.

export type Answer = null | RunResult | Array<string>;

export type Block = { "type": "text", text: string, } | { "type": "image", data: string, mimeType: string, };

export type Call = { id: number, kind: Kind, name: string, args?: string, };

export type CallResult = { id: number, at: number, durationMs?: number, value?: string, error?: string, resolves?: boolean, };

export type CallStatus = "ok" | "error" | "cancelled";

export type Catalogue = { tools: Array<Tool>, globals: Array<string>, namespaces: Array<Namespace>, };

export type Code = "INVALID_ARGUMENT" | "CODE_TOO_LARGE" | "ABORTED" | "TIMED_OUT" | "DISPOSED" | "KERNEL_BUSY" | "KERNEL_DIED" | "PYTHON_NOT_FOUND" | "START_FAILED" | "SANDBOX_FAILED" | "BOOTSTRAP_FAILED" | "INSTALL_FAILED" | "STORE_IN_USE" | "STORE_FAILED" | "NO_CHECKPOINT" | "EXPORT_FAILED" | "REQUEST_FAILED" | "FILE_NOT_FOUND" | "FILE_REFUSED" | "FILE_FAILED" | "RUN_SUSPENDED" | "RUN_TAKEN_OVER" | "NO_SUCH_RUN" | "CONVERSATION_EXISTS" | "JOURNAL_FAILED" | "INTERNAL";

export type Command = { "request": [number, Request] } | { "finished": [number, CallResult] } | { "abort": number } | { "suspend": number } | { "stored": [number, { Ok : string } | { Err : string }] } | { "close": number };

export type ConfinementOptions = { sandbox: SandboxOptions | null,
/**
 * A command that runs the words after it somewhere else, with our stdin and stdout.
 */
launcher: Array<string> | null, memoryBytes: number | null, processes: number | null, };

export type Details = { calls: Array<ListedCall>, fullOutputPath?: string, };

export type Event = { "type": "call", request: number, call: Call, } | { "type": "halt", request: number, } | { "type": "store", ticket: number, method: string, args: unknown[], } | { "type": "resolved", request: number, value: Answer, } | { "type": "rejected", request: number, error: Rejection, };

export type InheritEnv = boolean | Array<string>;

export type InstallPolicy = "anything" | "approved" | "nothing";

export type JournalOption = "memory" | { "file": string } | "hostStore";

export type Kind = "tool" | "global" | "timer" | "step";

export type Language = "javascript" | "python";

export type ListedCall = { id: number, name: string, args: string, status: CallStatus, durationMs?: number, error?: string, };

export type Namespace = { name: string, description: string, prefix: string, };

export type Options = { journal: JournalOption,
/**
 * Whether to sync the journal to disk before launching a tool that must not run twice.
 */
syncs: boolean, memoryLimitBytes: number, busyLimitMs: number,
/**
 * Where the folders of results go.
 */
outputDir: string, javascriptGuest: string,
/**
 * Python is found and started as a kernel's is.
 */
python: PlacementOptions, hostEnvironment: { [key in string]: string }, };

export type PackageOptions = { packages: Array<string>, pythonVersion: string | null, uvPath: string | null, skillPaths: Array<string>, install: InstallPolicy, };

export type Phrase = string | { option: string, };

export type PlacementOptions = { cwd: string, python: string | null, env: { [key in string]: string }, inheritEnv: InheritEnv | null, environment: PackageOptions, confinement: ConfinementOptions, startupTimeoutMs: number | null, };

export type Rejection = { message: string,
/**
 * Whether it is a `KernelStartError`.
 */
isStart: boolean, code: Code, text: string, hints: Array<Array<Phrase>>, };

export type Request = { "run": RunRequest } | "pending" | { "forget": string } | { "expire": number } | { "fork": { from: string, to: string, before: string | null, } };

export type RunRequest = { runId: string,
/**
 * The caller gave no id and so cannot ask for the run again. It is removed from the journal once it has ended.
 */
isAnonymous: boolean,
/**
 * Whether the caller's signal had fired before the call.
 */
isAborted: boolean,
/**
 * `None` to resume a run that the journal has.
 */
source: string | null, language: Language, conversationId: string, catalogue: Catalogue, };

export type RunResult = { content: Array<Block>, isError: boolean, details: Details, };

export type SandboxOptions = { write: Array<string>, read: Array<string>, hide: Array<string>,
/**
 * Files that the host would trust if they appeared. Where cells could make them, they are made empty, and hidden.
 */
reserve: Array<string>, network: boolean,
/**
 * The folder that cells find at their working directory, if it is a copy of the one that is really there.
 */
cwdSource: string | null,
/**
 * The size of each folder that is in memory.
 */
tmpBytes: number | null,
/**
 * The default of that, which is dropped if bubblewrap is too old to apply it.
 */
usualTmpBytes: number | null, };

export type Tool = { name: string, description: string,
/**
 * JSON Schema, as is `returns`.
 */
parameters: unknown, returns: unknown,
/**
 * Whether it may run again after an interruption.
 */
safe: boolean,
/**
 * Whether a model has to search for it.
 */
deferred: boolean, };
