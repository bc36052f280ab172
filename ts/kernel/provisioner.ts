import { resolve } from "node:path";
import { guard } from "../common/callbacks.js";
import * as check from "../common/checks.js";
import { messageOf, warn } from "../common/errors.js";
import { hostEnvironment } from "../common/host-environment.js";
import { logFailure, logging } from "../native/log.js";
import { Client, checkShutdownOptions, type KernelClient } from "./client.js";
import { hiding } from "./confinement.js";
import { Engine } from "./engine.js";
import type { Notebook, VariableInfo } from "./inspection.js";
import {
  anchoredAt,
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
/** A provisioner's working directory. */
export let cwdOf: (provisioner: IpythonKernelProvisioner) => string;
/** The project's virtual environment that a provisioner with the same options would find now. */
export let projectEnvironmentOf: (provisioner: IpythonKernelProvisioner) => string | undefined;
/** Has a provisioner that has not started keep to the environment that `predecessor` found, or to none. */
export let follow: (provisioner: IpythonKernelProvisioner, predecessor: IpythonKernelProvisioner) => void;

/** Owns one persistent Python kernel: starts it when it is needed, replaces it when it dies, and cleans up after it. */
export class IpythonKernelProvisioner {
  readonly #cwd: string;
  readonly #options: IpythonKernelProvisionerOptions;
  #parts: { engine: Engine; client: Client } | undefined;
  #lastRestore: RestoreResult | undefined;
  #disposal: Promise<void> | undefined;

  static {
    optionsOf = (provisioner) => provisioner.#options;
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
      this.#parts = { engine, client: new Client(engine, this.#options, (options) => this.fork(options)) };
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
    const cwd = resolve(options.cwd ?? this.#cwd);
    const own = this.#options;
    // What the parent hides by a relative name, such as `.env`, is hidden in the fork's folder too.
    const hidden = typeof own.sandbox === "object" ? (own.sandbox.hide ?? []) : [];
    const { snapshotDir, ...inherited } = cwd === this.#cwd ? own : hiding(anchoredAt(this.#cwd, own), ...hidden);
    // An inherited `pythonVersion` would take precedence over the fork's own `python`.
    if (options.python) inherited.pythonVersion = undefined;
    const all = { ...inherited, ...provisionerOptionsIn(options), cwd };
    const fork = new IpythonKernelProvisioner(cwd, hiding(all, snapshotDir));
    try {
      const { client } = fork.#open;
      await this.#open.client.seed(client, options, (seed) => client.startFrom(seed));
      if (options.cwd) await client.invoke("checkpoint.arrival.enter", cwd, { changes: true });
      return fork;
    } catch (error) {
      await fork.dispose({ snapshot: false });
      throw error;
    }
  }

  /** Makes the present state of `fork` this provisioner's, as one more step of its history. `fork` goes on as it is. */
  async adopt(fork: IpythonKernelProvisioner): Promise<UndoResult> {
    check.expecting("another provisioner", (it) => it instanceof IpythonKernelProvisioner && it !== this)(fork, "fork");
    const { client } = this.#open;
    return await fork.#open.client.seed(client, { reseed: false }, (seed) => client.adopt(seed));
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
    const dispose = async () => this.#open.client.dispose(options?.snapshot !== false);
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
