import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { guard } from "../common/callbacks.js";
import * as check from "../common/checks.js";
import { messageOf, warn } from "../common/errors.js";
import { hostEnvironment } from "../common/host-environment.js";
import type { KernelFiles } from "../files/files.js";
import { loadAddon } from "../native/addon.js";
import { logFailure, logging } from "../native/log.js";
import { TempFolder } from "../native/temp-folder.js";
import type { GetOptions, KernelValues, SetOptions } from "../values/options.js";
import { Client, checkShutdownOptions, type KernelClient } from "./client.js";
import { Engine } from "./engine.js";
import { forkOptions } from "./fork-options.js";
import type { Notebook, VariableInfo } from "./inspection.js";
import {
  checkForkOptions,
  checkProvisionerOptions,
  type ExecuteOptions,
  type ForkOptions,
  type IpythonKernelProvisionerOptions,
  nativeOptions,
  provisionerOptionsIn,
} from "./options.js";
import type { ExecuteResult } from "./result.js";
import type { Checkpoint, RestoreResult, UndoResult } from "./state-results.js";

/** Gets each stage of a start, as a line fit to show to a person. */
export type KernelBootstrapProgressHandler = (message: string) => void;

/** The state of a provisioner's kernel. */
export type KernelLifecycleState = "unobserved" | "provisioning" | "running" | "shutdown" | "disposed";

/** A provisioner's state at one moment. */
export interface CapturedKernelLifecycle {
  /** Which provisioner, which of its kernels, and in which state. It has nothing to do with saved state. */
  readonly snapshot: Readonly<{
    /** `repl-manager` once a kernel has started, except while the next is starting. */
    source: "repl-manager" | "ipython-provisioner";
    /** A UUID that names the provisioner. */
    owner: string;
    /** Rises with each start, and is null unless the source is `repl-manager`. */
    generation: number | null;
    state: KernelLifecycleState;
  }>;
  /** False after any start, death, kill or dispose. */
  isCurrent(): boolean;
}

/** What a provisioner was given, for the tools that describe it. */
export let optionsOf: (provisioner: IpythonKernelProvisioner) => IpythonKernelProvisionerOptions;
/** A provisioner's client, whether or not it has a kernel. */
export let clientOf: (provisioner: IpythonKernelProvisioner) => Client;
/** A provisioner's working directory. */
export let cwdOf: (provisioner: IpythonKernelProvisioner) => string;
/** The project's virtual environment that a provisioner with the same options would find now. */
export let projectEnvironmentOf: (provisioner: IpythonKernelProvisioner) => string | undefined;
/** Has a provisioner that has not started keep to the environment that `predecessor` found, or to none. */
export let follow: (provisioner: IpythonKernelProvisioner, predecessor: IpythonKernelProvisioner) => void;

/** Owns one persistent Python kernel: starts it when it is needed, replaces it when it dies, and cleans up after it. */
export class IpythonKernelProvisioner implements KernelValues {
  readonly #cwd: string;
  readonly #options: IpythonKernelProvisionerOptions;
  #parts: { engine: Engine; client: Client } | undefined;
  #lastRestore: RestoreResult | undefined;
  #disposal: Promise<void> | undefined;
  /** A fork's copy of its parent's folder, if that is to end with it. */
  #ownCopy: TempFolder | undefined;

  static {
    optionsOf = (provisioner) => provisioner.#options;
    clientOf = (provisioner) => provisioner.#open.client;
    cwdOf = (provisioner) => provisioner.#cwd;
    projectEnvironmentOf = (provisioner) =>
      provisioner.#open.engine.native.projectEnvironment(JSON.stringify(hostEnvironment())) ?? undefined;
    follow = (provisioner, predecessor) => provisioner.#open.engine.native.follow(predecessor.#open.engine.native);
  }

  /** Checks the options, and starts nothing. */
  constructor(cwd: string, options: IpythonKernelProvisionerOptions = {}) {
    check.path(cwd, "cwd");
    checkProvisionerOptions(options, "options");
    this.#cwd = resolve(cwd);
    const checkRepeated = check.expecting(
      "left out, or the same as the first argument",
      (again) => resolve(again as string) === this.#cwd,
    );
    check.optional(checkRepeated)((options as ForkOptions).cwd, "cwd");
    this.#options = { ...options, ...provisionerOptionsIn(options) };
    // The gate may reject long before a kernel is wanted, and that must not be an unhandled rejection.
    options.readyGate?.then(undefined, () => {});
  }

  get #open(): { engine: Engine; client: Client } {
    if (!this.#parts) {
      const onRestore = guard("onRestore", this.#options.onRestore);
      const engine = new Engine(nativeOptions(this.#cwd, this.#options), this.#options, (restore) => {
        this.#lastRestore = restore;
        if (restore) onRestore?.(restore);
      });
      const openGate = () => engine.native.openGate();
      this.#options.readyGate?.then(openGate, (error) => {
        logFailure("pass `readyGate`, so the start goes on without it", error);
        openGate();
      });
      this.#parts = { engine, client: new Client(engine, this.#options, this) };
    }
    return this.#parts;
  }

  /** The client, while a kernel is fully started and alive. */
  get manager(): KernelClient | undefined {
    return this.hasRunningKernel ? this.#open.client : undefined;
  }

  /** Whether a kernel is fully started and alive. Reading it starts nothing. */
  get hasRunningKernel(): boolean {
    return this.#parts?.client.isRunning ?? false;
  }

  /** What the latest start got back from its snapshot, if it found one. */
  get lastRestore(): RestoreResult | undefined {
    return this.#lastRestore;
  }

  /**
   * Resolves once there is a kernel. Callers share one start, which is cancelled when the last of them aborts.
   * A failed start is forgotten, and a dead kernel is replaced.
   */
  async ensure(onProgress?: KernelBootstrapProgressHandler, signal?: AbortSignal): Promise<KernelClient> {
    await this.#open.client.ensure(onProgress, signal);
    return this.#open.client;
  }

  /** Runs a cell, starting a kernel if there is none. An abort during that start resolves as `aborted`. */
  async execute(code: string, options?: ExecuteOptions): Promise<ExecuteResult> {
    return await this.#open.client.execute(code, options);
  }

  /** The files under `cwd`. Except through a launcher, using them starts no kernel and waits for no cell. */
  get files(): KernelFiles {
    return this.#open.client.files;
  }

  /** The same as its client's `set`. */
  async set(name: string, value: unknown, options?: SetOptions): Promise<void> {
    await this.#open.client.set(name, value, options);
  }

  /** A table's rows. */
  get<Row = Record<string, unknown>>(
    expression: string,
    options: GetOptions & Record<"format", "records">,
  ): Promise<Row[]>;
  /** A table as an Arrow IPC stream. */
  get(expression: string, options: GetOptions & Record<"format", "arrow">): Promise<Uint8Array>;
  /** The same as its client's `get`. */
  get<Value = unknown>(expression: string, options?: GetOptions): Promise<Value>;
  async get(expression: string, options?: GetOptions): Promise<unknown> {
    return await this.#open.client.get(expression, options);
  }

  /**
   * Starts a kernel in the background, unless it would run in a `.venv` that was found and not named. If that fails,
   * the next `ensure` tries again and says why.
   */
  prewarm(): void {
    const { engine } = this.#open;
    engine.shareEnvironment();
    engine.native.prewarm();
  }

  /** The user's variables, sorted, without underscore names. It waits for a start, but with none gives null. */
  async listNamespaceNames(signal?: AbortSignal): Promise<string[] | null> {
    return this.#disposal ? null : this.#open.client.listNamespaceNames(signal);
  }

  /** Saves, deletes the variables over `maxVariableBytes`, and gives their names. Null with no kernel or snapshots. */
  async pruneOversizedVariables(): Promise<string[] | null> {
    return this.#disposal ? null : this.#open.client.pruneOversizedVariables();
  }

  /** The cells that this provisioner has run so far, with their outputs. It does not wait for a running one. */
  async exportNotebook(): Promise<Notebook> {
    return JSON.parse(this.#open.engine.native.notebook());
  }

  /**
   * An independent, started provisioner with a copy of the present state. It has this one's options but for
   * `snapshotDir`, and then those given. Its `lastRestore` names what did not carry over.
   */
  async fork(options: ForkOptions = {}): Promise<IpythonKernelProvisioner> {
    checkForkOptions(options, "options");
    const makesCopy = options.files === "copy" && !options.cwd;
    const copy = makesCopy
      ? new TempFolder(loadAddon().folderForCopies(this.#open.engine.native, tmpdir()))
      : undefined;
    let fork: IpythonKernelProvisioner | undefined;
    try {
      const all = forkOptions(this.#cwd, this.#options, { ...options, cwd: options.cwd ?? copy?.path });
      fork = new IpythonKernelProvisioner(all.cwd, all);
      fork.#ownCopy = copy;
      const { client } = fork.#open;
      await this.#open.client.startFork(client, options);
      // In a copy, the state's own working directory is the right one.
      if (options.cwd && options.files !== "copy") {
        await client.invoke("checkpoint.arrival.enter", all.cwd, { effect: { changes: [] } });
      }
      return fork;
    } catch (error) {
      await fork?.dispose({ snapshot: false });
      await copy?.remove();
      throw error;
    }
  }

  /**
   * Makes the present state of `fork` this provisioner's, as one more step of its history, with what it has changed in
   * its copy of the files. `fork` goes on as it is.
   */
  async adopt(fork: IpythonKernelProvisioner): Promise<UndoResult> {
    check.expecting("another provisioner", (it) => it instanceof IpythonKernelProvisioner && it !== this)(fork, "fork");
    return await this.#open.client.takeStateOf(fork.#open.client);
  }

  /** The same as its client's `undo`. */
  async undo(cells?: number): Promise<UndoResult> {
    return await this.#open.client.undo(cells);
  }

  /** The same as its client's `checkout`. */
  async checkout(cell: number): Promise<UndoResult> {
    return await this.#open.client.checkout(cell);
  }

  /** The same as its client's `checkpoints`. */
  async checkpoints(): Promise<Checkpoint[]> {
    return await this.#open.client.checkpoints();
  }

  /** The same as its client's `variables`. */
  async variables(signal?: AbortSignal): Promise<VariableInfo[]> {
    return await this.#open.client.variables(signal);
  }

  /** Ends the kernel and its descendants at once. A later `ensure` starts anew. */
  async kill(): Promise<void> {
    await this.#open.client.kill();
  }

  /** Shuts the kernel down for good, each step within a bound. It can be called again, and never rejects. */
  dispose(options?: {
    /** Save its state first, if state is kept. True by default. */
    snapshot?: boolean | undefined;
  }): Promise<void> {
    try {
      check.optional(checkShutdownOptions)(options, "options");
    } catch (error) {
      // Only warn: rejecting would leave the kernel running.
      warn(messageOf(error));
    }
    const dispose = async () => {
      await this.#open.client.dispose(options?.snapshot !== false);
      await this.#ownCopy?.remove();
    };
    // It can only fail if the addon did not load, and then there is nothing to end.
    this.#disposal ??= dispose().catch(logging("dispose of a provisioner"));
    return this.#disposal;
  }

  /** `dispose()`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  /** The present state, frozen, and a way to tell later whether it still holds. */
  captureKernelState(): CapturedKernelLifecycle {
    const { engine } = this.#open;
    const { state, generation, revision } = engine.status;
    const started = generation > 0 && state !== "provisioning";
    const snapshot = Object.freeze({
      source: started ? "repl-manager" : "ipython-provisioner",
      owner: engine.native.owner(),
      generation: started ? generation : null,
      state,
    });
    return Object.freeze({ snapshot, isCurrent: () => engine.status.revision === revision });
  }
}
