import { existsSync } from "node:fs";
import { resolve } from "node:path";
import * as check from "../common/checks.js";
import { KILL_AFTER_MS } from "../common/defaults.js";
import { unlessAborted } from "../common/waiting.js";
import { hidingStores, resourceChecks } from "../kernel/confinement.js";
import { anchoredAt, lazyImports, outputFolder, provisionerOptionsIn } from "../kernel/options.js";
import { IpythonKernelProvisioner, optionsOf } from "../kernel/provisioner.js";
import { type StateOptions, temporaryStore } from "../kernel/state-options.js";
import type { ConversationState } from "./conversation.js";
import type { PythonKernelManagerOptions } from "./options.js";
import { type ConversationOptions, type KeptSetup, type Launch, readConfigured } from "./setup.js";
import { KernelSlots } from "./slots.js";
import { Spares } from "./spares.js";
import { outputFolderIn, type Stores } from "./stores.js";

const USUAL_IMPORTS = {
  np: "numpy",
  numpy: "numpy",
  pd: "pandas",
  pandas: "pandas",
  scipy: "scipy",
  plt: "matplotlib.pyplot",
  matplotlib: "matplotlib",
};

/** Makes the provisioners of a manager's conversations, each in a slot, or hands over a spare. */
export class Kernels {
  readonly slots: KernelSlots;
  readonly spares: Spares;
  readonly #options: PythonKernelManagerOptions;
  readonly #stores: Stores;

  constructor(options: PythonKernelManagerOptions, stores: Stores) {
    const { maxKernels = Number.POSITIVE_INFINITY, maxWaiting = Number.POSITIVE_INFINITY, spares = 0 } = options;
    this.#options = options;
    this.#stores = stores;
    this.slots = new KernelSlots(Math.floor(maxKernels), maxWaiting, () => this.spares.refillSoon());
    const create = (launch: Launch, folder: string) => this.#create(launch, folder, true);
    this.spares = new Spares({ slots: this.slots, count: spares, stores, create });
    // What `configure` gives is not known before the first conversation.
    if (spares && !options.configure)
      this.spares.launch = { cwd: this.usualCwd, env: {}, binary: undefined, configured: {} };
    this.spares.refill();
  }

  /** The default working directory, unless each conversation has its own. */
  get usualCwd(): string | undefined {
    return this.#hasOwnFolder({}) ? undefined : resolve(this.#options.cwd ?? ".");
  }

  async provide(id: string, state: ConversationState, signal: AbortSignal): Promise<IpythonKernelProvisioner> {
    const { configure } = this.#options;
    const configured = configure && (await unlessAborted(Promise.resolve(configure(id)), signal));
    signal.throwIfAborted();
    const launch = this.#launchOf(state.setup, readConfigured(configured));
    const isNew = !state.isEstablished && !existsSync(state.folder);
    const spare = isNew && this.spares.take(launch, state.folder);
    if (spare) optionsOf(spare).sessionId = id;
    else await this.slots.take(signal);
    let provisioner: IpythonKernelProvisioner;
    try {
      provisioner = spare || this.#create(launch, state.folder, isNew, id);
    } catch (error) {
      // The options of the manager and of `configure` do not go together.
      await this.slots.freeAfter(Promise.resolve());
      throw error;
    }
    // Spares are started as the latest new conversation was.
    if (!signal.aborted && (isNew || !this.spares.launch)) {
      this.spares.launch = launch;
      this.spares.refillSoon();
    }
    return provisioner;
  }

  /** A sandbox is never given the host's working directory, where its cells could read and change the host's files. */
  #hasOwnFolder({ sandbox = this.#options.sandbox }: ConversationOptions): boolean {
    return Boolean(this.#options.workspaceRoot ?? (sandbox && !this.#options.cwd));
  }

  #launchOf({ isCwdGiven, ...setup }: KeptSetup, { cwd, ...configured }: ConversationOptions): Launch {
    if (isCwdGiven) return { ...setup, configured };
    const usual = this.#hasOwnFolder(configured) ? undefined : setup.cwd;
    return { ...setup, cwd: cwd ? resolve(cwd) : usual, configured };
  }

  #create({ cwd, env, binary, configured }: Launch, folder: string, isNew: boolean, sessionId?: string) {
    const given = {
      ...provisionerOptionsIn(this.#options),
      // The manager's `pythonVersion` would take precedence over a conversation's own `python`.
      ...((binary ?? configured.python) && { pythonVersion: undefined }),
      ...configured,
      ...(binary && { python: binary, pythonVersion: undefined }),
    };
    // A folder of its own is new and empty, so relative paths start at the host's working directory instead.
    const shared = cwd ? given : anchoredAt(process.cwd(), given);
    const all = {
      ...this.#stores.rootsOf(folder).reduce(hidingStores, shared),
      sessionId,
      // A conversation that is given one bound must not lose the others.
      limits: { ...this.#options.limits, ...check.pick(configured.limits ?? {}, resourceChecks) },
      env: { ...this.#options.env, ...configured.env, ...env },
      killAfterMs: shared.killAfterMs ?? KILL_AFTER_MS,
      ...(this.#options.workspaceRoot && !cwd && { history: followingFiles(shared.history) }),
      // Once there is a snapshot it has to be kept up to date, or a crash would bring old values back.
      ...(this.#stores.areTemporary
        ? { [temporaryStore]: { folder, savesOnlyAtShutdown: isNew } }
        : { snapshotDir: folder }),
      [lazyImports]: USUAL_IMPORTS,
      [outputFolder]: outputFolderIn(folder),
    };
    return new IpythonKernelProvisioner(cwd ?? this.#stores.ownFolderOf(folder), all);
  }
}

function followingFiles(history: StateOptions["history"] = true): StateOptions["history"] {
  return typeof history === "object" ? { ...history, files: history.files ?? true } : history && { files: true };
}
