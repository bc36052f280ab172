import { AsyncResource } from "node:async_hooks";
import { guard } from "../common/callbacks.js";
import * as check from "../common/checks.js";
import { abortError } from "../common/errors.js";
import { loadAddon } from "../native/addon.js";
import type { NativeProvisioner, NativeSeed } from "../native/binding.js";
import type * as Rust from "../native/generated/kernel.js";
import { lateMessagesTo } from "../rlm/emitted.js";
import { RecoveryReads } from "../rlm/recovery.js";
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
import { type ExecuteResult, toExecuteResult } from "./result.js";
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
export interface KernelClient {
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
  /** Puts the kernel back as it was before the last `cells` cells. Files and other outside effects are not undone. */
  undo(cells?: number): Promise<UndoResult>;
  /** Puts the kernel back as it was after this cell, or for 0, before the first. */
  checkout(cell: number): Promise<UndoResult>;
  /** The same as its provisioner's `fork`. */
  fork(options?: ForkOptions): Promise<IpythonKernelProvisioner>;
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

export type AdapterExecuteOptions = ExecuteOptions & { [onNotice]?: Listeners["onNotice"] };

export class Client implements KernelClient {
  readonly #engine: Engine;
  readonly fork: KernelClient["fork"];
  readonly ownerSessionId: string | undefined;

  #outputFolder: string | undefined;
  #saveAtExit: (() => Promise<unknown>) | undefined;

  constructor(engine: Engine, options: IpythonKernelProvisionerOptions, fork: KernelClient["fork"]) {
    this.fork = fork;
    this.#engine = engine;
    this.ownerSessionId = options.sessionId;
    this.#saveAtExit = options.snapshotDir ? () => this.snapshotState() : undefined;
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
    if (!this.isRunning) engine.shareEnvironment();
    const send = (id: number) => engine.native.execute(id, code, options && JSON.stringify(nativeCellOptions(options)));
    if (this.#saveAtExit) saveAtExit(this.#saveAtExit);
    const onLateMessage = guard("onLateSentAgentMessage", options?.onLateSentAgentMessage);
    const reads = options?.nativeRecovery ? new RecoveryReads(options.runNativeRecovery) : undefined;
    const listeners = {
      onStream: guard("onStream", options?.onStream),
      onNotice: options?.[onNotice],
      onDisplay: guard("onDisplay", options?.onDisplay),
      onEvent: guard("onEvent", options?.onEvent),
      onLateData: onLateMessage && lateMessagesTo(onLateMessage),
      context: engine.calls.hasHandlers ? new AsyncResource("IpythonKernelHostCall") : undefined,
      middleware: reads?.middleware,
    };
    const result = toExecuteResult(
      await engine.request<Rust.CellResult>(send, options?.signal, listeners),
      listeners.onStream,
    );
    const replies = reads?.end();
    if (replies?.length) result.nativeRecoveries = replies;
    if (result.outputs.length > 0 || result.backgroundOutput) result.outputFolder = this.outputFolder;
    return result;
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
    if (this.#saveAtExit) saveAtExit(this.#saveAtExit);
    return this.invoke("environment.packages.install", { requirements, strict }, { signal, changes: true });
  }

  /** Calls a function of the prelude. Unless it `changes` the state, it gives null when there is no kernel. */
  async invoke<Value>(
    name: string,
    argument: unknown,
    how: { signal?: AbortSignal | undefined; changes?: boolean },
  ): Promise<Value> {
    const { signal, changes = false } = how;
    const send = (native: NativeProvisioner, id: number) =>
      native.invoke(id, name, JSON.stringify(argument), changes, signal?.aborted ?? false);
    return JSON.parse((await this.#queue<string | null>(send, signal)) ?? "null");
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

  /** Copies a state of ours for `receiver`, which takes it in `use`. */
  async seed<Value>(
    receiver: Client,
    { at, reseed = true }: ForkOptions,
    use: (seed: NativeSeed) => Promise<Value>,
  ): Promise<Value> {
    const seed = new (loadAddon().NativeSeed)();
    try {
      await this.#queue((native, id) => native.seed(id, receiver.#engine.native, seed, at, reseed));
      return await use(seed);
    } finally {
      seed.discard();
    }
  }

  startFrom(seed: NativeSeed): Promise<void> {
    this.#engine.native.startFrom(seed);
    if (this.#saveAtExit) saveAtExit(this.#saveAtExit);
    return this.ensure();
  }

  adopt(seed: NativeSeed): Promise<UndoResult> {
    return this.#change<Rust.Undone>((native, id) => native.adopt(id, seed));
  }

  #change<Value>(send: (native: NativeProvisioner, id: number) => void): Promise<Value> {
    if (this.#saveAtExit) saveAtExit(this.#saveAtExit);
    return this.#queue(send);
  }

  async #queue<Value>(send: (native: NativeProvisioner, id: number) => void, signal?: AbortSignal): Promise<Value> {
    const engine = this.#engine;
    engine.calls.refuseReentry();
    if (!this.isRunning) engine.shareEnvironment();
    return engine.request((id) => send(engine.native, id), signal);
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
