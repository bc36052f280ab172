import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { setTimeout } from "node:timers";
import * as check from "../checks.js";
import { checkProvisionerOptions, type IpythonKernelProvisionerOptions, lazyImports } from "../kernel/options.js";
import { IpythonKernelProvisioner } from "../kernel/provisioner.js";
import { Conversation, type Landlord, type ManagedKernel } from "./conversation.js";
import { Places, type Tenant } from "./places.js";

/** Options of a manager. Those of a provisioner apply to each of its kernels. */
export interface PythonKernelManagerOptions extends IpythonKernelProvisionerOptions {
  /** Where kernels run unless `get` says otherwise: the host's working directory by default. */
  cwd?: string | undefined;
  /** A kernel that is idle for this long is shut down: 30 minutes by default. */
  idleMs?: number | undefined;
  /** How many kernels there may be, spares included. No limit by default. */
  maxKernels?: number | undefined;
  /** How many kernels to start ahead of need. None by default. */
  spares?: number | undefined;
  /** Keep each conversation's state under this folder, so that it comes back after an eviction or a restart. */
  snapshotRoot?: string | undefined;
}

/** How a conversation's kernel is started. It has no effect on one that is running. */
export interface ManagedKernelOptions {
  cwd?: string | undefined;
  /** Added to the manager's `env`. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** The interpreter. */
  binary?: string | undefined;
}

interface Spare extends Tenant {
  provisioner: IpythonKernelProvisioner;
  /** The options that it was started with, as JSON. */
  key: string;
  folder: string | undefined;
}

const checkOwnOptions = check.optionsOf<Omit<PythonKernelManagerOptions, keyof IpythonKernelProvisionerOptions>>({
  cwd: check.path,
  idleMs: check.numberFrom(0, "milliseconds"),
  maxKernels: check.numberFrom(1, "kernels"),
  spares: check.wholeFrom(0),
  snapshotRoot: check.path,
});
const checkKernelOptions = check.optionsOf<ManagedKernelOptions>({
  cwd: check.path,
  env: (env) => checkProvisionerOptions({ env }, "options"),
  binary: check.path,
});

const usualImports = {
  np: "numpy",
  numpy: "numpy",
  pd: "pandas",
  pandas: "pandas",
  scipy: "scipy",
  plt: "matplotlib.pyplot",
  matplotlib: "matplotlib",
};

/** A spare starts a moment after the last one was taken, so as not to compete with that one's first cell. */
const refillDelayMs = 20;

/** One kernel for each conversation, for servers: capped, evicted when idle, and started ahead of need. */
export class PythonKernelManager {
  readonly language = "python";
  readonly #options: PythonKernelManagerOptions;
  readonly #landlord: Landlord;
  readonly #conversations = new Map<string, Conversation>();
  readonly #startOptions = new WeakMap<Conversation, ManagedKernelOptions>();
  readonly #spares = new Set<Spare>();
  readonly #discards = new Set<Promise<void>>();
  /** Spares are started as the latest new conversation was, and not at all after `shutdownAll`. */
  #spareOptions: ManagedKernelOptions | undefined = {};

  /** Starts nothing but spares. */
  constructor(options: PythonKernelManagerOptions = {}) {
    checkProvisionerOptions(options, "options");
    checkOwnOptions(options, "options");
    check.optional(check.expecting("left out: use `snapshotRoot`", () => false))(options.snapshotDir, "snapshotDir");
    this.#options = { ...options, snapshotRoot: options.snapshotRoot && resolve(options.snapshotRoot) };
    this.#landlord = {
      places: new Places(Math.floor(options.maxKernels ?? Number.POSITIVE_INFINITY), () => this.#refillSoon()),
      idleMs: options.idleMs ?? 30 * 60_000,
      provide: (conversation, signal) => this.#provide(conversation, signal),
      forget: ({ id }) => this.#conversations.delete(id),
      successorOf: (conversation) => {
        if (!this.#conversations.has(conversation.id)) this.#conversations.set(conversation.id, conversation);
        return this.#conversations.get(conversation.id) ?? conversation;
      },
    };
    this.#refill();
  }

  /** The conversation's kernel, started. Concurrent calls for one id share it. At the cap it waits for a place. */
  async get(sessionId: string, options: ManagedKernelOptions = {}): Promise<ManagedKernel> {
    check.string(sessionId, "sessionId");
    checkKernelOptions(options, "options");
    const conversation = this.#conversations.get(sessionId) ?? new Conversation(sessionId, this.#landlord);
    if (!this.#startOptions.has(conversation)) this.#startOptions.set(conversation, { ...options });
    await conversation.start();
    return conversation;
  }

  /** Shuts the conversation's kernel down, if it has one. With `snapshotRoot`, its variables stay saved. */
  async release(sessionId: string): Promise<void> {
    await this.#conversations.get(sessionId)?.shutdown();
  }

  /** Shuts every kernel down, spares included. The manager can be used again afterwards. */
  async shutdownAll(): Promise<void> {
    this.#spareOptions = undefined;
    const evictions = [...this.#conversations.values(), ...this.#spares].map((tenant) => tenant.evict());
    await Promise.all([...evictions, ...this.#discards]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.shutdownAll();
  }

  async #provide(conversation: Conversation, signal: AbortSignal): Promise<IpythonKernelProvisioner> {
    signal.throwIfAborted();
    const options = this.#startOptions.get(conversation) ?? {};
    const { snapshotRoot } = this.#options;
    // As UTF-16, so that ids which differ only in a broken character get different folders too.
    const folder =
      snapshotRoot && join(snapshotRoot, createHash("sha256").update(conversation.id, "utf16le").digest("hex"));
    const isNew = !folder || !existsSync(folder);
    if (isNew) {
      this.#spareOptions = options;
      this.#refillSoon();
    }
    const spare = isNew && [...this.#spares].find(({ key }) => key === this.#keyOf(options));
    if (!spare) {
      await this.#landlord.places.take(signal);
      return this.#create(options, folder);
    }
    if (snapshotRoot && folder && spare.folder) {
      mkdirSync(spare.folder, { recursive: true, mode: 0o700 });
      symlinkSync(basename(spare.folder), folder);
    }
    this.#spares.delete(spare);
    this.#landlord.places.setIdle(spare, false);
    return spare.provisioner;
  }

  #cwdOf({ cwd }: ManagedKernelOptions): string {
    return resolve(cwd ?? this.#options.cwd ?? ".");
  }

  #keyOf(options: ManagedKernelOptions): string {
    return JSON.stringify([this.#cwdOf(options), options.env ?? {}, options.binary]);
  }

  #create(options: ManagedKernelOptions, snapshotDir: string | undefined): IpythonKernelProvisioner {
    const shared = this.#options;
    const all = {
      ...shared,
      ...(options.binary && { python: options.binary, pythonVersion: undefined }),
      env: { ...shared.env, ...options.env },
      killAfterMs: shared.killAfterMs ?? 5000,
      snapshotDir,
      [lazyImports]: usualImports,
    };
    return new IpythonKernelProvisioner(this.#cwdOf(options), all);
  }

  #refillSoon(): void {
    if (this.#options.spares) setTimeout(() => this.#refill(), refillDelayMs).unref();
  }

  #refill(): void {
    const options = this.#spareOptions;
    const { spares = 0, snapshotRoot } = this.#options;
    if (!options || spares === 0) return;
    const key = this.#keyOf(options);
    for (const spare of this.#spares) if (spare.key !== key) void spare.evict();
    while (this.#spares.size < spares && this.#landlord.places.tryTake()) {
      // Its folder gets a link under the conversation's name once it is taken.
      const folder = snapshotRoot && join(snapshotRoot, randomUUID());
      const spare: Spare = {
        provisioner: this.#create(options, folder),
        key,
        folder,
        isSpare: true,
        evict: () => this.#discard(spare),
      };
      this.#spares.add(spare);
      this.#landlord.places.setIdle(spare, true);
      spare.provisioner.prewarm();
    }
  }

  #discard(spare: Spare): Promise<void> {
    this.#spares.delete(spare);
    this.#landlord.places.setIdle(spare, false);
    const discard = async () => {
      await spare.provisioner.dispose({ snapshot: false });
      if (spare.folder) await rm(spare.folder, { recursive: true, force: true }).catch(() => {});
      this.#discards.delete(done);
      this.#landlord.places.giveBack();
    };
    const done = discard();
    this.#discards.add(done);
    return done;
  }
}

/** A shared manager with the default options. */
export const pythonKernels = new PythonKernelManager();
