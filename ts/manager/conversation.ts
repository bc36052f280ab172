import { clearTimeout, setTimeout } from "node:timers";
import * as check from "../common/checks.js";
import { shutDownError } from "../common/errors.js";
import { LONGEST_TIMER_MS, unlessAborted } from "../common/waiting.js";
import type { ExecuteOptions } from "../kernel/options.js";
import { conversationFolders } from "../kernel/output-folders.js";
import type { IpythonKernelProvisioner } from "../kernel/provisioner.js";
import { type ExecuteResult, neverRan } from "../kernel/result.js";
import { finished, type ManagedResult } from "./results.js";
import type { Setup } from "./setup.js";
import type { KernelSlots, SlotHolder } from "./slots.js";
import { outputFolderIn, type Stores } from "./stores.js";

/** Options of a managed kernel's cell. */
export interface ManagedExecuteOptions {
  /** In milliseconds: the manager's `timeoutMs` or else 120,000 by default, and held between 5,000 and 600,000. */
  timeout?: number | undefined;
  /** Interrupts the cell, or ends its wait for a slot. The call then rejects with a `CellStoppedError`. */
  signal?: AbortSignal | undefined;
}

/** One conversation's kernel. It stays valid when it is evicted: its next cell brings it back. */
export interface ManagedKernel {
  /** The session's id. */
  readonly id: string;
  /** For a harness that holds kernels of several languages. */
  readonly language: "python";
  /** Whether it has a running process. */
  readonly ready: boolean;
  /** Resolves once it has a running process. At the manager's cap it waits for a slot. */
  start(): Promise<void>;
  /** Releases the conversation, and ends its process. With `snapshotRoot`, its variables are saved first. */
  shutdown(): Promise<void>;
  /** A Python exception resolves with `ok: false`. A timeout, an abort or a death rejects with a `CellStoppedError`. */
  execute(code: string, options?: ManagedExecuteOptions): Promise<ManagedResult>;
}

/** What a conversation needs of its manager. */
export interface ManagerContext {
  slots: KernelSlots;
  stores: Stores;
  idleMs: number;
  /** For cells that give no `timeout`. */
  timeoutMs: number | undefined;
  /** The conversations that have not been released, or are still ending their process, by id. */
  conversations: Map<string, Conversation>;
  /** Gives a provisioner that holds a slot. */
  provide(state: ConversationState, signal: AbortSignal): Promise<IpythonKernelProvisioner>;
  /** Called when a conversation's first kernel has started. */
  onEstablished(id: string, setup: Setup): void;
}

/** What a conversation keeps through evictions, until it is released. */
export interface ConversationState {
  setup: Setup;
  /** Where its state is saved. */
  folder: string;
  /** Whether a kernel has started with it. Until then there is nothing to keep. */
  isEstablished: boolean;
}

/** A conversation's hold on a slot, from asking for it until the eviction. */
interface Lease {
  state: ConversationState;
  cancel: AbortController;
  provided: Promise<IpythonKernelProvisioner>;
  provisioner?: IpythonKernelProvisioner;
  /** How many calls are in progress. */
  uses: number;
  hasStarted: boolean;
}

const checkOptions = check.optionsOf<ManagedExecuteOptions>({
  timeout: check.expecting("a number of milliseconds", (value) => typeof value === "number" && !Number.isNaN(value)),
  signal: check.signal,
});

export const clampTimeout = (timeout = 120_000): number => Math.min(Math.max(timeout, 5000), 600_000);

export class Conversation implements ManagedKernel, SlotHolder {
  readonly id: string;
  readonly language = "python";
  readonly #context: ManagerContext;
  #setup: Setup;
  #state: ConversationState | undefined;
  #lease: Lease | undefined;
  /** Settles when its earlier processes have ended. */
  #stopping: Promise<void> | undefined;
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(id: string, setup: Setup, context: ManagerContext) {
    this.id = id;
    this.#setup = setup;
    this.#context = context;
  }

  /** The manager forgets a released conversation, so a later `get` may have made another object for this id. */
  get #current(): Conversation {
    return this.#context.conversations.get(this.id) ?? this;
  }

  get ready(): boolean {
    return this.provisioner?.hasRunningKernel ?? false;
  }

  /** Undefined while the conversation is evicted, and a new one afterwards. */
  get provisioner(): IpythonKernelProvisioner | undefined {
    return this.#current.#lease?.provisioner;
  }

  /** Its setup, from its first use until its release. */
  get keptSetup(): Setup | undefined {
    return this.#state?.setup;
  }

  /** Gives a released conversation the setup with which it will begin again. */
  prefer(setup: Setup): void {
    this.#setup = setup;
  }

  async start(): Promise<void> {
    await this.#current.#use((provisioner) => provisioner.ensure());
  }

  async execute(code: string, options: ManagedExecuteOptions = {}): Promise<ManagedResult> {
    checkOptions(options, "options");
    const timeoutMs = clampTimeout(options.timeout ?? this.#context.timeoutMs);
    return finished(await this.run(code, { signal: options.signal, timeoutMs }), timeoutMs);
  }

  /** Runs a cell with all of the provisioner's options. */
  async run(code: string, options: ExecuteOptions): Promise<ExecuteResult> {
    check.string(code, "code");
    const { signal } = options;
    try {
      return await this.#current.#use((provisioner) => provisioner.execute(code, options), signal);
    } catch (error) {
      if (signal?.aborted && error === signal.reason) return neverRan();
      throw error;
    }
  }

  shutdown(): Promise<void> {
    this.#context.stores.forgetSetup(this.id);
    return this.#current.close();
  }

  /** Releases the conversation: ends its process, and has the manager forget it. What is under `snapshotRoot` stays. */
  close(): Promise<void> {
    const state = this.#state;
    this.#state = undefined;
    return this.#stop(state);
  }

  /** Saves its variables and ends its process. The next cell restores them. */
  evict(): Promise<void> {
    return this.#stop();
  }

  /** Ends its process, if it has one, and frees its slot. `released` is given when the conversation ends too. */
  #stop(released?: ConversationState): Promise<void> {
    const { stores, conversations } = this.#context;
    const lease = this.#lease;
    this.#lease = undefined;
    this.#setIdle(false);
    lease?.cancel.abort(shutDownError());
    const snapshot = !(released && stores.areTemporary);
    const stopping = Promise.all([this.#stopping, lease && this.#endLease(lease, snapshot)]).then(async () => {
      if (released) {
        conversationFolders.delete(outputFolderIn(released.folder));
        await stores.discard(released.folder);
      }
      if (this.#stopping !== stopping) return;
      this.#stopping = undefined;
      if (!this.#state && this.#current === this) conversations.delete(this.id);
    });
    this.#stopping = stopping;
    return stopping;
  }

  async #endLease(lease: Lease, snapshot: boolean): Promise<void> {
    // The calls that wait for `provided` get its failure.
    const provisioner = lease.provisioner ?? (await lease.provided.catch(() => undefined));
    if (provisioner) await this.#context.slots.freeAfter(provisioner.dispose({ snapshot }));
  }

  async #use<Value>(
    work: (provisioner: IpythonKernelProvisioner) => Promise<Value>,
    signal?: AbortSignal,
  ): Promise<Value> {
    signal?.throwIfAborted();
    this.#lease ??= this.#acquire();
    const lease = this.#lease;
    lease.uses += 1;
    this.#setIdle(false);
    try {
      return await work(await unlessAborted(lease.provided, signal));
    } finally {
      lease.uses -= 1;
      if (this.#lease === lease) this.#afterCall(lease);
    }
  }

  #afterCall(lease: Lease): void {
    lease.hasStarted ||= Boolean(lease.provisioner?.captureKernelState().snapshot.generation);
    const { state } = lease;
    if (lease.hasStarted && !state.isEstablished) {
      state.isEstablished = true;
      this.#context.onEstablished(this.id, state.setup);
    }
    if (lease.uses > 0) return;
    // A start that failed, or that nobody waits for any more, must not hold a slot.
    if (lease.hasStarted) this.#setIdle(true);
    else void (state.isEstablished ? this.evict() : this.close());
  }

  #acquire(): Lease {
    this.#state ??= { setup: this.#setup, folder: this.#context.stores.folderFor(this.id), isEstablished: false };
    const state = this.#state;
    this.#context.conversations.set(this.id, this);
    const cancel = new AbortController();
    const provide = async () => {
      // The previous process must first save, and unlock the folder.
      if (this.#stopping) await this.#stopping;
      const provisioner = await this.#context.provide(state, cancel.signal);
      lease.provisioner = provisioner;
      // A result's full text may be written there even after an eviction has disposed of the provisioner.
      conversationFolders.add(outputFolderIn(state.folder));
      return provisioner;
    };
    const lease: Lease = { state, cancel, provided: provide(), uses: 0, hasStarted: false };
    return lease;
  }

  #setIdle(isIdle: boolean): void {
    const { slots, idleMs } = this.#context;
    slots.setIdle(this, isIdle);
    clearTimeout(this.#idleTimer);
    if (isIdle && idleMs <= LONGEST_TIMER_MS) this.#idleTimer = setTimeout(() => void this.evict(), idleMs).unref();
  }
}
