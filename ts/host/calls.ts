import { AsyncLocalStorage, type AsyncResource } from "node:async_hooks";
import { messageOf } from "../common/errors.js";
import { type HostOptions, type HostRequestContext, route } from "./handlers.js";

/** `Event::Call` in `src/events/mod.rs`. */
export interface NativeCall {
  call: number;
  kind: string;
  payload: string;
  recoveryBytes: number | null;
}

/** Runs a recovery read within whatever scope the harness needs. */
export type NativeRecoveryRunner = <Value>(read: () => Promise<Value>) => Promise<Value>;

/** What the handlers of a cell's calls take from that cell. */
export interface CallScope {
  context?: AsyncResource | undefined;
  runNativeRecovery?: NativeRecoveryRunner | undefined;
}

/** The calls whose handlers the present code is running under, innermost last. */
const enclosing = new AsyncLocalStorage<{ calls: HostCalls; call: number }[]>();
let openEverywhere = 0;

/** Runs the handlers of one provisioner's calls. */
export class HostCalls {
  readonly #options: HostOptions;
  readonly #reply: (call: number, succeeded: boolean, text: string) => void;
  readonly #open = new Map<number, AbortController>();

  constructor(options: HostOptions, reply: (call: number, succeeded: boolean, text: string) => void) {
    this.#options = options;
    this.#reply = reply;
  }

  get hasHandlers(): boolean {
    return Boolean(this.#options.hostHandlers ?? this.#options.tools);
  }

  /** Throws inside a handler that this kernel is waiting for, where a queued request would never get its turn. */
  refuseReentry(): void {
    if (
      this.#open.size > 0 &&
      enclosing.getStore()?.some(({ calls, call }) => calls === this && this.#open.has(call))
    ) {
      throw new Error(
        "Cannot use a kernel from inside one of its own host handlers: its cell is waiting for that handler\n\n" +
          "hint: return the value to the cell, or use another provisioner",
      );
    }
  }

  begin(native: NativeCall, scope: CallScope = {}): void {
    const controller = new AbortController();
    this.#open.set(native.call, controller);
    openEverywhere += 1;
    const run = () => {
      const chain = [...(enclosing.getStore() ?? []), { calls: this, call: native.call }];
      void enclosing.run(chain, () => this.#answer(native, controller.signal, scope));
    };
    if (scope.context) scope.context.runInAsyncScope(run);
    else run();
  }

  cancel(call: number): void {
    const controller = this.#open.get(call);
    this.#close(call);
    controller?.abort();
  }

  /** Before Node 24, an enabled `AsyncLocalStorage` slows every promise of the process. */
  static disableTrackingIfIdle(): void {
    if (openEverywhere === 0) enclosing.disable();
  }

  async #answer({ call, kind, payload, recoveryBytes }: NativeCall, signal: AbortSignal, scope: CallScope) {
    const context: HostRequestContext = { signal };
    const handle = async () => await route(this.#options, { ...JSON.parse(payload), type: kind }, context);
    try {
      if (recoveryBytes !== null) context.nativeRecovery = { maxBytes: recoveryBytes };
      const value = await (context.nativeRecovery && scope.runNativeRecovery
        ? scope.runNativeRecovery(handle)
        : handle());
      const json = toJson(value, kind);
      if (this.#close(call)) this.#reply(call, true, json);
    } catch (error) {
      if (this.#close(call)) this.#reply(call, false, messageOf(error));
    }
  }

  /** Says whether the call was still open. */
  #close(call: number): boolean {
    const wasOpen = this.#open.delete(call);
    if (wasOpen) openEverywhere -= 1;
    return wasOpen;
  }
}

/** `JSON.stringify` would turn these into `{}` silently. */
function refuseCollections(_key: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) throw new TypeError(`it has a ${value.constructor.name} in it`);
  return value;
}

function toJson(value: unknown, kind: string): string {
  try {
    const json: string | undefined = JSON.stringify(value ?? null, refuseCollections);
    if (json === undefined) throw new TypeError(`it is a ${typeof value}`);
    return json;
  } catch (error) {
    throw new Error(`the reply to host request ${JSON.stringify(kind)} cannot be sent as JSON: ${messageOf(error)}`);
  }
}
