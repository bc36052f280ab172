import { clearInterval, setImmediate, setInterval } from "node:timers";
import { warn } from "../common/errors.js";
import { hostEnvironment } from "../common/host-environment.js";
import type { CallOptions } from "../host/approval.js";
import { type CallScope, HostCalls } from "../host/calls.js";
import { loadAddon } from "../native/addon.js";
import type { NativeProvisioner } from "../native/binding.js";
import type * as Rust from "../native/generated/kernel.js";
import type { Input } from "../native/input.js";
import { fromRejection } from "../native/rejection.js";
import { refuseRecovery } from "../rlm/recovery.js";
import { publish } from "./diagnostics.js";
import type { StreamName } from "./options.js";
import { type DisplayOutput, type KernelEvent, toDisplay } from "./outputs.js";
import type { RestoreResult } from "./state-results.js";

/** The events that belong to one request. */
type RequestEvent = Extract<Rust.Event, { id: number }>;

/** A request's callbacks. They must not throw. */
export interface Listeners extends CallScope {
  onStage?: ((stage: string) => void) | undefined;
  /** The cell is held back until each promise that it gives has resolved. */
  onStream?: ((chunk: string, name: StreamName) => Promise<unknown> | undefined) | undefined;
  /** Gets our own lines on stderr, in place of `onStream`. */
  onNotice?: ((text: string, kind: Rust.NoticeKind) => void) | undefined;
  /** Gets what the cell writes, undecoded, in place of `onStream`. */
  onBytes?: ((bytes: Buffer, name: StreamName) => void) | undefined;
  onDisplay?: ((output: DisplayOutput) => void) | undefined;
  onEvent?: ((event: KernelEvent) => void) | undefined;
  /** Gets the data that the cell's threads and tasks display after it has ended. */
  onLateData?: ((data: Rust.Data) => void) | undefined;
}

interface Pending {
  listeners: Listeners;
  signal: AbortSignal | undefined;
  /** How many promises of `onStream` are pending. */
  holds: number;
  resolve(value: unknown): void;
  reject(error: Error): void;
}

/** How many of the latest cells keep their `onLateData`. */
const MAX_LATE_LISTENERS = 256;

/** Keeps each engine from being collected: a kernel lives until it is disposed, even if nothing refers to it. */
const retained = new Set<Engine>();

/** Rust keeps this callback, so a strong reference would stop the Engine from being collected. */
function notifierOf(engine: WeakRef<Engine>): () => void {
  return () => engine.deref()?.drainEvents();
}

/** Turns the Rust core's requests and events into promises and callbacks. */
export class Engine {
  readonly native: NativeProvisioner;
  readonly calls: HostCalls;
  /** By the present kernel's number for the cell, oldest first. */
  readonly #lateListeners = new Map<number, Listeners["onLateData"]>();
  readonly #host: CallOptions;
  readonly #onStarted: (restore: RestoreResult | undefined) => void;
  readonly #pending = new Map<number, Pending>();
  /** One listener for each signal, however many requests share it. */
  readonly #abortable = new Map<AbortSignal, { ids: Set<number>; abort(): void }>();
  /** Keeps the host alive while a request is pending. */
  #keepAlive: NodeJS.Timeout | undefined;
  #lastId = 0;
  #startsDispatched = 0;
  #isYielding = false;
  #disposed = false;

  constructor(
    options: Input<Rust.Options>,
    host: CallOptions,
    onStarted: (restore: RestoreResult | undefined) => void,
  ) {
    this.#host = host;
    this.#onStarted = onStarted;
    this.native = new (loadAddon().NativeProvisioner)(JSON.stringify(options), notifierOf(new WeakRef(this)));
    this.calls = new HostCalls(host, this.native);
  }

  get isDisposed(): boolean {
    return this.#disposed;
  }

  get sessionId(): string | undefined {
    return this.#host.sessionId;
  }

  /**
   * Whether `onStarted` has been called for the latest kernel. `status` shows a kernel as running a moment earlier,
   * when the caller has not yet been told which variables were restored.
   */
  get hasDispatchedStart(): boolean {
    return this.#startsDispatched === this.status.generation;
  }

  get status(): Rust.Status {
    return this.native.status() as Rust.Status;
  }

  /** Call before whatever may start a kernel, which gets the host's variables as they are now. */
  shareEnvironment(): void {
    if (this.#disposed) return;
    retained.add(this);
    this.native.setHostEnvironment(JSON.stringify(hostEnvironment()));
  }

  /** Calls `send` at once, so that requests keep the order of the calls. */
  request<Value>(send: (id: number) => void, signal?: AbortSignal, listeners: Listeners = {}): Promise<Value> {
    return new Promise<Value>((resolve, reject) => {
      this.#lastId = (this.#lastId + 1) >>> 0;
      const id = this.#lastId;
      send(id);
      this.#pending.set(id, { listeners, signal, holds: 0, resolve, reject });
      this.#keepAlive ??= setInterval(() => {}, 2 ** 30);
      this.#keepAlive.ref();
      retained.add(this);
      if (signal?.aborted) this.native.abort(id);
      else if (signal) this.#listen(signal, id);
    });
  }

  async dispose(snapshot: boolean): Promise<void> {
    this.#disposed = true;
    await this.request((id) => this.native.dispose(id, snapshot));
  }

  drainEvents(): void {
    if (this.#isYielding) return;
    const taken = this.native.takeEvents();
    const events = (typeof taken === "string" ? JSON.parse(taken) : taken) as Rust.Event[];
    for (const event of events) this.#dispatch(event);
    // Yield to the event loop, or a flood of output would keep timers and I/O from running. A batch that ends with a
    // request's answer is no flood, and yielding after it would delay the events of the caller's next request.
    if (events.length > 0 && events.at(-1)?.type !== "resolved") {
      this.#isYielding = true;
      setImmediate(() => {
        this.#isYielding = false;
        this.drainEvents();
      });
    }
  }

  #dispatch(event: Rust.Event): void {
    switch (event.type) {
      case "call": {
        const cell = event.id === null ? undefined : this.#pending.get(event.id)?.listeners;
        this.calls.begin(event, cell ?? {}, cell?.middleware ?? refuseRecovery);
        break;
      }
      case "started": {
        const { restore } = event;
        this.#startsDispatched += 1;
        this.#lateListeners.clear();
        publish("start", this.sessionId, () => ({ pid: this.status.pid ?? undefined }));
        if (restore) publish("restore", this.sessionId, () => ({ restored: restore.restored, failed: restore.failed }));
        this.#onStarted(restore ?? undefined);
        break;
      }
      case "crashed":
        publish("crash", this.sessionId, () => ({ cause: event.cause, ...event.exit }));
        break;
      case "warning":
        warn(event.message);
        break;
      case "callCancelled":
        this.calls.cancel(event.call);
        break;
      case "lateData":
        this.#lateListeners.get(event.sequence)?.(event.data);
        break;
      default:
        this.#dispatchToRequest(event);
    }
  }

  #dispatchToRequest(event: RequestEvent): void {
    const pending = this.#pending.get(event.id);
    if (!pending) return;
    switch (event.type) {
      case "stage":
        pending.listeners.onStage?.(event.stage);
        break;
      case "stream":
        if (pending.listeners.onBytes) pending.listeners.onBytes(Buffer.from(event.text, "latin1"), event.name);
        else this.#stream(event.id, pending, event.text, event.name);
        break;
      case "notice":
        if (pending.listeners.onNotice) pending.listeners.onNotice(event.text, event.kind);
        else this.#stream(event.id, pending, event.text, "stderr");
        break;
      case "display":
        pending.listeners.onDisplay?.(toDisplay(event.parts));
        break;
      case "cellEvent":
        pending.listeners.onEvent?.(JSON.parse(event.json));
        break;
      case "cellSent":
        if (this.#lateListeners.set(event.sequence, pending.listeners.onLateData).size > MAX_LATE_LISTENERS) {
          this.#lateListeners.delete(this.#lateListeners.keys().next().value as number);
        }
        break;
      case "resolved":
        this.#forget(event.id, pending);
        pending.resolve(event.value);
        break;
      case "rejected":
        this.#forget(event.id, pending);
        pending.reject(fromRejection(event.error));
        break;
    }
  }

  #stream(id: number, pending: Pending, text: string, name: StreamName): void {
    const taken = pending.listeners.onStream?.(text, name);
    if (!taken) return;
    if (++pending.holds === 1) this.native.hold(id);
    void taken.then(() => {
      if (--pending.holds === 0) this.native.release(id);
    });
  }

  #listen(signal: AbortSignal, id: number): void {
    let listener = this.#abortable.get(signal);
    if (!listener) {
      const ids = new Set<number>();
      // Abort the latest first, or a queued cell could start when the one before it is stopped.
      const abort = () => {
        for (const each of [...ids].reverse()) this.native.abort(each);
      };
      listener = { ids, abort };
      this.#abortable.set(signal, listener);
      signal.addEventListener("abort", abort);
    }
    listener.ids.add(id);
  }

  #forget(id: number, { signal }: Pending): void {
    this.#pending.delete(id);
    const listener = signal && this.#abortable.get(signal);
    if (signal && listener?.ids.delete(id) && listener.ids.size === 0) {
      signal.removeEventListener("abort", listener.abort);
      this.#abortable.delete(signal);
    }
    if (this.#pending.size > 0) return;
    this.#keepAlive?.unref();
    HostCalls.disableTrackingIfIdle();
    if (this.#disposed) {
      clearInterval(this.#keepAlive);
      this.#keepAlive = undefined;
      retained.delete(this);
    }
  }
}
