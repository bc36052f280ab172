import * as check from "../common/checks.js";
import { Expiry } from "../common/expiry.js";
import { unlessAborted, withDeadline } from "../common/waiting.js";
import type { KernelClient } from "../kernel/client.js";
import { Conversation, type ManagerContext } from "./conversation.js";
import { Kernels } from "./kernels.js";
import type { ManagedKernel } from "./managed-kernel.js";
import { type PythonKernelManagerOptions, readOptions } from "./options.js";
import { checkAgreement, checkManagedOptions, type KeptSetup, type ManagedKernelOptions, toSetup } from "./setup.js";
import { Stores } from "./stores.js";

/** A conversation that a manager holds, or has saved. */
export interface ConversationInfo {
  /** Its `sessionId`. */
  id: string;
  /** `waiting` for a place, `busy` with a call, `idle` in a place, or `saved` with no kernel. */
  state: "waiting" | "busy" | "idle" | "saved";
  /** In milliseconds since 1970. */
  lastUsedAt: number;
}

/** What a manager's places are doing at one moment. */
export interface ManagerStats {
  /** How many are taken, which `maxKernels` bounds. Besides the next three, it counts kernels that are ending. */
  kernels: number;
  /** By conversations with a call in progress. */
  busy: number;
  /** By conversations with none. */
  idle: number;
  /** By spares. */
  spares: number;
  /** How many conversations wait for a place. */
  waiting: number;
}

const checkClientOptions = check.optionsOf<{ signal: AbortSignal }>({ signal: check.signal });
const checkShutdownOptions = check.optionsOf<{ drainMs: number }>({ drainMs: check.numberFrom(0, "milliseconds") });

function stateOf({ provisioner, isInUse }: Conversation): ConversationInfo["state"] {
  if (provisioner) return isInUse ? "busy" : "idle";
  return isInUse ? "waiting" : "saved";
}

/** One kernel for each conversation, for servers: capped, evicted when idle, and started ahead of need. */
export class PythonKernelManager {
  /** For a harness that holds managers of several languages. */
  readonly language = "python";
  readonly #options: PythonKernelManagerOptions;
  readonly #context: ManagerContext;
  readonly #stores: Stores;
  readonly #kernels: Kernels;
  readonly #expiry: Expiry;
  /** Every conversation that anybody holds. A released one can begin again, and an id must never have two. */
  readonly #known = new Map<string, WeakRef<Conversation>>();
  readonly #collected = new FinalizationRegistry<string>(
    (id) => this.#known.get(id)?.deref() ?? this.#known.delete(id),
  );

  /** Starts nothing but spares. */
  constructor(options: PythonKernelManagerOptions = {}) {
    this.#options = readOptions(options);
    this.#stores = new Stores(options.snapshotRoot, options.workspaceRoot);
    this.#kernels = new Kernels(this.#options, this.#stores);
    this.#expiry = new Expiry(options.expireAfterMs, (before) => this.#expire(before));
    this.#context = {
      slots: this.#kernels.slots,
      stores: this.#stores,
      idleMs: options.idleMs ?? 30 * 60_000,
      options: this.#options,
      active: new Map(),
      drains: 0,
      provide: (id, state, signal) => this.#kernels.provide(id, state, signal),
      onEstablished: (id, { cwd, isCwdGiven, binary }) => {
        this.#stores.writeId(id);
        this.#stores.writeSetup(id, { cwd: isCwdGiven && cwd !== this.#kernels.usualCwd ? cwd : undefined, binary });
        this.#expiry.start();
      },
    };
    this.#expiry.start();
  }

  /**
   * The conversation's client, once it has a kernel. At the cap it waits for a place, until `signal` fires. The client
   * stays valid when the kernel is evicted: its next call brings that back.
   */
  async client(
    sessionId: string,
    options: {
      /** Ends the wait for a kernel. It has no effect on the client's later calls. */
      signal?: AbortSignal | undefined;
    } = {},
  ): Promise<KernelClient> {
    checkClientOptions(options, "options");
    const { client } = this.conversation(sessionId, {});
    await client.ensure(undefined, options.signal);
    return client;
  }

  /** The same conversation in a narrower shape, for code that was written for it. */
  async get(sessionId: string, options: ManagedKernelOptions = {}): Promise<ManagedKernel> {
    const { state, kernel } = this.conversation(sessionId, options);
    if (state) {
      const [{ env, python }, kept] = [this.#options, state.setup];
      checkAgreement(options, { ...kept, env: { ...env, ...kept.env }, binary: kept.binary ?? python });
    }
    await kernel.start();
    return kernel;
  }

  /**
   * @internal As `get`, but the first cell starts it, so that the cell's signal can end the wait. `options` are
   * for a conversation that is new, and any other goes on as it is.
   */
  conversation(sessionId: string, options: ManagedKernelOptions): Conversation {
    check.string(sessionId, "sessionId");
    checkManagedOptions(options, "options");
    const known = this.#known.get(sessionId)?.deref();
    if (known?.state) return known;
    // The record of a conversation that is being deleted may still be there.
    const isDeleting = known?.isDeleted && this.#context.active.has(sessionId);
    const recorded = isDeleting ? {} : this.#stores.readSetup(sessionId);
    const isCwdGiven = Boolean(options.cwd ?? recorded.cwd);
    return this.#open(sessionId, { ...toSetup(options, { cwd: this.#kernels.usualCwd, ...recorded }), isCwdGiven });
  }

  /** @internal What each of its kernels is given. */
  get options(): Readonly<PythonKernelManagerOptions> {
    return this.#options;
  }

  /** Its conversations, and those that are saved under its root, most recently used first. */
  async list(): Promise<ConversationInfo[]> {
    const all = new Map<string, ConversationInfo>();
    for (const { id, lastUsedAt } of await this.#stores.list()) {
      if (id !== undefined) all.set(id, { id, state: "saved", lastUsedAt });
    }
    for (const [id, each] of this.#context.active) {
      if (each.isDeleted) all.delete(id);
      else if (each.state)
        all.set(id, { id, state: stateOf(each), lastUsedAt: each.isInUse ? Date.now() : each.lastUsedAt });
    }
    return [...all.values()].sort((one, other) => other.lastUsedAt - one.lastUsedAt);
  }

  /** What its places are doing now. */
  stats(): ManagerStats {
    const states = [...this.#context.active.values()].map(stateOf);
    const count = (wanted: ConversationInfo["state"]) => states.filter((state) => state === wanted).length;
    const { slots, spares } = this.#kernels;
    return {
      kernels: slots.taken,
      busy: count("busy"),
      idle: count("idle"),
      spares: spares.count,
      waiting: slots.waiting,
    };
  }

  /** Shuts the conversation's kernel down, and forgets how it was set up. Under a root, its state and files stay. */
  async release(sessionId: string): Promise<void> {
    check.string(sessionId, "sessionId");
    this.#stores.forgetSetup(sessionId);
    await this.#context.active.get(sessionId)?.close();
  }

  /**
   * Kills the conversation's kernel, and removes its state, its full outputs and its own folder. Its clients reject from
   * then on, and the id can be used for a new conversation.
   */
  async delete(sessionId: string): Promise<void> {
    check.string(sessionId, "sessionId");
    const conversation = this.#open(sessionId, { ...toSetup({}, {}), isCwdGiven: false });
    // So that a shutdown waits for it.
    this.#context.active.set(sessionId, conversation);
    await conversation.delete();
  }

  /**
   * Saves and shuts down every kernel, spares included. Only what is under a root stays. The manager can be used again
   * afterwards.
   */
  async shutdownAll(
    options: {
      /** First give calls in progress this long to end. Meanwhile all other conversations refuse calls. */
      drainMs?: number | undefined;
    } = {},
  ): Promise<void> {
    checkShutdownOptions(options, "options");
    if (!options.drainMs) return await this.#closeAll();
    this.#context.drains += 1;
    try {
      void this.#kernels.spares.clear();
      const drained = [...this.#context.active.values()].map((each) => each.whenIdle().then(() => each.close()));
      await withDeadline(options.drainMs, (signal) => unlessAborted(Promise.all(drained), signal).catch(() => {}));
      await this.#closeAll();
    } finally {
      this.#context.drains -= 1;
    }
  }

  /** `shutdownAll()`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.shutdownAll();
  }

  async #closeAll(): Promise<void> {
    const closings = [...this.#context.active.values()].map((conversation) => conversation.close());
    await this.#stores.closeAfter(Promise.all([...closings, this.#kernels.spares.clear(), this.#expiry.stop()]));
  }

  /** The conversation with this id. It begins with `setup`, unless it has begun. */
  #open(id: string, setup: KeptSetup): Conversation {
    const known = this.#known.get(id)?.deref();
    if (known && !known.isDeleted) {
      known.prefer(setup);
      return known;
    }
    const conversation = new Conversation(id, setup, this.#context, known);
    this.#known.set(id, new WeakRef(conversation));
    this.#collected.register(conversation, id);
    return conversation;
  }

  async #expire(before: number): Promise<void> {
    const { active } = this.#context;
    const isStale = (each: Conversation) => stateOf(each) === "saved" && each.lastUsedAt < before;
    // Another host may have used a saved conversation since this one did, so there the folder's time counts too.
    const candidates = this.#stores.areTemporary
      ? [...active.values()].map(({ id, lastUsedAt }) => ({ id, folder: "", lastUsedAt }))
      : await this.#stores.list();
    const failures: unknown[] = [];
    for (const { id, folder, lastUsedAt } of candidates) {
      if (lastUsedAt >= before) continue;
      const held =
        id === undefined ? [...active.values()].find(({ state }) => state?.folder === folder) : active.get(id);
      if (held && !isStale(held)) continue;
      await (id === undefined ? this.#stores.remove(folder) : this.delete(id)).catch((error) => {
        if (error.code !== "STORE_IN_USE") failures.push(error);
      });
    }
    if (failures.length > 0) throw failures[0];
  }
}

/** A shared manager with the default options. */
export const pythonKernels = new PythonKernelManager();
