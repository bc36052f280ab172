import { AsyncLocalStorage, type AsyncResource } from "node:async_hooks";
import { failure, messageOf } from "../common/errors.js";
import type { Event } from "../native/generated/kernel.js";
import { decodeWhole } from "../values/decode.js";
import { type Encoded, encode } from "../values/encode.js";
import { PIECE_CALL, type Transfer } from "../values/transfer.js";
import { APPROVAL_CALL, approves, type CallOptions } from "./approval.js";
import { contextFor, type HostRequestContext, route } from "./handlers.js";

type NativeCall = Extract<Event, { type: "call" }>;

/** Stands between a call and its handler, which `answer` runs. It gives the reply, which it need not get from there. */
export type CallMiddleware = (
  kind: string,
  context: HostRequestContext,
  answer: (context: HostRequestContext) => Promise<unknown>,
) => Promise<unknown>;

/** The engine's side of the calls. */
interface Port {
  reply(call: number, json: string, parts: Uint8Array[]): void;
  replyWithError(call: number, message: string): void;
  takeBytes(call: number): Uint8Array | null;
}

/** What the handlers of a cell's calls take from that cell. */
export interface CallScope {
  context?: AsyncResource | undefined;
  middleware?: CallMiddleware | undefined;
  /** The values that the request sends and receives. */
  transfer?: Transfer | undefined;
}

/** The calls whose handlers the present code is running under, innermost last. */
const enclosing = new AsyncLocalStorage<{ calls: HostCalls; call: number }[]>();
let openEverywhere = 0;

/** Runs the handlers of one provisioner's calls. */
export class HostCalls {
  readonly #options: CallOptions;
  readonly #port: Port;
  readonly #open = new Map<number, AbortController>();

  constructor(options: CallOptions, port: Port) {
    this.#options = options;
    this.#port = port;
  }

  get hasHandlers(): boolean {
    const { hostHandlers, tools, install } = this.#options;
    return Boolean(hostHandlers ?? tools) || typeof install === "function";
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

  begin(native: NativeCall, { context, transfer }: CallScope, middleware: CallMiddleware): void {
    const bytes = native.hasBytes ? this.#port.takeBytes(native.call) : undefined;
    // It has been cancelled already.
    if (bytes === null) return;
    if (transfer && native.kind === PIECE_CALL) {
      this.#answerPiece(native.call, transfer, bytes);
      return;
    }
    const controller = new AbortController();
    this.#open.set(native.call, controller);
    openEverywhere += 1;
    const run = () => {
      const chain = [...(enclosing.getStore() ?? []), { calls: this, call: native.call }];
      void enclosing.run(chain, () => this.#answer(native, bytes, controller.signal, middleware));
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

  #answerPiece(call: number, transfer: Transfer, piece: Uint8Array | undefined): void {
    try {
      this.#port.reply(call, "null", transfer.answer(piece));
    } catch (error) {
      this.#port.replyWithError(call, `the host cannot take the value: ${messageOf(error)}`);
    }
  }

  async #answer(native: NativeCall, bytes: Uint8Array | undefined, signal: AbortSignal, middleware: CallMiddleware) {
    const { call, kind, payload } = native;
    const answer = async (context: HostRequestContext) => {
      if (kind === APPROVAL_CALL) return await approves(this.#options, JSON.parse(payload).requirements, signal);
      return await route(this.#options, { ...(decodeWhole(payload, bytes) as object), type: kind }, context);
    };
    try {
      const { json, parts } = encodeReply(await middleware(kind, contextFor(this.#options, signal), answer), kind);
      if (this.#close(call)) this.#port.reply(call, json, parts);
    } catch (error) {
      if (this.#close(call)) this.#port.replyWithError(call, messageOf(error));
    }
  }

  /** Says whether the call was still open. */
  #close(call: number): boolean {
    const wasOpen = this.#open.delete(call);
    if (wasOpen) openEverywhere -= 1;
    return wasOpen;
  }
}

function encodeReply(value: unknown, kind: string): Encoded {
  try {
    return encode(value, "reply");
  } catch (error) {
    throw new Error(`the reply to host request ${JSON.stringify(kind)} cannot be sent: ${messageOf(error)}`);
  }
}
