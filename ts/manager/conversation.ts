import { clearTimeout, setTimeout } from "node:timers";
import * as check from "../checks.js";
import { shutDownError } from "../errors.js";
import type { ExecuteOptions } from "../kernel/options.js";
import type { IpythonKernelProvisioner } from "../kernel/provisioner.js";
import { type ExecuteResult, neverRan } from "../kernel/result.js";
import { LONGEST_TIMER_MS, unlessAborted } from "../waiting.js";
import type { Places, Tenant } from "./places.js";
import { finished, type ManagedResult } from "./results.js";
import type { Setup } from "./setup.js";
import type { Stores } from "./stores.js";

/** Options of a managed kernel's cell. */
export interface ManagedExecuteOptions {
  /** In milliseconds: the manager's `timeoutMs` or else 120,000 by default, and held between 5,000 and 600,000. */
  timeout?: number | undefined;
  /** Interrupts the cell, or ends its wait for a place. The call then rejects with a `CellStoppedError`. */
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
  /** Resolves once it has a running process. At the manager's cap it waits for a place. */
  start(): Promise<void>;
  /** Releases the conversation, and ends its process. With `snapshotRoot`, its variables are saved first. */
  shutdown(): Promise<void>;
  /** A Python exception resolves with `ok: false`. A timeout, an abort or a death rejects with a `CellStoppedError`. */
  execute(code: string, options?: ManagedExecuteOptions): Promise<ManagedResult>;
}

/** What a conversation needs of its manager. */
export interface Landlord {
  places: Places;
  stores: Stores;
  idleMs: number;
  /** For cells that give no `timeout`. */
  timeoutMs: number | undefined;
  /** The conversations that have not been released, or are still ending their process, by id. */
  conversations: Map<string, Conversation>;
  /** Gives a provisioner that holds a place. */
  provide(home: Home, signal: AbortSignal): Promise<IpythonKernelProvisioner>;
  /** Hears that a conversation's first kernel has started. */
  onEstablished(id: string, setup: Setup): void;
}

/** What a conversation keeps through evictions, until it is released. */
export interface Home {
  setup: Setup;
  /** Where its state is saved. */
  folder: string;
  /** Whether a kernel has started with it. Until then there is nothing to keep. */
  isEstablished: boolean;
}

/** One stay in a place: from asking for it until the eviction. */
interface Tenancy {
  home: Home;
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

export const heldTimeout = (timeout = 120_000): number => Math.min(Math.max(timeout, 5000), 600_000);

export class Conversation implements ManagedKernel, Tenant {
  readonly id: string;
  readonly language = "python";
  readonly #landlord: Landlord;
  #setup: Setup;
  #home: Home | undefined;
  #tenancy: Tenancy | undefined;
  #leaving: Promise<void> | undefined;
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(id: string, setup: Setup, landlord: Landlord) {
    this.id = id;
    this.#setup = setup;
    this.#landlord = landlord;
  }

  /** The manager forgets a released conversation, so a later `get` may have made another object for this id. */
  get #present(): Conversation {
    return this.#landlord.conversations.get(this.id) ?? this;
  }

  get ready(): boolean {
    return this.provisioner?.hasRunningKernel ?? false;
  }

  /** Another one after each eviction, and none in between. */
  get provisioner(): IpythonKernelProvisioner | undefined {
    return this.#present.#tenancy?.provisioner;
  }

  /** Its setup, from its first use until its release. */
  get keptSetup(): Setup | undefined {
    return this.#home?.setup;
  }

  /** Gives a released conversation the setup with which it will begin again. */
  prefer(setup: Setup): void {
    this.#setup = setup;
  }

  async start(): Promise<void> {
    await this.#present.#use((provisioner) => provisioner.ensure());
  }

  async execute(code: string, options: ManagedExecuteOptions = {}): Promise<ManagedResult> {
    checkOptions(options, "options");
    const timeoutMs = heldTimeout(options.timeout ?? this.#landlord.timeoutMs);
    return finished(await this.run(code, { signal: options.signal, timeoutMs }), timeoutMs);
  }

  /** Runs a cell with all of the provisioner's options. */
  async run(code: string, options: ExecuteOptions): Promise<ExecuteResult> {
    check.string(code, "code");
    const { signal } = options;
    try {
      return await this.#present.#use((provisioner) => provisioner.execute(code, options), signal);
    } catch (error) {
      if (signal?.aborted && error === signal.reason) return neverRan();
      throw error;
    }
  }

  shutdown(): Promise<void> {
    this.#landlord.stores.writeRecord(this.id, {});
    return this.#present.close();
  }

  /** Ends its process, and has the manager forget it. What is under `snapshotRoot` stays. */
  close(): Promise<void> {
    const home = this.#home;
    this.#home = undefined;
    return this.#leave(home);
  }

  evict(): Promise<void> {
    return this.#leave(undefined);
  }

  #leave(abandoned: Home | undefined): Promise<void> {
    const { stores, conversations } = this.#landlord;
    const tenancy = this.#tenancy;
    this.#tenancy = undefined;
    this.#setIdle(false);
    tenancy?.cancel.abort(shutDownError());
    const snapshot = !(abandoned && stores.areTemporary);
    const leaving = Promise.all([this.#leaving, tenancy && this.#vacate(tenancy, snapshot)]).then(async () => {
      if (abandoned) await stores.discard(abandoned.folder);
      if (this.#leaving !== leaving) return;
      this.#leaving = undefined;
      if (!this.#home && this.#present === this) conversations.delete(this.id);
    });
    this.#leaving = leaving;
    return leaving;
  }

  async #vacate(tenancy: Tenancy, snapshot: boolean): Promise<void> {
    const provisioner = tenancy.provisioner ?? (await tenancy.provided.catch(() => undefined));
    if (provisioner) await this.#landlord.places.giveBackAfter(provisioner.dispose({ snapshot }));
  }

  async #use<Value>(
    work: (provisioner: IpythonKernelProvisioner) => Promise<Value>,
    signal?: AbortSignal,
  ): Promise<Value> {
    signal?.throwIfAborted();
    this.#tenancy ??= this.#moveIn();
    const tenancy = this.#tenancy;
    tenancy.uses += 1;
    this.#setIdle(false);
    try {
      return await work(await unlessAborted(tenancy.provided, signal));
    } finally {
      tenancy.uses -= 1;
      if (this.#tenancy === tenancy) this.#settle(tenancy);
    }
  }

  #settle(tenancy: Tenancy): void {
    tenancy.hasStarted ||= Boolean(tenancy.provisioner?.captureKernelState().snapshot.generation);
    const { home } = tenancy;
    if (tenancy.hasStarted && !home.isEstablished) {
      home.isEstablished = true;
      this.#landlord.onEstablished(this.id, home.setup);
    }
    if (tenancy.uses > 0) return;
    // A start that failed, or that nobody waits for any more, must not hold a place.
    if (tenancy.hasStarted) this.#setIdle(true);
    else void (home.isEstablished ? this.evict() : this.close());
  }

  #moveIn(): Tenancy {
    this.#home ??= { setup: this.#setup, folder: this.#landlord.stores.folderFor(this.id), isEstablished: false };
    const home = this.#home;
    this.#landlord.conversations.set(this.id, this);
    const cancel = new AbortController();
    const provide = async () => {
      // Its last process must have saved, and let go of the folder.
      if (this.#leaving) await this.#leaving;
      const provisioner = await this.#landlord.provide(home, cancel.signal);
      tenancy.provisioner = provisioner;
      return provisioner;
    };
    const tenancy: Tenancy = { home, cancel, provided: provide(), uses: 0, hasStarted: false };
    return tenancy;
  }

  #setIdle(isIdle: boolean): void {
    const { places, idleMs } = this.#landlord;
    places.setIdle(this, isIdle);
    clearTimeout(this.#idleTimer);
    if (isIdle && idleMs <= LONGEST_TIMER_MS) this.#idleTimer = setTimeout(() => void this.evict(), idleMs).unref();
  }
}
