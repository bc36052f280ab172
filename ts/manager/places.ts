import { setImmediate } from "node:timers";

/** Something that holds a place while it has a process. */
export interface Tenant {
  /** It has no variables to lose, so it goes before any other. */
  readonly isSpare?: boolean;
  /** Ends its process, and then gives its place back. */
  evict(): Promise<void>;
}

/** Keeps the number of kernels within a cap. At the cap, the one that has been idle longest makes room. */
export class Places {
  readonly #cap: number;
  readonly #onVacancy: () => void;
  #taken = 0;
  #leaving = 0;
  /** In the order in which they fell idle. */
  readonly #idle = new Set<Tenant>();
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
      const leave = () => {
        this.#waiting.delete(admit);
        reject(signal.reason);
      };
      const admit = () => {
        signal.removeEventListener("abort", leave);
        resolve();
      };
      signal.addEventListener("abort", leave, { once: true });
      this.#waiting.add(admit);
      this.#makeRoomSoon();
    });
  }

  giveBack(): void {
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
    this.#idle.add(tenant);
    this.#makeRoomSoon();
  }

  /** After a turn of the event loop, so that whoever has just been given a kernel or a result can use it first. */
  #makeRoomSoon(): void {
    if (this.#waiting.size === 0) return;
    const candidates = [...this.#idle].sort((one, other) => Number(!one.isSpare) - Number(!other.isSpare));
    setImmediate(() => {
      for (const tenant of candidates) {
        if (this.#leaving >= this.#waiting.size) return;
        if (!this.#idle.delete(tenant)) continue;
        this.#leaving += 1;
        void tenant.evict().finally(() => {
          this.#leaving -= 1;
          this.#makeRoomSoon();
        });
      }
    });
  }
}
