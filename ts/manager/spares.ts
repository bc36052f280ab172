import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, symlinkSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { setTimeout } from "node:timers";
import { type IpythonKernelProvisioner, projectEnvironmentOf } from "../kernel/provisioner.js";
import { logFailure, logging } from "../native/log.js";
import { isSameSetup, type Setup } from "./setup.js";
import type { KernelSlots, SlotHolder } from "./slots.js";
import type { Stores } from "./stores.js";

/** What spares need of their manager. */
export interface SparesContext {
  slots: KernelSlots;
  /** How many spares there should be. */
  count: number;
  stores: Stores;
  create(setup: Setup, snapshotDir: string): IpythonKernelProvisioner;
}

interface Spare extends SlotHolder {
  provisioner: IpythonKernelProvisioner;
  setup: Setup;
  folder: string;
}

/** A spare starts a moment after the last one was taken, so as not to compete with that one's first cell. */
const REFILL_DELAY_MS = 20;

/** Kernels that are started ahead of need, in slots that no conversation needs. */
export class Spares {
  /** How spares are started. While it is undefined, none is started. */
  setup: Setup | undefined;
  readonly #context: SparesContext;
  readonly #waiting = new Set<Spare>();
  readonly #discards = new Set<Promise<void>>();

  constructor(context: SparesContext) {
    this.#context = context;
  }

  /** Hands over a spare that was started with `setup`, and its slot. From now on its state is found at `folder`. */
  take(setup: Setup, folder: string): IpythonKernelProvisioner | undefined {
    const spare = [...this.#waiting].find((each) => isSameSetup(each.setup, setup));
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
    const { setup } = this;
    const { slots, count, stores, create } = this.#context;
    if (!setup) return;
    for (const spare of this.#waiting) if (!isSameSetup(spare.setup, setup)) void spare.evict();
    while (this.#waiting.size < count && slots.tryTake()) {
      const folder = join(stores.root, randomUUID());
      const spare: Spare = {
        provisioner: create(setup, folder),
        setup,
        folder,
        isSpare: true,
        evict: () => this.#discard(spare),
      };
      this.#waiting.add(spare);
      slots.setIdle(spare, true);
      spare.provisioner.prewarm();
    }
  }

  /** Ends them all, and starts no more until there is a `setup` again. */
  async clear(): Promise<void> {
    this.setup = undefined;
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
      await rm(spare.folder, { recursive: true, force: true }).catch(logging("remove a spare kernel's store"));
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
