import type { ExtensionToolContext } from "@earendil-works/pi-coding-agent";
import { createIpythonToolDefinition } from "../../tools/ipython.js";
import type { IpythonToolInput } from "../../tools/ipython-types.js";
import type { Previews } from "../../tools/previews.js";
import { withHarnessTools } from "./harness-tools.js";
import { type PythonExtensionOptions, toolOptionsIn } from "./options.js";
import { processWide } from "./process-wide.js";

/** `session.dispose()` tells extensions nothing. Its only sign is that their contexts begin to throw. */
const DISPOSAL_CHECK_MS = 250;

const holders = processWide("holders", () => new Map<string, SessionKernel>());

/** The kernel of this process that has the store in `folder`, if any. */
export const holderOf = (folder: string): SessionKernel | undefined => holders.get(folder);

/** A kernel on one store, which ends when its session is disposed. */
export class SessionKernel {
  readonly #folder: string;
  readonly #tool: ReturnType<typeof createIpythonToolDefinition>;
  readonly #watch: NodeJS.Timeout;
  #ctx: ExtensionToolContext;
  /** `stuck` is after a cell that was aborted, and so may still be running. */
  #state: "idle" | "running" | "stuck" = "idle";
  #closing: Promise<void> | undefined;

  constructor(folder: string, options: PythonExtensionOptions, ctx: ExtensionToolContext) {
    const running = () => (this.#state === "running" ? this.#ctx : undefined);
    this.#folder = folder;
    this.#ctx = ctx;
    this.#tool = createIpythonToolDefinition(ctx.cwd, {
      ...toolOptionsIn(options),
      ...(options.harnessTools && withHarnessTools(options, ctx.tools, running)),
      sessionId: ctx.sessionManager.getSessionId(),
      snapshotDir: folder,
    });
    this.#watch = setInterval(() => isDisposed(this.#ctx) && this.close(), DISPOSAL_CHECK_MS).unref();
    holders.set(folder, this);
  }

  get isClosed(): boolean {
    return this.#closing !== undefined;
  }

  async execute(
    id: string,
    input: IpythonToolInput,
    signal: AbortSignal | undefined,
    previews: Previews,
    ctx: ExtensionToolContext,
  ) {
    this.#ctx = ctx;
    this.#state = "running";
    let stopped = false;
    try {
      const result = await this.#tool.execute(id, input, signal, previews.onUpdate, ctx);
      stopped = result.details.status !== "aborted";
      return result;
    } finally {
      this.#state = stopped ? "idle" : "stuck";
    }
  }

  /** Puts the state on disk, unless that could mean waiting for a cell. */
  async save(): Promise<void> {
    if (this.#closing) await this.#closing;
    else if (this.#state === "idle") await this.#tool.provisioner.manager?.snapshotState();
  }

  /** Saves, ends the process and unlocks the store. */
  close(): Promise<void> {
    clearInterval(this.#watch);
    this.#closing ??= this.#tool.dispose().then(() => {
      if (holders.get(this.#folder) === this) holders.delete(this.#folder);
    });
    return this.#closing;
  }
}

/** Whether the session of `ctx` has been disposed, replaced or reloaded. */
export function isDisposed(ctx: ExtensionToolContext): boolean {
  try {
    ctx.isIdle();
    return false;
  } catch {
    return true;
  }
}
