import { clearTimeout, setTimeout } from "node:timers";
import { failure, shutDownError } from "../common/errors.js";
import { LONGEST_TIMER_MS, unlessAborted } from "../common/waiting.js";
import type { KernelFiles } from "../files/files.js";
import { type KernelDiagnostics, publish } from "../kernel/diagnostics.js";
import type { IpythonKernelProvisionerOptions } from "../kernel/options.js";
import { conversationFolders } from "../kernel/output-folders.js";
import { cwdOf, IpythonKernelProvisioner, optionsOf } from "../kernel/provisioner.js";
import { logging } from "../native/log.js";
import { ConversationClient } from "./client.js";
import { type ManagedKernel, managedKernelOf } from "./managed-kernel.js";
import type { KeptSetup } from "./setup.js";
import type { KernelSlots, SlotHolder } from "./slots.js";
import { outputFolderIn, type Stores } from "./stores.js";

/** What a conversation needs of its manager. */
export interface ManagerContext {
  slots: KernelSlots;
  stores: Stores;
  idleMs: number;
  options: IpythonKernelProvisionerOptions;
  /** The conversations that have not been released, or are still ending their process, by id. */
  active: Map<string, Conversation>;
  /** How many shutdowns are waiting for calls to end. */
  drains: number;
  /** Gives a provisioner that holds a slot. */
  provide(id: string, state: ConversationState, signal: AbortSignal): Promise<IpythonKernelProvisioner>;
  /** Called when a conversation's first kernel has started. */
  onEstablished(id: string, setup: KeptSetup): void;
}

/** What a conversation keeps through evictions, until it is released. */
export interface ConversationState {
  setup: KeptSetup;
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
  onIdle: (() => void)[];
}

/** Gets a kernel for one id whenever a call needs it, and gives it up when it is idle. */
export class Conversation implements SlotHolder {
  readonly id: string;
  readonly client: ConversationClient;
  readonly kernel: ManagedKernel;
  /** Those of its latest kernel. */
  options: IpythonKernelProvisionerOptions;
  lastUsedAt = Date.now();
  readonly #context: ManagerContext;
  #setup: KeptSetup;
  #state: ConversationState | undefined;
  #lease: Lease | undefined;
  /** Resolves when its earlier processes have ended. */
  #stopping: Promise<void> | undefined;
  #idleTimer: NodeJS.Timeout | undefined;
  readonly #deletion = new AbortController();
  /** The working directory of its latest kernel. */
  #cwd: string | undefined;
  #forks: IpythonKernelProvisioner[] = [];

  /** `predecessor` is an earlier conversation with that id, which is still being deleted. */
  constructor(id: string, setup: KeptSetup, context: ManagerContext, predecessor?: Conversation) {
    this.id = id;
    this.options = context.options;
    this.#setup = setup;
    this.#context = context;
    if (predecessor) this.#stopping = predecessor.#stopping;
    this.client = new ConversationClient(this);
    this.kernel = managedKernelOf(this);
  }

  /** Undefined while the conversation is evicted, and a new one afterwards. */
  get provisioner(): IpythonKernelProvisioner | undefined {
    return this.#lease?.provisioner;
  }

  /** What it has kept, from its first use until its release. */
  get state(): Readonly<ConversationState> | undefined {
    return this.#state;
  }

  /** Whether a call is in progress, or waits for a slot. */
  get isInUse(): boolean {
    return Boolean(this.#lease?.uses);
  }

  get isDeleted(): boolean {
    return this.deletion.aborted;
  }

  get deletion(): AbortSignal {
    return this.#deletion.signal;
  }

  /** Gives a released conversation the setup with which it will begin again. */
  prefer(setup: KeptSetup): void {
    this.#setup = setup;
  }

  /** Does `work` with a provisioner, and is not evicted meanwhile. If `signal` ends the wait, it throws its reason. */
  async use<Value>(
    work: (provisioner: IpythonKernelProvisioner) => Promise<Value>,
    signal?: AbortSignal,
  ): Promise<Value> {
    signal?.throwIfAborted();
    if (this.isDeleted) throw deletedError();
    // A cell's tool may call back into its own conversation.
    if (this.#context.drains > 0 && !this.isInUse) throw failure("DISPOSED", "The manager is shutting down");
    this.#lease ??= this.#acquire();
    const lease = this.#lease;
    lease.uses += 1;
    this.#setIdle(false);
    try {
      return await work(await unlessAborted(lease.provided, signal));
    } catch (error) {
      throw this.isDeleted ? deletedError() : error;
    } finally {
      lease.uses -= 1;
      this.lastUsedAt = Date.now();
      if (this.#lease === lease) this.#afterCall(lease);
      if (lease.uses === 0) for (const notify of lease.onIdle.splice(0)) notify();
    }
  }

  /** Does `work` with the files. Once its folder is known that needs no slot, so a slow upload keeps nobody waiting. */
  async withFiles<Value>(work: (files: KernelFiles) => Promise<Value>): Promise<Value> {
    if (!this.#state?.isEstablished) await this.client.ensure();
    if (this.options.launcher) return await this.use(({ files }) => work(files));
    const unstarted = new IpythonKernelProvisioner(this.#cwd as string, this.options);
    try {
      return await work(unstarted.files);
    } catch (error) {
      throw this.isDeleted ? deletedError() : error;
    } finally {
      this.lastUsedAt = Date.now();
      await unstarted.dispose({ snapshot: false });
    }
  }

  /** Has a fork end when the conversation does. */
  async own(fork: IpythonKernelProvisioner): Promise<IpythonKernelProvisioner> {
    this.#forks = [...this.#forks.filter((each) => each.captureKernelState().snapshot.state !== "disposed"), fork];
    if (this.#state) return fork;
    await fork.dispose();
    throw shutDownError();
  }

  /** Resolves once no call is in progress. */
  whenIdle(): Promise<void> {
    return new Promise((resolve) => (this.#lease?.uses ? this.#lease.onIdle.push(resolve) : resolve()));
  }

  /** Saves its variables and ends its process. The next call restores them. */
  async evict(reason: KernelDiagnostics["evict"]["reason"], snapshot = true): Promise<void> {
    const [hadKernel, began] = [this.client.isRunning, performance.now()];
    await this.#stop(snapshot);
    if (hadKernel) publish("evict", this.id, () => ({ reason, durationMs: performance.now() - began }));
  }

  /** As `close`, and no later host will know how it was set up either. */
  release(): Promise<void> {
    if (!this.isDeleted) this.#context.stores.forgetSetup(this.id);
    return this.close();
  }

  /** Ends its process, and has the manager forget it. What is under a root of the user's stays. */
  close(): Promise<void> {
    const { stores } = this.#context;
    const folder = this.#state?.folder;
    this.#state = undefined;
    return this.#stop(!stores.areTemporary, async () => {
      if (!folder) return;
      conversationFolders.delete(outputFolderIn(folder));
      if (stores.areTemporary) await stores.remove(folder).catch(logging("remove a conversation's store"));
    });
  }

  /** Kills its process, removes all that it has, and refuses every later call. */
  delete(): Promise<void> {
    const { stores } = this.#context;
    const folder = this.#state?.folder ?? (stores.areTemporary ? undefined : stores.folderFor(this.id));
    this.#state = undefined;
    this.#deletion.abort();
    void this.provisioner?.kill();
    return this.#stop(false, async () => {
      if (!folder) return;
      conversationFolders.delete(outputFolderIn(folder));
      await stores.remove(folder);
    });
  }

  /** Ends its process, if it has one, and frees its slot. No other starts before `cleanUp` has ended. */
  #stop(snapshot: boolean, cleanUp?: () => Promise<void>): Promise<void> {
    const { active } = this.#context;
    const lease = this.#lease;
    this.#lease = undefined;
    this.#setIdle(false);
    lease?.cancel.abort(shutDownError());
    const forks = this.#state ? [] : this.#forks.splice(0).map((fork) => fork.dispose({ snapshot }));
    const stopped = Promise.all([this.#stopping, lease && this.#endLease(lease, snapshot), ...forks]).then(cleanUp);
    const forget = () => {
      if (this.#stopping !== stopping) return;
      this.#stopping = undefined;
      if (!this.#state && active.get(this.id) === this) active.delete(this.id);
    };
    const stopping: Promise<void> = stopped.then(forget, forget);
    this.#stopping = stopping;
    return stopping.then(() => stopped);
  }

  async #endLease(lease: Lease, snapshot: boolean): Promise<void> {
    // The calls that wait for `provided` get its failure.
    const provisioner = lease.provisioner ?? (await lease.provided.catch(() => undefined));
    if (provisioner) await this.#context.slots.freeAfter(provisioner.dispose({ snapshot }));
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
    else void (state.isEstablished ? this.#stop(true) : this.close());
  }

  #acquire(): Lease {
    this.#state ??= { setup: this.#setup, folder: this.#context.stores.folderFor(this.id), isEstablished: false };
    const state = this.#state;
    this.#context.active.set(this.id, this);
    const cancel = new AbortController();
    const provide = async () => {
      // The previous process must first save, and unlock the folder.
      if (this.#stopping) await this.#stopping;
      const provisioner = await this.#context.provide(this.id, state, cancel.signal);
      lease.provisioner = provisioner;
      [this.options, this.#cwd] = [optionsOf(provisioner), cwdOf(provisioner)];
      // A result's full text may be written there even after an eviction has disposed of the provisioner.
      conversationFolders.add(outputFolderIn(state.folder));
      return provisioner;
    };
    const lease: Lease = { state, cancel, provided: provide(), uses: 0, hasStarted: false, onIdle: [] };
    return lease;
  }

  #setIdle(isIdle: boolean): void {
    const { slots, idleMs } = this.#context;
    slots.setIdle(this, isIdle);
    clearTimeout(this.#idleTimer);
    if (!isIdle || idleMs > LONGEST_TIMER_MS) return;
    this.#idleTimer = setTimeout(() => void this.evict("idle"), idleMs).unref();
  }
}

const deletedError = (): Error =>
  failure("CONVERSATION_DELETED", "The conversation has been deleted", "ask the manager for a new one");
