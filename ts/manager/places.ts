import { setImmediate } from "node:timers";
import { onAbort } from "../waiting.js";

/** Something that holds a place while it has a process. */
export interface Tenant {
  /** It has no variables to lose, so it goes before any other. */
  readonly isSpare?: boolean;
  /** Ends its process. It calls `giveBackAfter` before it returns. */
  evict(): Promise<void>;
}

/** Keeps the number of kernels within a cap. At the cap, the one that has been idle longest makes room. */
export class Places {
  readonly #cap: number;
  readonly #onVacancy: () => void;
  #taken = 0;
  #leaving = 0;
  #clock = 0;
  /** When each fell idle by `#clock`, earliest first. */
  readonly #idle = new Map<Tenant, number>();
  readonly #waiting = new Set<() => void>();

  /** `onVacancy` hears of a place that nobody waits for. */
  constructor(cap: number, onVacancy: () => void) {
    this.#cap = cap;
    this.#onVacancy = onVacancy;
  }

  /** Takes a place if one is free now. */
  tryTake(): boolean {
    if (this.#taken >= this.#cap) return false;
    this.#taken += 1;
    return true;
  }

  /** Waits for a place, in turn. While every kernel is busy, that is until one no longer is. */
  async take(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.tryTake()) return;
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

  /** Frees a place once its process has ended. Meanwhile, nobody is evicted for the waiter who will get it. */
  async giveBackAfter(ending: Promise<void>): Promise<void> {
    this.#leaving += 1;
    await ending;
    this.#leaving -= 1;
    const [next] = this.#waiting;
    if (next) {
      this.#waiting.delete(next);
      next();
    } else {
      this.#taken -= 1;
      this.#onVacancy();
    }
    this.#makeRoomSoon();
  }

  setIdle(tenant: Tenant, isIdle: boolean): void {
    this.#idle.delete(tenant);
    if (!isIdle) return;
    this.#idle.set(tenant, ++this.#clock);
    this.#makeRoomSoon();
  }

  /** After a turn of the event loop, so that whoever has just been given a kernel or a result can use it first. */
  #makeRoomSoon(): void {
    if (this.#leaving >= this.#waiting.size) return;
    const asked = this.#clock;
    setImmediate(() => {
      const candidates = [...this.#idle].filter(([, since]) => since <= asked).map(([tenant]) => tenant);
      for (const tenant of candidates.sort((one, other) => Number(!one.isSpare) - Number(!other.isSpare))) {
        if (this.#leaving >= this.#waiting.size) return;
        void tenant.evict();
      }
    });
  }
}
