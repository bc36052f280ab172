import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout } from "node:timers";
import { type IpythonKernelProvisioner, projectEnvironmentOf } from "../kernel/provisioner.js";
import { logFailure, logging } from "../native/log.js";
import { isSameLaunch, type Launch } from "./setup.js";
import type { KernelSlots, SlotHolder } from "./slots.js";
import type { Stores } from "./stores.js";

/** What spares need of their manager. */
export interface SparesContext {
  slots: KernelSlots;
  /** How many spares there should be. */
  count: number;
  stores: Stores;
  create(launch: Launch, snapshotDir: string): IpythonKernelProvisioner;
}

interface Spare extends SlotHolder {
  evict(): Promise<void>;
  provisioner: IpythonKernelProvisioner;
  launch: Launch;
  folder: string;
}

/** A spare starts a moment after the last one was taken, so as not to compete with that one's first cell. */
const REFILL_DELAY_MS = 20;

/** Kernels that are started ahead of need, in slots that no conversation needs. */
export class Spares {
  /** How spares are started. While it is undefined, none is started. */
  launch: Launch | undefined;
  readonly #context: SparesContext;
  readonly #waiting = new Set<Spare>();
  readonly #discards = new Set<Promise<void>>();

  constructor(context: SparesContext) {
    this.#context = context;
  }

  get count(): number {
    return this.#waiting.size;
  }

  /** Hands over a spare that was started with `launch`, and its slot. From now on its state is found at `folder`. */
  take(launch: Launch, folder: string): IpythonKernelProvisioner | undefined {
    const spare = [...this.#waiting].find((each) => isSameLaunch(each.launch, launch));
    // The project has got an environment since this spare started.
    if (spare?.provisioner.hasRunningKernel && projectEnvironmentOf(spare.provisioner)) {
      void spare.evict();
      return undefined;
    }
    if (!spare || !linkFolder(spare, folder)) return undefined;
    this.#remove(spare);
    return spare.provisioner;
  }

  refillSoon(): void {
    if (this.#context.count > 0) setTimeout(() => this.refill(), REFILL_DELAY_MS).unref();
  }

  refill(): void {
    const { launch } = this;
    const { slots, count, stores, create } = this.#context;
    if (!launch) return;
    for (const spare of this.#waiting) if (!isSameLaunch(spare.launch, launch)) void spare.evict();
    while (this.#waiting.size < count && slots.tryTake()) {
      const folder = join(stores.root, randomUUID());
      const spare: Spare = {
        provisioner: create(launch, folder),
        launch,
        folder,
        isSpare: true,
        evict: () => this.#discard(spare),
      };
      this.#waiting.add(spare);
      slots.setIdle(spare, true);
      spare.provisioner.prewarm();
    }
  }

  /** Ends them all, and starts no more until there is a `launch` again. */
  async clear(): Promise<void> {
    this.launch = undefined;
    for (const spare of this.#waiting) void spare.evict();
    await Promise.all(this.#discards);
  }

  #remove(spare: Spare): void {
    this.#waiting.delete(spare);
    this.#context.slots.setIdle(spare, false);
  }

  #discard(spare: Spare): Promise<void> {
    this.#remove(spare);
    const discard = async () => {
      await spare.provisioner.dispose({ snapshot: false });
      await this.#context.stores.remove(spare.folder).catch(logging("remove a spare kernel's store"));
      this.#discards.delete(done);
    };
    const done = this.#context.slots.freeAfter(discard());
    this.#discards.add(done);
    return done;
  }
}

/** Links the conversation's folder to the spare's. If that fails, the conversation starts a kernel of its own. */
function linkFolder(spare: Spare, name: string): boolean {
  try {
    mkdirSync(spare.folder, { recursive: true, mode: 0o700 });
    // On Windows, only a junction needs no special rights. Elsewhere that word is ignored.
    symlinkSync(basename(spare.folder), name, "junction");
    // Wine, for one, reports a link that it has not made.
    return lstatSync(name).isSymbolicLink();
  } catch (error) {
    logFailure("give a spare kernel to a conversation", error);
    return false;
  }
}
