import { AsyncResource } from "node:async_hooks";
import * as check from "../checks.js";
import { guard } from "../engine/callbacks.js";
import type { Engine } from "../engine/engine.js";
import { abortError } from "../errors.js";
import { checkExecuteOptions, type ExecuteOptions, nativeCellOptions } from "./options.js";
import { type ExecuteResult, type NativeResult, toExecuteResult } from "./result.js";

/** What a kernel does before it shuts down. */
export interface ShutdownOptions {
  /** Save its state, if state is kept. True by default. */
  snapshot?: boolean | undefined;
  /** Give open host calls a moment to finish. False by default. */
  drainHostRequests?: boolean | undefined;
}

/** A provisioner's kernel. It stays valid across restarts: its next cell starts a new process if it must. */
export interface KernelClient {
  /** Runs a cell. Cells run one at a time, in call order. A Python exception resolves; it never rejects. */
  execute(code: string, options?: ExecuteOptions): Promise<ExecuteResult>;
  /** The user's variables, sorted, without underscore names. Null with no kernel. */
  listNamespaceNames(signal?: AbortSignal): Promise<string[] | null>;
  /** Shuts the process down and starts another. */
  restart(): Promise<void>;
  /** Ends the process and its descendants at once. */
  kill(): Promise<void>;
  /** Aborts a running cell, and lets Python exit by itself, within a bound. */
  shutdown(options?: ShutdownOptions): Promise<void>;
  readonly isRunning: boolean;
  /** Of the process that runs cells. */
  readonly pid: number | undefined;
  /** The provisioner's `sessionId`. */
  readonly ownerSessionId: string | undefined;
}

export const checkShutdownOptions = check.optionsOf<ShutdownOptions>({
  snapshot: check.boolean,
  drainHostRequests: check.boolean,
});

const checkSignal = check.optional(check.signal);

export class Client implements KernelClient {
  readonly #engine: Engine;
  readonly ownerSessionId: string | undefined;

  constructor(engine: Engine, ownerSessionId: string | undefined) {
    this.#engine = engine;
    this.ownerSessionId = ownerSessionId;
  }

  get isRunning(): boolean {
    return this.#engine.native.isRunning();
  }

  get pid(): number | undefined {
    return this.#engine.status.pid ?? undefined;
  }

  async ensure(onProgress?: (stage: string) => void, signal?: AbortSignal): Promise<void> {
    check.optional(check.callback)(onProgress, "onProgress");
    checkSignal(signal, "signal");
    if (signal?.aborted) throw abortError();
    if (this.isRunning) return;
    const engine = this.#engine;
    engine.calls.refuseReentry();
    const onStage = guard("onProgress", onProgress);
    engine.shareEnvironment();
    const join = (id: number) => {
      const stage = engine.native.ensure(id) as string | null;
      if (stage) onStage?.(stage);
    };
    await engine.request(join, signal, { onStage });
  }

  async execute(code: string, options?: ExecuteOptions): Promise<ExecuteResult> {
    check.string(code, "code");
    if (options !== undefined) checkExecuteOptions(options, "options");
    const engine = this.#engine;
    engine.calls.refuseReentry();
    if (!this.isRunning) engine.shareEnvironment();
    const send = (id: number) => engine.native.execute(id, code, options && JSON.stringify(nativeCellOptions(options)));
    const listeners = {
      onStream: guard("onStream", options?.onStream),
      onDisplay: guard("onDisplay", options?.onDisplay),
      onEvent: guard("onEvent", options?.onEvent),
      onLateMessage: guard("onLateSentAgentMessage", options?.onLateSentAgentMessage),
      context: engine.calls.hasHandlers ? new AsyncResource("IpythonKernelHostCall") : undefined,
      runNativeRecovery: options?.runNativeRecovery,
    };
    return toExecuteResult(await engine.request<NativeResult>(send, options?.signal, listeners));
  }

  async listNamespaceNames(signal?: AbortSignal): Promise<string[] | null> {
    checkSignal(signal, "signal");
    this.#engine.calls.refuseReentry();
    return this.#engine.request((id) => this.#engine.native.listNames(id, signal?.aborted ?? false), signal);
  }

  async restart(): Promise<void> {
    await Promise.all([this.shutdown(), this.ensure()]);
  }

  async kill(): Promise<void> {
    await this.#engine.request((id) => this.#engine.native.kill(id));
  }

  async shutdown(options: ShutdownOptions = {}): Promise<void> {
    checkShutdownOptions(options, "options");
    const { snapshot = true, drainHostRequests = false } = options;
    await this.#engine.request((id) => this.#engine.native.shutdown(id, snapshot, drainHostRequests));
  }
}
