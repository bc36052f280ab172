import { clearTimeout, setTimeout } from "node:timers";
import * as check from "../checks.js";
import type { ExecuteOptions } from "../kernel/options.js";
import type { IpythonKernelProvisioner } from "../kernel/provisioner.js";
import type { ExecuteResult } from "../kernel/result.js";
import type { Places, Tenant } from "./places.js";
import { finished, type ManagedResult } from "./results.js";

/** Options of a managed kernel's cell. */
export interface ManagedExecuteOptions {
  /** In milliseconds: 120,000 by default, and held between 5,000 and 600,000. */
  timeout?: number | undefined;
  signal?: AbortSignal | undefined;
}

/** One conversation's kernel. It stays valid when it is evicted: its next cell brings it back. */
export interface ManagedKernel {
  /** The session's id. */
  readonly id: string;
  readonly language: "python";
  /** Whether it has a running process. */
  readonly ready: boolean;
  start(): Promise<void>;
  /** Ends its process. With `snapshotRoot`, its variables are saved first. */
  shutdown(): Promise<void>;
  /** A Python exception resolves with `ok: false`. A timeout, an abort or a death rejects with a `CellStoppedError`. */
  execute(code: string, options?: ManagedExecuteOptions): Promise<ManagedResult>;
}

/** What a conversation needs of its manager. */
export interface Landlord {
  places: Places;
  idleMs: number;
  /** Gives a provisioner that holds a place. */
  provide(conversation: Conversation, signal: AbortSignal): Promise<IpythonKernelProvisioner>;
  /** Called when the conversation has no process, and wants none. */
  forget(conversation: Conversation): void;
  /** The conversation that has taken over this one's id, or else itself, which is remembered again. */
  successorOf(conversation: Conversation): Conversation;
}

interface Tenancy {
  cancel: AbortController;
  provided: Promise<IpythonKernelProvisioner>;
  provisioner?: IpythonKernelProvisioner;
}

const checkOptions = check.optionsOf<ManagedExecuteOptions>({
  timeout: check.expecting("a number of milliseconds", (value) => typeof value === "number" && !Number.isNaN(value)),
  signal: check.signal,
});

const neverRan = (): ExecuteResult => ({
  status: "aborted",
  stdout: "",
  stderr: "",
  durationMs: 0,
  executionCount: 0,
  outputs: [],
});

export const heldTimeout = (timeout = 120_000): number => Math.min(Math.max(timeout, 5000), 600_000);

export class Conversation implements ManagedKernel, Tenant {
  readonly id: string;
  readonly language = "python";
  readonly #landlord: Landlord;
  #tenancy: Tenancy | undefined;
  #leaving: Promise<void> | undefined;
  #uses = 0;
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(id: string, landlord: Landlord) {
    this.id = id;
    this.#landlord = landlord;
  }

  get ready(): boolean {
    return this.#tenancy?.provisioner?.hasRunningKernel ?? false;
  }

  async start(): Promise<void> {
    await this.#use((provisioner) => provisioner.ensure());
  }

  async execute(code: string, options: ManagedExecuteOptions = {}): Promise<ManagedResult> {
    checkOptions(options, "options");
    const timeoutMs = heldTimeout(options.timeout);
    return finished(await this.run(code, { signal: options.signal, timeoutMs }), timeoutMs);
  }

  /** Runs a cell with all of the provisioner's options. */
  async run(code: string, options: ExecuteOptions): Promise<ExecuteResult> {
    const { signal } = options;
    try {
      return await this.#use((provisioner) => provisioner.execute(code, options), signal);
    } catch (error) {
      if (signal?.aborted && error === signal.reason) return neverRan();
      throw error;
    }
  }

  shutdown(): Promise<void> {
    const successor = this.#landlord.successorOf(this);
    return successor === this ? this.evict() : successor.shutdown();
  }

  evict(): Promise<void> {
    const tenancy = this.#tenancy;
    this.#tenancy = undefined;
    this.#setIdle(false);
    tenancy?.cancel.abort(new Error("Kernel has been shut down"));
    const leaving = Promise.all([this.#leaving, tenancy && this.#vacate(tenancy)]).then(() => {
      if (this.#leaving !== leaving) return;
      this.#leaving = undefined;
      if (!this.#tenancy) this.#landlord.forget(this);
    });
    this.#leaving = leaving;
    return leaving;
  }

  async #vacate(tenancy: Tenancy): Promise<void> {
    const provisioner = await tenancy.provided.catch(() => undefined);
    if (!provisioner) return;
    await provisioner.dispose();
    this.#landlord.places.giveBack();
  }

  async #use<Value>(
    work: (provisioner: IpythonKernelProvisioner) => Promise<Value>,
    signal?: AbortSignal,
  ): Promise<Value> {
    signal?.throwIfAborted();
    const successor = this.#landlord.successorOf(this);
    if (successor !== this) return successor.#use(work, signal);
    this.#tenancy ??= this.#moveIn();
    const tenancy = this.#tenancy;
    this.#uses += 1;
    this.#setIdle(false);
    try {
      return await work(await unlessAborted(tenancy.provided, signal));
    } finally {
      this.#uses -= 1;
      // A start that failed, or that nobody waits for any more, must not hold a place.
      const hasStarted = tenancy.provisioner && tenancy.provisioner.captureKernelState().snapshot.generation !== null;
      if (this.#uses === 0 && this.#tenancy === tenancy && !hasStarted) await this.evict();
      else if (this.#uses === 0 && this.#tenancy) this.#setIdle(true);
    }
  }

  #moveIn(): Tenancy {
    const cancel = new AbortController();
    const provide = async () => {
      // Its last process must have saved, and let go of the folder.
      if (this.#leaving) await this.#leaving;
      const provisioner = await this.#landlord.provide(this, cancel.signal);
      tenancy.provisioner = provisioner;
      return provisioner;
    };
    const tenancy: Tenancy = { cancel, provided: provide() };
    return tenancy;
  }

  #setIdle(isIdle: boolean): void {
    const { places, idleMs } = this.#landlord;
    places.setIdle(this, isIdle);
    clearTimeout(this.#idleTimer);
    if (isIdle && idleMs < 2 ** 31) this.#idleTimer = setTimeout(() => void this.evict(), idleMs).unref();
  }
}

function unlessAborted<Value>(promise: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    signal.addEventListener("abort", abort, { once: true });
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
