import { setImmediate } from "node:timers";
import { failure } from "../common/errors.js";
import { onAbort } from "../common/waiting.js";

/** A conversation or a spare, which holds a slot while it has a process. */
export interface SlotHolder {
  /** It has no variables to lose, so it is evicted first. */
  readonly isSpare?: boolean;
  /** Ends its process. It calls `freeAfter` before it returns. */
  evict(reason: "maxKernels"): Promise<void>;
}

/** Keeps the number of kernels within a cap. At the cap, the one that has been idle longest makes room. */
export class KernelSlots {
  readonly #cap: number;
  readonly #maxWaiting: number;
  readonly #onFreeSlot: () => void;
  #taken = 0;
  #freeing = 0;
  #clock = 0;
  /** When each fell idle by `#clock`, earliest first. */
  readonly #idle = new Map<SlotHolder, number>();
  readonly #waiting = new Set<() => void>();

  /** `onFreeSlot` is called when a slot is freed and nobody waits for it. */
  constructor(cap: number, maxWaiting: number, onFreeSlot: () => void) {
    this.#cap = cap;
    this.#maxWaiting = maxWaiting;
    this.#onFreeSlot = onFreeSlot;
  }

  get taken(): number {
    return this.#taken;
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /** Takes a slot if one is free now. */
  tryTake(): boolean {
    if (this.#taken >= this.#cap) return false;
    this.#taken += 1;
    return true;
  }

  /** Waits for a slot, first come first served. If every kernel is busy, the wait lasts until one falls idle. */
  async take(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.tryTake()) return;
    // Those for whom an idle kernel can make room do not wait for anybody's cell.
    if (this.#waiting.size - this.#freeing - this.#idle.size >= this.#maxWaiting) {
      const problem = `Cannot start a kernel: all ${this.#cap} are busy, and the queue for a place is full`;
      throw failure("QUEUE_FULL", problem, "try again later");
    }
    await new Promise<void>((resolve, reject) => {
      const admit = () => {
        stopListening();
        resolve();
      };
      const stopListening = onAbort(signal, () => {
        this.#waiting.delete(admit);
        reject(signal.reason);
      });
      this.#waiting.add(admit);
      this.#makeRoomSoon();
    });
  }

  /**
   * Frees a slot once its process has ended. Meanwhile it counts as free, so no second kernel is evicted for one
   * waiter.
   */
  async freeAfter(ending: Promise<void>): Promise<void> {
    this.#freeing += 1;
    await ending;
    this.#freeing -= 1;
    const [next] = this.#waiting;
    if (next) {
      this.#waiting.delete(next);
      next();
    } else {
      this.#taken -= 1;
      this.#onFreeSlot();
    }
    this.#makeRoomSoon();
  }

  setIdle(holder: SlotHolder, isIdle: boolean): void {
    this.#idle.delete(holder);
    if (!isIdle) return;
    this.#idle.set(holder, ++this.#clock);
    this.#makeRoomSoon();
  }

  /** Evicts idle kernels after a turn of the event loop, so that a caller who has just got one can use it first. */
  #makeRoomSoon(): void {
    if (this.#freeing >= this.#waiting.size) return;
    const asked = this.#clock;
    setImmediate(() => {
      const candidates = [...this.#idle].filter(([, since]) => since <= asked).map(([holder]) => holder);
      for (const holder of candidates.sort((one, other) => Number(!one.isSpare) - Number(!other.isSpare))) {
        if (this.#freeing >= this.#waiting.size) return;
        void holder.evict("maxKernels");
      }
    });
  }
}
