import { AsyncResource } from "node:async_hooks";
import { onAbort } from "../common/waiting.js";
import type * as Rust from "../native/generated/code-mode.js";
import type { Input } from "../native/input.js";
import { callGlobal, callTool } from "./calls.js";
import type { Engine, RunListener } from "./engine.js";
import type { CodemodeRunOptions } from "./options.js";
import type { CodemodeGlobal, CodemodeResult, CodemodeTool } from "./types.js";

const byName = <Named extends { name: string }>(list: readonly Named[]) =>
  new Map(list.map((each) => [each.name, each]));

/** The host's side of one run: it executes the calls, in the async context of whoever asked for the run. */
export class Run implements RunListener {
  readonly result: Promise<CodemodeResult>;
  /** It has been told to stop, though `result` may not have rejected yet. */
  isSuspended = false;
  readonly #engine: Engine;
  readonly #request: number;
  readonly #runId: string;
  readonly #tools: Map<string, CodemodeTool>;
  readonly #globals: Map<string, CodemodeGlobal>;
  readonly #running = new Set<AbortController>();
  readonly #context = new AsyncResource("CodeModeRun");

  constructor(
    engine: Engine,
    request: Input<Rust.RunRequest> & { runId: string },
    tools: readonly CodemodeTool[],
    globals: readonly CodemodeGlobal[],
  ) {
    this.#engine = engine;
    this.#runId = request.runId;
    this.#tools = byName(tools);
    this.#globals = byName(globals);
    ({ id: this.#request, answer: this.result } = engine.request<Rust.RunResult>({ run: request }, this));
  }

  /** Waits for the result, and meanwhile passes these signals on to the engine. */
  async join({ signal, suspend }: CodemodeRunOptions): Promise<CodemodeResult> {
    const forward = (command: "suspend" | "abort", source: AbortSignal | undefined) =>
      onAbort(source, () => {
        this.isSuspended ||= command === "suspend";
        this.#engine.send(command === "suspend" ? { suspend: this.#request } : { abort: this.#request });
      });
    const removals = [forward("suspend", suspend), forward("abort", signal)];
    try {
      return await this.result;
    } finally {
      for (const remove of removals) remove();
    }
  }

  onCall(call: Rust.Call): void {
    void this.#context.runInAsyncScope(this.#execute, this, call);
  }

  onHalt(): void {
    for (const controller of this.#running) controller.abort();
  }

  async #execute(call: Rust.Call): Promise<void> {
    const controller = new AbortController();
    const { signal } = controller;
    this.#running.add(controller);
    const started = performance.now();
    const outcome = await (call.kind === "tool"
      ? callTool(this.#tools.get(call.name), call, { signal, idempotencyKey: `${this.#runId}/${call.id}` })
      : callGlobal(this.#globals.get(call.name), call, signal));
    this.#running.delete(controller);
    const durationMs = Math.round((performance.now() - started) * 1000) / 1000;
    if (!signal.aborted) this.#engine.send({ finished: [this.#request, { id: call.id, durationMs, ...outcome }] });
  }
}
