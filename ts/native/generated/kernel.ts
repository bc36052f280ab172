// Generated from the Rust types. Do not edit: run `UPDATE_TYPES=1 cargo test typescript`.

export type Branch = {
/**
 * Whether that is in the new store, rather than in the old one.
 */
isNew: boolean,
/**
 * The last cell that its state includes. It is before the mark's if that one was never saved.
 */
cell: number, };

export type Cell = { status: CellStatus, items: Array<Item>, error: CellError | null, notices: Array<string>, noticeKinds: Array<NoticeKind>, tracebackCut: Cut | null, neverRan: boolean, timedOut: boolean, stillRunning: boolean, rolledBack: boolean, inexactReason: string | null, restart: Restart | null, changes: Changes | null, files: Array<FileChange>, rolledBackFiles: UndoneFiles | null, };

export type CellError = { ename: string, evalue: string, traceback: string, };

export type CellOptions = { listeners: Listeners, rollbackOnError: boolean, reportChanges: boolean, reportFiles: boolean, hasInputs: boolean,
/**
 * Whether the caller's signal had fired before the call.
 */
aborted: boolean, timeoutMs: number | null, maxTimeoutMs: number | null, killAfterMs: number | null, maxOutputChars: number | null, };

export type CellResult = { status: CellStatus, stdout: string, stderr: string, durationMs: number, usage?: Usage, executionCount: number, outputs: Array<Output>, result?: string,
/**
 * The result's forms besides its text.
 */
resultParts?: Array<Part>, resultCut?: Cut, tracebackCut?: Cut, backgroundCut?: Cut, error?: CellError, systemExit?: SystemExit, backgroundOutput?: string, fullOutputPath?: string, timedOut?: boolean, stillRunning?: boolean, rolledBack?: boolean,
/**
 * Of the rollback.
 */
exact?: boolean, inexactReason?: string, kernelExit?: Exit, restart?: Restart,
/**
 * Our own lines on stderr about the cell's fate and the kernel's state.
 */
notices?: Array<string>,
/**
 * One for each of `notices`.
 */
noticeKinds?: Array<NoticeKind>, changes?: Changes, imported?: Array<string>, files?: Array<FileChange>,
/**
 * Why the folder could not be watched.
 */
filesUnknown?: string, rolledBackFiles?: UndoneFiles, };

export type CellStatus = "ok" | "error" | "aborted";

export type Changes = { added: Array<string>, changed: Array<string>, removed: Array<string>, unknown: Array<string>,
/**
 * Those of `added` that hold a library's code. A result has them beside its changes.
 */
imported?: Array<string>, };

export type Code = "INVALID_ARGUMENT" | "CODE_TOO_LARGE" | "ABORTED" | "TIMED_OUT" | "DISPOSED" | "KERNEL_BUSY" | "KERNEL_DIED" | "PYTHON_NOT_FOUND" | "START_FAILED" | "SANDBOX_FAILED" | "BOOTSTRAP_FAILED" | "INSTALL_FAILED" | "STORE_IN_USE" | "STORE_FAILED" | "NO_CHECKPOINT" | "EXPORT_FAILED" | "REQUEST_FAILED" | "FILE_NOT_FOUND" | "FILE_REFUSED" | "FILE_FAILED" | "RUN_SUSPENDED" | "RUN_TAKEN_OVER" | "NO_SUCH_RUN" | "CONVERSATION_EXISTS" | "JOURNAL_FAILED" | "INTERNAL";

export type ConfinementOptions = { sandbox: SandboxOptions | null,
/**
 * A command that runs the words after it somewhere else, with our stdin and stdout.
 */
launcher: Array<string> | null, memoryBytes: number | null, processes: number | null, };

export type Cut = {
/**
 * Where the marker begins. Like `chars`, it is in UTF-16 units.
 */
at: number, chars: number, file?: FullOutput, };

export type Data = { mime: string, json: string, };

export type Effect = "looks" | "evaluates" | { "changes": Array<string> };

export type Event = { "type": "stage", id: number, stage: Stage, } | { "type": "stage", id: number, stage: string, } | { "type": "stream", id: number, name: Stream, text: string, } | { "type": "notice", id: number, kind: NoticeKind, text: string, } | { "type": "display", id: number, parts: Array<Part>, } | { "type": "cellEvent", id: number, json: string, } | { "type": "cellSent", id: number, sequence: number, } | { "type": "crashed", cause: string, exit: Exit, } | { "type": "lateData", sequence: number, data: Data, } | { "type": "call", call: number, id: number | null, kind: string, payload: string,
/**
 * Whether raw bytes came with the payload, which [`crate::session::CallReplies::take_bytes`] gives.
 */
hasBytes: boolean, } | { "type": "started", restore: RestoreReport | null, } | { "type": "warning", message: string, } | { "type": "callCancelled", call: number, } | { "type": "resolved", id: number, value: Reply, } | { "type": "rejected", id: number, error: Rejection, };

export type Exit = { code: number | null, signal: string | null, };

export type FileChange = { path: string,
/**
 * For one that was deleted, the size that it had.
 */
size: number, change: FileChangeKind, };

export type FileChangeKind = "created" | "changed" | "deleted";

export type FullOutput = { path: string, isRemote?: boolean, shortfall?: Shortfall, };

export type Image = {
/**
 * Base64.
 */
data: string, mimeType: string, };

export type InheritEnv = boolean | Array<string>;

export type InstallPolicy = "anything" | "approved" | "nothing";

export type Item = { kind: Kind, text: string, cut: Cut | null, image: Image | null, };

export type KeptFile = { path: string, reason: string, };

export type Kind = "stdout" | "stderr" | "value" | "background";

export type Lifecycle = "unobserved" | "provisioning" | "running" | "shutdown" | "disposed";

export type ListedCheckpoint = {
/**
 * Whether the present state lacks this cell.
 */
undone: boolean, cell: number, code: string, status: CellStatus,
/**
 * Milliseconds since 1970.
 */
at: number,
/**
 * The snapshot of the state that the cell began with.
 */
before: number, };

export type Listeners = { streams: boolean,
/**
 * The streams undecoded, with a character for each byte.
 */
bytes: boolean, displays: boolean, events: boolean, lateData: boolean, };

export type Loss = { name: string, reason: string, };

export type Mark = {
/**
 * The last cell that had run.
 */
cell: number,
/**
 * Whether cells had been undone since that one.
 */
hasUndone: boolean,
/**
 * Whether the conversation has nothing after this place, so that its store may be written on.
 */
isLast: boolean, };

export type NoticeKind = "timedOut" | "restarted" | "killed" | "other";

export type Options = {
/**
 * The host's folder for temporary files.
 */
tempDir: string,
/**
 * Where the files of full output go, if they must outlast this provisioner. The caller removes it.
 */
outputFolder: string | null,
/**
 * Whether starts wait for [`super::Provisioner::open_gate`].
 */
gated: boolean,
/**
 * `shellPath`, `localRoots` and the others that only the prelude reads.
 */
helpers: Record<string, unknown>,
/**
 * JSON: each tool's description and parameters, by name.
 */
tools: string | null,
/**
 * The MIME types that a display carries as data for the host, rather than as output.
 */
dataTypes: Array<string>,
/**
 * Python that binds the skills.
 */
skillsCode: string | null, bootstrapCode: string | null, sessionId: string | null, state: StateOptions, cwd: string, python: string | null, env: { [key in string]: string }, inheritEnv: InheritEnv | null, environment: PackageOptions, confinement: ConfinementOptions, startupTimeoutMs: number | null, timeoutMs: number | null, maxTimeoutMs: number | null, killAfterMs: number | null, maxOutputChars: number | null, };

export type Output = { "type": "stream", name: Stream, text: string, cut?: Cut, } | { "type": "display", parts: Array<Part>, } | { "type": "data", data: Data, };

export type PackageOptions = { packages: Array<string>, pythonVersion: string | null, uvPath: string | null, skillPaths: Array<string>, install: InstallPolicy, };

export type Part = { mime: string,
/**
 * Binary content is base64.
 */
content: string, isJson: boolean, cut?: Cut, };

export type Phrase = string | { option: string, };

export type Rejection = { message: string,
/**
 * Whether it is a `KernelStartError`.
 */
isStart: boolean, code: Code, text: string, hints: Array<Array<Phrase>>, };

export type Reply = null | Array<string> | string | CellResult | Saved | Array<ListedCheckpoint> | Undone;

export type Report = { text: string, images: Array<Image>, };

export type Restart = { reason: RestartReason, restored: Array<string>, lost: Array<Loss>,
/**
 * Present if the snapshot is older than the last cell that finished.
 */
asOfCell?: number,
/**
 * How many cells had finished after that one.
 */
missingCells?: number, exact: boolean, inexactReason?: string, };

export type RestartReason = "crash" | "killed" | "requested";

export type RestoreReport = { restored: Array<string>, failed: Array<Loss>, path: string, exact: boolean, inexactReason?: string, };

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

export type Saved = { saved: Array<string>, skipped: Array<Loss>, bytes: number, bytesWritten: number, path: string, };

export type Shortfall = "abridged" | "pastLimit" | { "failed": string };

export type Size = {
/**
 * UTF-16 units, as JavaScript counts them.
 */
chars: number,
/**
 * Bytes of UTF-8 after JSON escaping, since a result is sent as JSON.
 */
bytes: number, newlines: number, };

export type Stage = "Starting Python kernel..." | "Restoring Python state..." | "Preparing Python runtime...";

export type StateOptions = { snapshotDir: string | null,
/**
 * How many checkpoints to keep, if any.
 */
history: number | null,
/**
 * Whether an undo also puts back files.
 */
followsFiles: boolean, maxFileBytes: number | null, idleMs: number | null,
/**
 * The bound on the memory of all the frozen copies of this host.
 */
copiesBytes: number | null, debounceMs: number | null, maxVariableBytes: number | null, maxBytes: number | null,
/**
 * Cells then cost nothing more, but a crash loses the state. The folder must not hold a snapshot yet.
 */
savesOnlyAtShutdown: boolean, };

export type Status = { state: Lifecycle,
/**
 * Counts the starts that succeeded.
 */
generation: number,
/**
 * Counts the changes of state.
 */
revision: number, pid: number | null, };

export type Stream = "stdout" | "stderr";

export type Style = {
/**
 * For the text.
 */
room: Size,
/**
 * For all images together, as base64.
 */
maxImageBytes: number,
/**
 * Whether stderr, the error and figures are marked as opencode's tools do.
 */
sections: boolean, };

export type SystemExit = { code: number,
/**
 * Whether its message goes to stderr.
 */
prints: boolean, };

export type Undone = { restored: Array<string>, removed: Array<string>, kept: Array<string>,
/**
 * What was there, and could not be brought back.
 */
failed: Array<Loss>, exact: boolean, inexactReason?: string, files?: UndoneFiles, };

export type UndoneFiles = { restored: Array<string>, removed: Array<string>, kept: Array<KeptFile>, };

export type Usage = { cpuMs: number, peakMemoryBytes: number, };
