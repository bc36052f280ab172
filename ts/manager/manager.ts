import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { setTimeout } from "node:timers";
import * as check from "../checks.js";
import { hidingStores } from "../confinement/options.js";
import { checkProvisionerOptions, type IpythonKernelProvisionerOptions, lazyImports } from "../kernel/options.js";
import { IpythonKernelProvisioner } from "../kernel/provisioner.js";
import { Conversation, type Landlord, type ManagedKernel } from "./conversation.js";
import { Places, type Tenant } from "./places.js";
import { isSameSetup, type ManagedKernelOptions, type Setup, toSetup } from "./setup.js";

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

interface Spare extends Tenant {
  provisioner: IpythonKernelProvisioner;
  setup: Setup;
  folder: string | undefined;
}

const checkOwnOptions = check.optionsOf<Omit<PythonKernelManagerOptions, keyof IpythonKernelProvisionerOptions>>({
  cwd: check.path,
  idleMs: check.numberFrom(0, "milliseconds"),
  maxKernels: check.numberFrom(1, "kernels"),
  spares: check.wholeFrom(0),
  snapshotRoot: check.path,
});

const USUAL_IMPORTS = {
  np: "numpy",
  numpy: "numpy",
  pd: "pandas",
  pandas: "pandas",
  scipy: "scipy",
  plt: "matplotlib.pyplot",
  matplotlib: "matplotlib",
};

/** A spare starts a moment after the last one was taken, so as not to compete with that one's first cell. */
const REFILL_DELAY_MS = 20;

/** One kernel for each conversation, for servers: capped, evicted when idle, and started ahead of need. */
export class PythonKernelManager {
  /** For a harness that holds managers of several languages. */
  readonly language = "python";
  readonly #options: PythonKernelManagerOptions;
  readonly #landlord: Landlord;
  readonly #conversations = new Map<string, Conversation>();
  readonly #spares = new Set<Spare>();
  readonly #discards = new Set<Promise<void>>();
  /** Spares are started as the latest new conversation was, and not at all after `shutdownAll`. */
  #spareSetup: Setup | undefined;

  /** Starts nothing but spares. */
  constructor(options: PythonKernelManagerOptions = {}) {
    checkProvisionerOptions(options, "options");
    checkOwnOptions(options, "options");
    check.absent("left out: use `snapshotRoot`")(options.snapshotDir, "snapshotDir");
    this.#options = { ...options, snapshotRoot: options.snapshotRoot && resolve(options.snapshotRoot) };
    this.#landlord = {
      places: new Places(Math.floor(options.maxKernels ?? Number.POSITIVE_INFINITY), () => this.#refillSoon()),
      idleMs: options.idleMs ?? 30 * 60_000,
      timeoutMs: options.timeoutMs || undefined,
      conversations: this.#conversations,
      provide: (id, setup, signal) => this.#provide(id, setup, signal),
    };
    if (options.spares) this.#spareSetup = toSetup({}, options.cwd);
    this.#refill();
  }

  /** The conversation's kernel, started. Concurrent calls for one id share it. At the cap it waits for a place. */
  async get(sessionId: string, options: ManagedKernelOptions = {}): Promise<ManagedKernel> {
    const conversation = this.conversation(sessionId, options);
    await conversation.start();
    return conversation;
  }

  /** @internal As `get`, but the first cell starts it, so that the cell's signal can end the wait. */
  conversation(sessionId: string, options: ManagedKernelOptions): Conversation {
    check.string(sessionId, "sessionId");
    const setup = toSetup(options, this.#options.cwd);
    const conversation = this.#conversations.get(sessionId) ?? new Conversation(sessionId, setup, this.#landlord);
    conversation.prefer(setup);
    return conversation;
  }

  /** @internal What each of its kernels is given. */
  get options(): Readonly<PythonKernelManagerOptions> {
    return this.#options;
  }

  /** Shuts the conversation's kernel down, if it has one. With `snapshotRoot`, its variables stay saved. */
  async release(sessionId: string): Promise<void> {
    check.string(sessionId, "sessionId");
    await this.#conversations.get(sessionId)?.shutdown();
  }

  /** Shuts every kernel down, spares included. The manager can be used again afterwards. */
  async shutdownAll(): Promise<void> {
    this.#spareSetup = undefined;
    const evictions = [...this.#conversations.values(), ...this.#spares].map((tenant) => tenant.evict());
    await Promise.all([...evictions, ...this.#discards]);
  }

  /** `shutdownAll()`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.shutdownAll();
  }

  async #provide(id: string, setup: Setup, signal: AbortSignal): Promise<IpythonKernelProvisioner> {
    signal.throwIfAborted();
    const { snapshotRoot } = this.#options;
    // As UTF-16, so that ids which differ only in a broken character get different folders too.
    const folder = snapshotRoot && join(snapshotRoot, createHash("sha256").update(id, "utf16le").digest("hex"));
    const isNew = !folder || !existsSync(folder);
    if (isNew || !this.#spareSetup) {
      this.#spareSetup = setup;
      this.#refillSoon();
    }
    const spare = isNew && [...this.#spares].find((each) => isSameSetup(each.setup, setup));
    if (!spare || !linkFolder(spare, folder)) {
      await this.#landlord.places.take(signal);
      return this.#create(setup, folder);
    }
    this.#spares.delete(spare);
    this.#landlord.places.setIdle(spare, false);
    return spare.provisioner;
  }

  #create(setup: Setup, snapshotDir: string | undefined): IpythonKernelProvisioner {
    const shared = this.#options;
    const all = {
      ...hidingStores(shared, shared.snapshotRoot),
      ...(setup.binary && { python: setup.binary, pythonVersion: undefined }),
      env: { ...shared.env, ...setup.env },
      killAfterMs: shared.killAfterMs ?? 5000,
      snapshotDir,
      [lazyImports]: USUAL_IMPORTS,
    };
    return new IpythonKernelProvisioner(setup.cwd, all);
  }

  #refillSoon(): void {
    if (this.#options.spares) setTimeout(() => this.#refill(), REFILL_DELAY_MS).unref();
  }

  #refill(): void {
    const setup = this.#spareSetup;
    const { spares = 0, snapshotRoot } = this.#options;
    if (!setup) return;
    for (const spare of this.#spares) if (!isSameSetup(spare.setup, setup)) void spare.evict();
    while (this.#spares.size < spares && this.#landlord.places.tryTake()) {
      // Its folder gets a link under the conversation's name once it is taken.
      const folder = snapshotRoot && join(snapshotRoot, randomUUID());
      const spare: Spare = {
        provisioner: this.#create(setup, folder),
        setup,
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
    };
    const done = this.#landlord.places.giveBackAfter(discard());
    this.#discards.add(done);
    return done;
  }
}

/** Gives a spare's folder the conversation's name. If it cannot, a start of its own will say what is wrong. */
function linkFolder(spare: Spare, name: string | undefined): boolean {
  if (!spare.folder || !name) return true;
  try {
    mkdirSync(spare.folder, { recursive: true, mode: 0o700 });
    symlinkSync(basename(spare.folder), name);
    return true;
  } catch {
    return false;
  }
}

/** A shared manager with the default options. */
export const pythonKernels = new PythonKernelManager();
