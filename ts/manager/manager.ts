import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import * as check from "../checks.js";
import { hidingStores } from "../confinement/options.js";
import { KILL_AFTER_MS } from "../defaults.js";
import { checkProvisionerOptions, type IpythonKernelProvisionerOptions, lazyImports } from "../kernel/options.js";
import { IpythonKernelProvisioner } from "../kernel/provisioner.js";
import { Conversation, type Landlord, type ManagedKernel } from "./conversation.js";
import { Places } from "./places.js";
import { type ManagedKernelOptions, type Setup, toSetup } from "./setup.js";
import { Spares } from "./spares.js";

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

/** One kernel for each conversation, for servers: capped, evicted when idle, and started ahead of need. */
export class PythonKernelManager {
  /** For a harness that holds managers of several languages. */
  readonly language = "python";
  readonly #options: PythonKernelManagerOptions;
  readonly #landlord: Landlord;
  readonly #conversations = new Map<string, Conversation>();
  readonly #spares: Spares;

  /** Starts nothing but spares. */
  constructor(options: PythonKernelManagerOptions = {}) {
    checkProvisionerOptions(options, "options");
    checkOwnOptions(options, "options");
    check.absent("left out: use `snapshotRoot`")(options.snapshotDir, "snapshotDir");
    this.#options = { ...options, snapshotRoot: options.snapshotRoot && resolve(options.snapshotRoot) };
    const places = new Places(Math.floor(options.maxKernels ?? Number.POSITIVE_INFINITY), () =>
      this.#spares.refillSoon(),
    );
    this.#spares = new Spares({
      places,
      count: options.spares ?? 0,
      snapshotRoot: this.#options.snapshotRoot,
      create: (setup, folder) => this.#create(setup, folder),
    });
    this.#landlord = {
      places,
      idleMs: options.idleMs ?? 30 * 60_000,
      timeoutMs: options.timeoutMs || undefined,
      conversations: this.#conversations,
      provide: (id, setup, signal) => this.#provide(id, setup, signal),
    };
    if (options.spares) this.#spares.setup = toSetup({}, options.cwd);
    this.#spares.refill();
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
    const evictions = [...this.#conversations.values()].map((conversation) => conversation.evict());
    await Promise.all([...evictions, this.#spares.clear()]);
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
    // Spares are started as the latest new conversation was.
    if (isNew || !this.#spares.setup) {
      this.#spares.setup = setup;
      this.#spares.refillSoon();
    }
    const spare = isNew && this.#spares.take(setup, folder);
    if (spare) return spare;
    await this.#landlord.places.take(signal);
    return this.#create(setup, folder);
  }

  #create(setup: Setup, snapshotDir: string | undefined): IpythonKernelProvisioner {
    const shared = this.#options;
    const all = {
      ...hidingStores(shared, shared.snapshotRoot),
      ...(setup.binary && { python: setup.binary, pythonVersion: undefined }),
      env: { ...shared.env, ...setup.env },
      killAfterMs: shared.killAfterMs ?? KILL_AFTER_MS,
      snapshotDir,
      [lazyImports]: USUAL_IMPORTS,
    };
    return new IpythonKernelProvisioner(setup.cwd, all);
  }
}

/** A shared manager with the default options. */
export const pythonKernels = new PythonKernelManager();
