import { randomUUID } from "node:crypto";
import * as check from "../common/checks.js";
import { failure } from "../common/errors.js";
import { Expiry } from "../common/expiry.js";
import { loadAddon } from "../native/addon.js";
import { checkName, checkTools, nativeCatalogue } from "./catalogue.js";
import { Engine, toNativeJson } from "./engine.js";
import { checkLanguage } from "./guide.js";
import {
  type CodeModeOptions,
  type CodemodeLanguage,
  type CodemodeRunOptions,
  checkResumeOptions,
  checkRunOptions,
  nativeOptions,
  readOptions,
} from "./options.js";
import { Run } from "./run.js";
import type { CodemodeResult, CodemodeTool } from "./types.js";

const MAX_SCRIPT_CHARS = 4 << 20;

const checkDeclarationOptions = check.optionsOf<Pick<CodemodeRunOptions, "tools">>({ tools: checkTools });
const checkForkOptions = check.optionsOf<{ before: string }>({ before: checkName });

/** Runs scripts that call tools. After a restart a script goes on, and does not repeat the calls that finished. */
export class CodeMode {
  readonly #options: CodeModeOptions;
  readonly #engine: Engine;
  readonly #runs = new Map<string, Run>();
  readonly #expiry: Expiry;
  #closing: Promise<void> | undefined;

  /** Starts a spare guest. The journal is opened by the first request. */
  constructor(options: CodeModeOptions = {}) {
    this.#options = readOptions(options);
    this.#engine = new Engine(
      nativeOptions(options),
      typeof options.journal === "object" ? options.journal : undefined,
    );
    this.#expiry = new Expiry(options.expireAfterMs, async (before) => this.#engine.request({ expire: before }).answer);
    this.#expiry.start();
  }

  /**
   * Runs a script, resumes it, or gives its stored outcome. A script that fails resolves, with `isError`. It rejects
   * after `close()` or a failed commit, and the run then stays resumable.
   */
  async run(code: string, options: CodemodeRunOptions = {}): Promise<CodemodeResult> {
    check.string(code, "code");
    if (code.length > MAX_SCRIPT_CHARS) {
      const problem = `Cannot run a script of ${code.length} characters: the limit is 4 Mi`;
      throw failure("CODE_TOO_LARGE", problem, "let a tool supply the data", { type: RangeError });
    }
    return this.#join(code, options);
  }

  /** Goes on with a run from its journal, or gives its stored outcome. */
  async resume(
    runId: string,
    options: Pick<CodemodeRunOptions, "tools" | "signal" | "suspend"> = {},
  ): Promise<CodemodeResult> {
    checkName(runId, "runId");
    checkResumeOptions(options, "options");
    const { tools, signal, suspend } = options;
    return this.#join(undefined, { tools, signal, suspend, runId });
  }

  /** The ids of the runs that have begun and have no outcome, oldest first. */
  async pending(): Promise<string[]> {
    return this.#engine.request<string[]>("pending").answer;
  }

  /** Removes a run's records and files, stopping it if it is running. What it stored for its conversation stays. */
  async forget(runId: string): Promise<void> {
    checkName(runId, "runId");
    const running = this.#runs.get(runId);
    // A suspended run always rejects, which here means only that it has stopped.
    if (running) await running.join({ suspend: AbortSignal.abort() }).catch(() => {});
    await this.#engine.request({ forget: runId }).answer;
  }

  /** Starts a conversation with a copy of another's stored values. */
  async fork(
    conversationId: string,
    newId: string,
    options: {
      /** The id of a run. The values are taken as they were when it began, and not as they are now. */
      before?: string | undefined;
    } = {},
  ): Promise<void> {
    checkName(conversationId, "conversationId");
    checkName(newId, "newId");
    checkForkOptions(options, "options");
    await this.#engine.request({ fork: { from: conversationId, to: newId, before: options.before } }).answer;
  }

  /** The tools that are not deferred, the globals and the namespaces, as declarations in that language. */
  declarations(language: CodemodeLanguage = "javascript", options: Pick<CodemodeRunOptions, "tools"> = {}): string {
    checkLanguage(language, "language");
    checkDeclarationOptions(options, "options");
    return loadAddon().declareTools(toNativeJson(this.#catalogueOf(this.#tools(options.tools))), language);
  }

  /** Ends every guest and aborts their calls. It can be called again, and never rejects. */
  close(): Promise<void> {
    void this.#expiry.stop();
    this.#closing ??= this.#engine.close();
    return this.#closing;
  }

  /** `close()`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #tools(more: readonly CodemodeTool[] = []): readonly CodemodeTool[] {
    const { tools = [] } = this.#options;
    const list = typeof tools === "function" ? tools() : tools;
    checkTools(list, "tools");
    return [...list, ...more.filter(({ name }) => !list.some((own) => own.name === name))];
  }

  #catalogueOf(tools: readonly CodemodeTool[]): ReturnType<typeof nativeCatalogue> {
    return nativeCatalogue(tools, this.#options.globals ?? [], this.#options.namespaces ?? []);
  }

  /** Callers that ask for the same run at once share it. */
  #join(source: string | undefined, options: CodemodeRunOptions): Promise<CodemodeResult> {
    checkRunOptions(options, "options");
    const { runId = randomUUID(), conversationId = "default", language = "javascript" } = options;
    let run = this.#runs.get(runId);
    if (run?.isSuspended) {
      const again = () => this.#join(source, options);
      return run.result.then(again, again);
    }
    if (!run) {
      const tools = this.#tools(options.tools);
      const catalogue = this.#catalogueOf(tools);
      const flags = { isAnonymous: options.runId === undefined, isAborted: options.signal?.aborted ?? false };
      const request = { runId, source, language, conversationId, catalogue, ...flags };
      run = new Run(this.#engine, request, tools, this.#options.globals ?? []);
      this.#runs.set(runId, run);
      const leave = () => this.#runs.delete(runId);
      run.result.then(leave, leave);
    }
    return run.join(options);
  }
}
