import { AsyncLocalStorage, type AsyncResource } from "node:async_hooks";
import { failure, messageOf } from "../common/errors.js";
import type { Event } from "../native/generated/kernel.js";
import { type HostOptions, type HostRequestContext, route } from "./handlers.js";

type NativeCall = Extract<Event, { type: "call" }>;

/** Runs a call's handler, inside `around` if that is given, and gives its value as JSON. */
type Answer = (
  context: HostRequestContext,
  around?: (handle: () => Promise<unknown>) => Promise<unknown>,
) => Promise<string>;

/** Stands between a call and its handler. It gives the reply as JSON, which it need not get from `answer`. */
export type CallMiddleware = (kind: string, context: HostRequestContext, answer: Answer) => Promise<string>;

/** What the handlers of a cell's calls take from that cell. */
export interface CallScope {
  context?: AsyncResource | undefined;
  middleware?: CallMiddleware | undefined;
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
      throw failure(
        "REENTRANT_CALL",
        "Cannot use a kernel from inside one of its own host handlers: its cell is waiting for that handler",
        "return the value to the cell, or use another provisioner",
      );
    }
  }

  begin(native: NativeCall, context: AsyncResource | undefined, middleware: CallMiddleware): void {
    const controller = new AbortController();
    this.#open.set(native.call, controller);
    openEverywhere += 1;
    const run = () => {
      const chain = [...(enclosing.getStore() ?? []), { calls: this, call: native.call }];
      void enclosing.run(chain, () => this.#answer(native, controller.signal, middleware));
    };
    if (context) context.runInAsyncScope(run);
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

  async #answer({ call, kind, payload }: NativeCall, signal: AbortSignal, middleware: CallMiddleware) {
    const answer: Answer = async (context, around) => {
      const handle = async () => await route(this.#options, { ...JSON.parse(payload), type: kind }, context);
      return toJson(await (around ? around(handle) : handle()), kind);
    };
    try {
      const json = await middleware(kind, { signal }, answer);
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
