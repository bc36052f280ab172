import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import * as check from "../common/checks.js";
import { KILL_AFTER_MS } from "../common/defaults.js";
import { hidingStores } from "../kernel/confinement.js";
import {
  anchoredAt,
  type IpythonKernelProvisionerOptions,
  kernelOptionsOf,
  lazyImports,
  outputFolder,
  provisionerChecks,
  provisionerOptionsIn,
} from "../kernel/options.js";
import { IpythonKernelProvisioner } from "../kernel/provisioner.js";
import { temporaryStore } from "../kernel/state-options.js";
import { Conversation, type ConversationState, type ManagedKernel, type ManagerContext } from "./conversation.js";
import { checkAgreement, checkManagedOptions, type ManagedKernelOptions, type Setup, toSetup } from "./setup.js";
import { KernelSlots } from "./slots.js";
import { Spares } from "./spares.js";
import { outputFolderIn, privateFolderIn, Stores } from "./stores.js";

/** Options of a manager. Those of a provisioner apply to each of its kernels. */
export interface PythonKernelManagerOptions extends IpythonKernelProvisionerOptions {
  /**
   * Where kernels run unless `get` says otherwise: the host's by default, or with `sandbox` a private folder for each.
   */
  cwd?: string | undefined;
  /** A kernel that is idle for this long is saved and shut down: 30 minutes by default. */
  idleMs?: number | undefined;
  /** How many kernels there may be, spares included. No limit by default. */
  maxKernels?: number | undefined;
  /** How many kernels to start ahead of need. None by default. */
  spares?: number | undefined;
  /** Keep each conversation's state under this folder, so that it outlasts a crash, a release and the host. */
  snapshotRoot?: string | undefined;
}

const checks: check.Checks<PythonKernelManagerOptions> = {
  ...provisionerChecks,
  snapshotDir: check.absent("left out: use `snapshotRoot`"),
  cwd: check.path,
  idleMs: check.numberFrom(0, "milliseconds"),
  maxKernels: check.numberFrom(1, "kernels"),
  spares: check.wholeFrom(0),
  snapshotRoot: check.path,
};

const checkOptions = kernelOptionsOf<PythonKernelManagerOptions>(checks);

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
  readonly #context: ManagerContext;
  readonly #conversations = new Map<string, Conversation>();
  readonly #stores: Stores;
  readonly #spares: Spares;

  /** Starts nothing but spares. */
  constructor(options: PythonKernelManagerOptions = {}) {
    checkOptions(options, "options");
    this.#options = check.pick(options, checks);
    const stores = new Stores(options.snapshotRoot && resolve(options.snapshotRoot));
    this.#stores = stores;
    const slots = new KernelSlots(Math.floor(options.maxKernels ?? Number.POSITIVE_INFINITY), () =>
      this.#spares.refillSoon(),
    );
    this.#spares = new Spares({
      slots,
      count: options.spares ?? 0,
      stores,
      create: (setup, folder) => this.#create(setup, folder, true),
    });
    this.#context = {
      slots,
      stores,
      idleMs: options.idleMs ?? 30 * 60_000,
      timeoutMs: options.timeoutMs || undefined,
      conversations: this.#conversations,
      provide: (state, signal) => this.#provide(state, signal),
      onEstablished: (id, { cwd, binary }) =>
        stores.writeSetup(id, { cwd: cwd === this.#usualCwd ? undefined : cwd, binary }),
    };
    if (options.spares) this.#spares.setup = toSetup({}, { cwd: this.#usualCwd });
    this.#spares.refill();
  }

  /** The conversation's kernel, started. Concurrent calls for one id share it. At the cap it waits for a slot. */
  async get(sessionId: string, options: ManagedKernelOptions = {}): Promise<ManagedKernel> {
    const conversation = this.conversation(sessionId, options);
    const kept = conversation.keptSetup;
    if (kept) {
      const { env, python } = this.#options;
      checkAgreement(options, { ...kept, env: { ...env, ...kept.env }, binary: kept.binary ?? python });
    }
    await conversation.start();
    return conversation;
  }

  /**
   * @internal As `get`, but the first cell starts it, so that the cell's signal can end the wait. `options` are
   * for a conversation that is new, and any other goes on as it is.
   */
  conversation(sessionId: string, options: ManagedKernelOptions): Conversation {
    check.string(sessionId, "sessionId");
    checkManagedOptions(options, "options");
    const known = this.#conversations.get(sessionId);
    if (known?.keptSetup) return known;
    const setup = toSetup(options, { cwd: this.#usualCwd, ...this.#stores.readSetup(sessionId) });
    const conversation = known ?? new Conversation(sessionId, setup, this.#context);
    conversation.prefer(setup);
    return conversation;
  }

  /** @internal What each of its kernels is given. */
  get options(): Readonly<PythonKernelManagerOptions> {
    return this.#options;
  }

  /**
   * Shuts the conversation's kernel down, and forgets how it was set up. With `snapshotRoot`, its variables stay saved.
   */
  async release(sessionId: string): Promise<void> {
    check.string(sessionId, "sessionId");
    this.#stores.forgetSetup(sessionId);
    await this.#conversations.get(sessionId)?.close();
  }

  /**
   * Shuts every kernel down, spares included. Only what is under `snapshotRoot` stays. The manager can be used again
   * afterwards.
   */
  async shutdownAll(): Promise<void> {
    const closings = [...this.#conversations.values()].map((conversation) => conversation.close());
    await this.#stores.closeAfter(Promise.all([...closings, this.#spares.clear()]));
  }

  /** `shutdownAll()`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.shutdownAll();
  }

  /**
   * The default working directory. A sandbox has none, since its cells could otherwise read and change the host's own
   * files.
   */
  get #usualCwd(): string | undefined {
    const { cwd, sandbox } = this.#options;
    return sandbox && !cwd ? undefined : resolve(cwd ?? ".");
  }

  async #provide(
    { setup, folder, isEstablished }: ConversationState,
    signal: AbortSignal,
  ): Promise<IpythonKernelProvisioner> {
    signal.throwIfAborted();
    const isNew = !isEstablished && !existsSync(folder);
    // Spares are started as the latest new conversation was.
    if (isNew || !this.#spares.setup) {
      this.#spares.setup = setup;
      this.#spares.refillSoon();
    }
    const spare = isNew && this.#spares.take(setup, folder);
    if (spare) return spare;
    await this.#context.slots.take(signal);
    return this.#create(setup, folder, isNew);
  }

  #create(setup: Setup, folder: string, isNew: boolean): IpythonKernelProvisioner {
    const given = {
      ...provisionerOptionsIn(this.#options),
      ...(setup.binary && { python: setup.binary, pythonVersion: undefined }),
    };
    // A private folder is new and empty, so relative paths start at the host's working directory instead.
    const shared = setup.cwd ? given : anchoredAt(process.cwd(), given);
    const all = {
      ...hidingStores(shared, dirname(folder)),
      env: { ...shared.env, ...setup.env },
      killAfterMs: shared.killAfterMs ?? KILL_AFTER_MS,
      // Once there is a snapshot it has to be kept up to date, or a crash would bring old values back.
      ...(this.#stores.areTemporary
        ? { [temporaryStore]: { folder, savesOnlyAtShutdown: isNew } }
        : { snapshotDir: folder }),
      [lazyImports]: USUAL_IMPORTS,
      [outputFolder]: outputFolderIn(folder),
    };
    return new IpythonKernelProvisioner(setup.cwd ?? privateFolderIn(folder), all);
  }
}

/** A shared manager with the default options. */
export const pythonKernels = new PythonKernelManager();
