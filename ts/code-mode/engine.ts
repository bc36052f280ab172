import { clearInterval, setInterval } from "node:timers";
import { failure, messageOf } from "../common/errors.js";
import { loadAddon } from "../native/addon.js";
import type { NativeCodeMode } from "../native/binding.js";
import type * as Rust from "../native/generated/code-mode.js";
import type { Input } from "../native/input.js";
import { fromRejection } from "../native/rejection.js";
import type { JournalStore } from "./journal.js";

/** Gets a run's events. Its methods must not throw. */
export interface RunListener {
  onCall(call: Rust.Call): void;
  onHalt(): void;
}

interface Pending {
  listener: RunListener | undefined;
  resolve(value: unknown): void;
  reject(error: Error): void;
}

/** JSON for Rust, which refuses half of a surrogate pair. `JSON.stringify` escapes only such halves as \udXXX. */
export function toNativeJson(value: unknown): string {
  const json = JSON.stringify(value);
  if (!json.includes("\\ud")) return json;
  return json.replace(/\\(?:ud[89a-f]..|.)/g, (escaped) => (escaped.length > 2 ? "\uFFFD" : escaped));
}

/** Turns the Rust engine's commands and events into promises and callbacks. */
export class Engine {
  /** Cleared by `close`: the native object's listener refers back to this one, so neither could be collected. */
  #native: NativeCodeMode | undefined;
  readonly #store: JournalStore | undefined;
  readonly #pending = new Map<number, Pending>();
  /** Keeps the host alive while a request is pending. */
  readonly #keepAlive = setInterval(() => {}, 2 ** 30).unref();
  #lastId = 0;

  constructor(options: Input<Rust.Options>, store: JournalStore | undefined) {
    this.#store = store;
    this.#native = new (loadAddon().NativeCodeMode)(toNativeJson(options), (json) => this.#dispatch(JSON.parse(json)));
  }

  send(command: Input<Rust.Command>): void {
    this.#native?.send(toNativeJson(command));
  }

  request<Value>(request: Input<Rust.Request>, listener?: RunListener): { id: number; answer: Promise<Value> } {
    return this.#await((id) => ({ request: [id, request] }), listener);
  }

  async close(): Promise<void> {
    const { answer } = this.#await((id) => ({ close: id }));
    this.#native = undefined;
    await answer;
    clearInterval(this.#keepAlive);
  }

  #await<Value>(
    command: (id: number) => Input<Rust.Command>,
    listener?: RunListener,
  ): { id: number; answer: Promise<Value> } {
    if (!this.#native) throw failure("DISPOSED", "Code mode has been closed");
    this.#lastId = (this.#lastId + 1) >>> 0;
    const id = this.#lastId;
    this.send(command(id));
    this.#keepAlive.ref();
    const answer = new Promise<Value>((resolve, reject) => this.#pending.set(id, { listener, resolve, reject }));
    return { id, answer };
  }

  #dispatch(event: Rust.Event): void {
    if (event.type === "store") {
      void this.#callStore(event.ticket, event.method as keyof JournalStore, event.args);
      return;
    }
    const pending = this.#pending.get(event.request);
    if (event.type === "halt") pending?.listener?.onHalt();
    // A call that was queued when `close()` was called must not start after it.
    else if (event.type === "call") this.#native && pending?.listener?.onCall(event.call);
    else {
      this.#pending.delete(event.request);
      if (this.#pending.size === 0) this.#keepAlive.unref();
      if (event.type === "resolved") pending?.resolve(event.value);
      else pending?.reject(fromRejection(event.error));
    }
  }

  async #callStore(ticket: number, method: keyof JournalStore, args: unknown[]): Promise<void> {
    if (!this.#store || !this.#native) return;
    try {
      const value = await Reflect.apply(this.#store[method], this.#store, args);
      this.send({ stored: [ticket, { Ok: toNativeJson(value ?? null) }] });
    } catch (error) {
      this.send({ stored: [ticket, { Err: messageOf(error) }] });
    }
  }
}
