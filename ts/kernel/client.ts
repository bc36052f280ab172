import { AsyncResource } from "node:async_hooks";
import { guard, guardAwaitable } from "../common/callbacks.js";
import * as check from "../common/checks.js";
import type { ErrorCode } from "../common/error-codes.js";
import { abortError, failure, shutDownError } from "../common/errors.js";
import { Files, type KernelFiles } from "../files/files.js";
import { localFiles, remoteFiles } from "../files/sources.js";
import { loadAddon } from "../native/addon.js";
import type { NativeProvisioner, NativeSeed } from "../native/binding.js";
import type * as Rust from "../native/generated/kernel.js";
import { lateMessagesTo } from "../rlm/emitted.js";
import { RecoveryReads } from "../rlm/recovery.js";
import {
  checkGet,
  checkSet,
  type GetOptions,
  type KernelValues,
  normalName,
  type SetOptions,
} from "../values/options.js";
import { Transfer } from "../values/transfer.js";
import { publish } from "./diagnostics.js";
import type { Engine, Listeners } from "./engine.js";
import type { VariableInfo } from "./inspection.js";
import {
  checkExecuteOptions,
  type ExecuteOptions,
  type ForkOptions,
  type IpythonKernelProvisionerOptions,
  nativeCellOptions,
} from "./options.js";
import { registerFolder } from "./output-folders.js";
import { checkInstallOptions, checkPackages, type InstallOptions, type InstallResult } from "./packages.js";
import type { IpythonKernelProvisioner } from "./provisioner.js";
import { type ExecuteResult, hasRun, toExecuteResult } from "./result.js";
import { cancelSaveAtExit, saveAtExit } from "./save-at-exit.js";
import type { Checkpoint, SnapshotResult, UndoResult } from "./state-results.js";

/** What a kernel does before it shuts down. */
export interface ShutdownOptions {
  /** Save its state, if state is kept. True by default. */
  snapshot?: boolean | undefined;
  /** Give open host calls a moment to finish. False by default. */
  drainHostRequests?: boolean | undefined;
}

/** A provisioner's kernel. It stays valid across restarts: its next cell starts a new process if it must. */
export interface KernelClient extends KernelValues {
  /** The files under its `cwd`. */
  readonly files: KernelFiles;
  /** Runs a cell. Cells run one at a time, in call order. A Python exception resolves; it never rejects. */
  execute(code: string, options?: ExecuteOptions): Promise<ExecuteResult>;
  /** The user's variables, sorted, without underscore names. Null with no kernel. */
  listNamespaceNames(signal?: AbortSignal): Promise<string[] | null>;
  /** Those variables, without modules, each in a few words. Empty with no kernel. */
  variables(signal?: AbortSignal): Promise<VariableInfo[]>;
  /** Adds packages to the running kernel, which keeps its variables. If they cannot be had, nothing changes. */
  install(packages: readonly string[], options?: InstallOptions): Promise<InstallResult>;
  /** Saves the state now. Null with no kernel, or where no state is kept. */
  snapshotState(): Promise<SnapshotResult | null>;
  /** Saves, deletes the variables over `maxVariableBytes`, and gives their names. Null as for `snapshotState`. */
  pruneOversizedVariables(): Promise<string[] | null>;
  /** The cells that `history` has kept, oldest first. */
  checkpoints(): Promise<Checkpoint[]>;
  /** Puts the kernel back as it was before the last `cells` cells. Files are put back only with `history.files`. */
  undo(cells?: number): Promise<UndoResult>;
  /** Puts the kernel back as it was after this cell, or for 0, before the first. */
  checkout(cell: number): Promise<UndoResult>;
  /** The same as its provisioner's `fork`. */
  fork(options?: ForkOptions): Promise<IpythonKernelProvisioner>;
  /** The same as its provisioner's `adopt`. */
  adopt(fork: IpythonKernelProvisioner): Promise<UndoResult>;
  /** Shuts the process down and starts another. */
  restart(): Promise<void>;
  /** Ends the process and its descendants at once. */
  kill(): Promise<void>;
  /** Aborts a running cell, and lets Python exit by itself, within a bound. */
  shutdown(options?: ShutdownOptions): Promise<void>;
  /** Whether a process is fully started and alive. It need not be running a cell. */
  readonly isRunning: boolean;
  /** Of the process that runs cells, as this machine knows it. Undefined for one that is elsewhere. */
  readonly pid: number | undefined;
  /** The provisioner's `sessionId`. */
  readonly ownerSessionId: string | undefined;
}

export const checkShutdownOptions = check.optionsOf<ShutdownOptions>({
  snapshot: check.boolean,
  drainHostRequests: check.boolean,
});

const checkSignal = check.optional(check.signal);

/** The key of a cell's option that only adapters set: it gets our own lines on stderr, in place of `onStream`. */
export const onNotice = Symbol("onNotice");

/** Another such key: it gets what the cell writes, undecoded. `onStream` must be given too, and gets only our lines. */
export const onBytes = Symbol("onBytes");

export type AdapterExecuteOptions = ExecuteOptions & {
  [onNotice]?: Listeners["onNotice"];
  [onBytes]?: Listeners["onBytes"];
};

export interface Invocation {
  signal?: AbortSignal | undefined;
  effect?: Rust.Effect;
  transfer?: Transfer | undefined;
}

const normalNames = (inputs: object) =>
  Object.fromEntries(Object.entries(inputs).map(([name, value]) => [normalName(name), value ?? null]));

/** Says in the kernel's error what was being done. */
const failedTo = (action: string) => (error: Error & { code?: string }) => {
  const isKernels = error.code === "REQUEST_FAILED" || error.code === "TIMED_OUT";
  throw isKernels ? failure(error.code as ErrorCode, `Cannot ${action}: ${error.message}`) : error;
};

/** Ends the process or removes the folder of a state that `use` did not hand on. */
async function withSeed<Value>(use: (seed: NativeSeed) => Promise<Value>): Promise<Value> {
  const seed = new (loadAddon().NativeSeed)();
  try {
    return await use(seed);
  } finally {
    seed.discard();
  }
}

/** What a tool needs of a client besides its public methods. */
export interface ToolClient extends KernelClient, Pick<Client, "ensure" | "invoke" | "options"> {}

export class Client implements KernelClient {
  readonly #engine: Engine;
  readonly fork: KernelClient["fork"];
  readonly adopt: KernelClient["adopt"];
  readonly files: KernelFiles;
  readonly options: IpythonKernelProvisionerOptions;

  #outputFolder: string | undefined;
  #saveAtExit: (() => Promise<unknown>) | undefined;

  constructor(engine: Engine, options: IpythonKernelProvisionerOptions, owner: Pick<KernelClient, "fork" | "adopt">) {
    this.fork = (given) => owner.fork(given);
    this.adopt = (fork) => owner.adopt(fork);
    this.#engine = engine;
    this.options = options;
    this.files = new Files(() => {
      if (engine.isDisposed) throw shutDownError();
      if (!options.launcher) return localFiles(engine.native);
      return remoteFiles({
        invoke: (name, argument, transfer) => this.invoke(name, argument, { effect: "evaluates", transfer }),
        list: (folder, isRecursive) => this.#queue((native, id) => native.listRemoteFiles(id, folder, isRecursive)),
      });
    });
    this.#saveAtExit = options.snapshotDir ? () => this.snapshotState() : undefined;
  }

  get ownerSessionId(): string | undefined {
    return this.options.sessionId;
  }

  get isRunning(): boolean {
    return this.#engine.native.isRunning();
  }

  get pid(): number | undefined {
    return this.#engine.status.pid ?? undefined;
  }

  get outputFolder(): string {
    this.#outputFolder ??= registerFolder(this.#engine);
    return this.#outputFolder;
  }

  async ensure(onProgress?: (stage: string) => void, signal?: AbortSignal): Promise<void> {
    check.optional(check.callback)(onProgress, "onProgress");
    checkSignal(signal, "signal");
    if (signal?.aborted) throw abortError();
    if (this.isRunning && this.#engine.hasDispatchedStart) return;
    const engine = this.#engine;
    engine.calls.refuseReentry();
    const onStage = guard("onProgress", onProgress);
    engine.shareEnvironment();
    const join = (id: number) => {
      const stage = engine.native.ensure(id) as string | null;
      if (stage) onStage?.(stage);
    };
    await engine.request(join, signal, { onStage });
  }

  async execute(code: string, options?: AdapterExecuteOptions): Promise<ExecuteResult> {
    check.string(code, "code");
    if (options !== undefined) checkExecuteOptions(options, "options");
    const engine = this.#engine;
    engine.calls.refuseReentry();
    const transfer = options?.inputs && Transfer.of(normalNames(options.inputs), "inputs");
    if (!this.isRunning) engine.shareEnvironment();
    const send = (id: number) =>
      engine.native.execute(id, code, options && JSON.stringify(nativeCellOptions(options, onBytes in options)));
    if (this.#saveAtExit) saveAtExit(this.#saveAtExit);
    const onLateMessage = guard("onLateSentAgentMessage", options?.onLateSentAgentMessage);
    const reads = options?.nativeRecovery ? new RecoveryReads(options.runNativeRecovery) : undefined;
    const listeners = {
      onStream: guardAwaitable("onStream", options?.onStream),
      onNotice: options?.[onNotice],
      onBytes: options?.[onBytes],
      onDisplay: guard("onDisplay", options?.onDisplay),
      onEvent: guard("onEvent", options?.onEvent),
      onLateData: onLateMessage && lateMessagesTo(onLateMessage),
      context: engine.calls.hasHandlers ? new AsyncResource("IpythonKernelHostCall") : undefined,
      middleware: reads?.middleware,
      transfer,
    };
    const result = toExecuteResult(
      await engine.request<Rust.CellResult>(send, options?.signal, listeners),
      listeners.onStream,
    );
    const replies = reads?.end();
    if (replies?.length) result.nativeRecoveries = replies;
    if (result.outputs.length > 0 || result.backgroundOutput) result.outputFolder = this.outputFolder;
    if (hasRun(result)) {
      publish("cell", engine.sessionId, () => {
        const { status, executionCount, durationMs, timedOut = false, usage } = result;
        return { status, executionCount, durationMs, timedOut, usage };
      });
    }
    return result;
  }

  async set(name: string, value: unknown, options: SetOptions = {}): Promise<void> {
    checkSet(name, value, options);
    const { as: library = null, columns = {}, signal } = options;
    const order = { name: normalName(name), library, columns };
    const how = { signal, effect: { changes: [order.name] }, transfer: Transfer.of(value, "value") };
    await this.invoke("values.assign", order, how).catch(failedTo(`set \`${name}\``));
  }

  async get<Value>(expression: string, options: GetOptions = {}): Promise<Value> {
    checkGet(expression, options);
    const { format = "value", maxRows = null, signal } = options;
    const how = { signal, effect: "evaluates", transfer: new Transfer() } as const;
    await this.invoke("values.evaluate", { expression, format, maxRows }, how).catch(failedTo("get the value"));
    return how.transfer.received as Value;
  }

  /** What has been printed since the last result, as a result that has nothing else. */
  async takeBackgroundOutput(): Promise<ExecuteResult | undefined> {
    const taken = await this.#queue<Rust.CellResult | null>((native, id) => native.takeBackground(id));
    return taken ? { ...toExecuteResult(taken), outputFolder: this.outputFolder } : undefined;
  }

  async listNamespaceNames(signal?: AbortSignal): Promise<string[] | null> {
    checkSignal(signal, "signal");
    this.#engine.calls.refuseReentry();
    return this.#engine.request((id) => this.#engine.native.listNames(id, signal?.aborted ?? false), signal);
  }

  async variables(signal?: AbortSignal): Promise<VariableInfo[]> {
    checkSignal(signal, "signal");
    return (await this.invoke<VariableInfo[] | null>("report.variables.describe", null, { signal })) ?? [];
  }

  async install(packages: readonly string[], options: InstallOptions = {}): Promise<InstallResult> {
    checkPackages(packages, "packages");
    checkInstallOptions(options, "options");
    return this.addPackages(packages, false, options.signal);
  }

  /** With `strict`, a requirement adds to an earlier one for the same distribution, rather than replacing it. */
  addPackages(requirements: readonly string[], strict: boolean, signal?: AbortSignal): Promise<InstallResult> {
    return this.invoke("environment.packages.install", { requirements, strict }, { signal, effect: { changes: [] } });
  }

  /** Calls a function of the prelude. One that only `looks` gives null when there is no kernel. */
  async invoke<Value>(
    name: string,
    argument: unknown,
    { signal, effect = "looks", transfer }: Invocation,
  ): Promise<Value> {
    if (this.#saveAtExit && typeof effect === "object") saveAtExit(this.#saveAtExit);
    const send = (native: NativeProvisioner, id: number) =>
      native.invoke(id, name, JSON.stringify(argument), JSON.stringify(effect), signal?.aborted ?? false);
    return JSON.parse((await this.#queue<string | null>(send, signal, { transfer })) ?? "null");
  }

  snapshotState(): Promise<SnapshotResult | null> {
    return this.#queue<Rust.Saved | null>((native, id) => native.save(id));
  }

  pruneOversizedVariables(): Promise<string[] | null> {
    return this.#queue((native, id) => native.prune(id));
  }

  async checkpoints(): Promise<Checkpoint[]> {
    const stored = await this.#queue<Rust.ListedCheckpoint[]>((native, id) => native.checkpoints(id));
    return stored.map(({ cell, code, status, at, undone }) => ({
      cell,
      code,
      status,
      at: Number(at),
      ...(undone && { undone }),
    }));
  }

  async undo(cells = 1): Promise<UndoResult> {
    check.wholeFrom(1)(cells, "cells");
    return this.#change<Rust.Undone>((native, id) => native.undo(id, cells));
  }

  async checkout(cell: number): Promise<UndoResult> {
    check.wholeFrom(0)(cell, "cell");
    return this.#change<Rust.Undone>((native, id) => native.checkout(id, cell));
  }

  /** Starts `fork` from a copy of a state of ours. */
  async startFork(fork: Client, { at, reseed = true, files }: ForkOptions): Promise<void> {
    await withSeed(async (seed) => {
      await this.#queue((native, id) => native.seedFork(id, fork.#engine.native, seed, at, reseed, files === "copy"));
      fork.#engine.native.startFrom(seed);
      if (fork.#saveAtExit) saveAtExit(fork.#saveAtExit);
      await fork.ensure();
    });
  }

  takeStateOf(fork: Client): Promise<UndoResult> {
    return withSeed(async (seed) => {
      await fork.#queue((native, id) => native.seedAdopter(id, this.#engine.native, seed));
      return this.#change<Rust.Undone>((native, id) => native.adopt(id, seed));
    });
  }

  #change<Value>(send: (native: NativeProvisioner, id: number) => void): Promise<Value> {
    if (this.#saveAtExit) saveAtExit(this.#saveAtExit);
    return this.#queue(send);
  }

  async #queue<Value>(
    send: (native: NativeProvisioner, id: number) => void,
    signal?: AbortSignal,
    listeners?: Listeners,
  ): Promise<Value> {
    const engine = this.#engine;
    engine.calls.refuseReentry();
    if (!this.isRunning) engine.shareEnvironment();
    return engine.request((id) => send(engine.native, id), signal, listeners);
  }

  async dispose(snapshot: boolean): Promise<void> {
    if (this.#saveAtExit) cancelSaveAtExit(this.#saveAtExit);
    this.#saveAtExit = undefined;
    await this.#engine.dispose(snapshot);
  }

  async restart(): Promise<void> {
    this.#engine.shareEnvironment();
    await this.#engine.request((id) => this.#engine.native.restart(id));
  }

  async kill(): Promise<void> {
    await this.#engine.request((id) => this.#engine.native.kill(id));
  }

  async shutdown(options: ShutdownOptions = {}): Promise<void> {
    checkShutdownOptions(options, "options");
    const { snapshot = true, drainHostRequests = false } = options;
    await this.#engine.request((id) => this.#engine.native.shutdown(id, snapshot, drainHostRequests));
  }
}
