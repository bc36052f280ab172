import { join, resolve } from "node:path";
import { guard } from "../common/callbacks.js";
import * as check from "../common/checks.js";
import { KILL_AFTER_MS } from "../common/defaults.js";
import { failure, shutDownError } from "../common/errors.js";
import { unlessAborted, withDeadline } from "../common/waiting.js";
import { approves } from "../host/approval.js";
import type { Client } from "../kernel/client.js";
import { hiding } from "../kernel/confinement.js";
import { type IpythonKernelProvisionerOptions, outputFolder, provisionerOptionsIn } from "../kernel/options.js";
import { follow, IpythonKernelProvisioner } from "../kernel/provisioner.js";
import type { ExecuteResult } from "../kernel/result.js";
import { logging } from "../native/log.js";
import { TempFolder } from "../native/temp-folder.js";
import { type Asked, type Needs, type Plan, plan } from "./restart-rules.js";
import { cancelledStart, cutByShutdown, emptyResult, failedStart, fromCell } from "./results.js";
import {
  checkCallOptions,
  checkConstructorOptions,
  type KernelConstructorOptions,
  type KernelExecuteOptions,
  type KernelExecuteResult,
  type KernelShutdownResult,
} from "./types.js";

/** Long enough for a busy machine, where a listing that was given up would read as "no variables". */
const LISTING_TIMEOUT_MS = 5000;

/** @internal Gives a tool the details of a call that its result leaves out. */
export interface Observer {
  onProgress?: ((stage: string) => void) | undefined;
  /** Called when the kernel is ready for the cell. */
  onReady(client: Client, restartReason: Plan["reason"]): Promise<void>;
  /** Gets the cell as the provisioner gave it, with `changes` and `files`, and any warning about packages. */
  onCell(cell: ExecuteResult, notice: string): void;
  /** Gets the error behind a `StartupError`. */
  onStartError(error: Error): void;
}

/** One call, with the provisioners that a shutdown has to end. */
interface Run {
  observer: Observer | undefined;
  starting?: IpythonKernelProvisioner;
  isShutDown: boolean;
}

/** A kernel for tools that state their needs on each call. It restarts when those change, and says so. */
export class PythonKernel {
  readonly #cwd: string;
  readonly #keepState: boolean;
  readonly #options: IpythonKernelProvisionerOptions;
  #current: { provisioner: IpythonKernelProvisioner; client: Client; needs: Needs } | undefined;
  #run: Run | undefined;
  /** Holds the files of full output, which a model may ask for after a restart. */
  #outputs: TempFolder | undefined;

  /** Starts nothing. */
  constructor(options: KernelConstructorOptions) {
    checkConstructorOptions(options, "options");
    check.path(options.cwd, "cwd");
    this.#cwd = resolve(options.cwd);
    this.#keepState = options.keepState ?? false;
    this.#options = { killAfterMs: KILL_AFTER_MS, ...provisionerOptionsIn(options) };
  }

  /** Whether there is a process. False before the first call, and after a death or a shutdown. */
  isAlive(): boolean {
    return this.#current?.client.isRunning ?? false;
  }

  /** Runs a cell. A start that fails is a result, named `StartupError`, and leaves a running kernel as it was. */
  execute(options: KernelExecuteOptions): Promise<KernelExecuteResult> {
    return this.executeObserved(options, undefined);
  }

  /** @internal */
  async executeObserved(options: KernelExecuteOptions, observer: Observer | undefined): Promise<KernelExecuteResult> {
    checkCallOptions(options, "options");
    check.string(options.code, "code");
    if (this.#run)
      throw failure("CALL_IN_PROGRESS", "Cannot run a cell: kernel busy", "wait for the running call, or abort it");
    const run: Run = { observer, isShutDown: false };
    this.#run = run;
    try {
      const result = await this.#execute(run, options).catch((error) => {
        // A shutdown rejects a cell that had not begun. That is reported as a cancelled call.
        if (run.isShutDown) return emptyResult();
        throw error;
      });
      if (run.isShutDown) return cutByShutdown(result);
      result.timedOut ||= result.cancelled && options.signal?.reason?.name === "TimeoutError";
      return result;
    } finally {
      if (this.#run === run) this.#run = undefined;
    }
  }

  /** Ends the kernel, and a running call with it. The next call is a first start. */
  async shutdown(timeoutMs = 1000): Promise<KernelShutdownResult> {
    check.numberFrom(0, "milliseconds")(timeoutMs, "timeoutMs");
    const run = this.#run;
    const provisioners = [this.#current?.provisioner, run?.starting].filter((each) => each !== undefined);
    const outputs = this.#outputs;
    this.#current = this.#run = this.#outputs = undefined;
    const kill = () => Promise.all(provisioners.map((each) => each.kill()));
    if (run) {
      run.isShutDown = true;
      void kill();
    }
    const gone = Promise.all(provisioners.map((each) => each.dispose())).then(async () => {
      await outputs?.remove();
      return true;
    });
    const confirmed = await withDeadline(timeoutMs, (signal) => unlessAborted(gone, signal).catch(() => false));
    if (!confirmed) void kill();
    return { confirmed };
  }

  async #execute(run: Run, options: KernelExecuteOptions): Promise<KernelExecuteResult> {
    const { code, signal, timeoutMs } = options;
    const onChunk = guard("onChunk", options.onChunk);
    const onDisplay = guard("onDisplay", options.onDisplay);
    const steps = plan(this.#current?.needs, this.isAlive(), this.#askedBy(options), this.#keepState);
    let ready: { client: Client; notice: string };
    try {
      ready = await this.#prepare(run, steps, signal);
    } catch (error) {
      const variables = await this.#variables();
      const isCancelled = signal?.aborted || run.isShutDown;
      if (!isCancelled) run.observer?.onStartError(error as Error);
      return { ...(isCancelled ? cancelledStart() : failedStart(error as Error, !this.isAlive())), variables };
    }

    if (run.observer) await run.observer.onReady(ready.client, steps.reason);
    const cell = await ready.client.execute(code, {
      signal,
      timeoutMs,
      reportChanges: run.observer !== undefined,
      reportFiles: run.observer !== undefined,
      onStream: onChunk,
      onDisplay: onDisplay && (({ data }) => onDisplay(data["text/plain"])),
    });
    run.observer?.onCell(cell, ready.notice);
    const result = fromCell(cell, ready.notice);
    const appended = result.stderr.slice(cell.stderr.length);
    if (appended) onChunk?.(appended, "stderr");
    if (cell.result !== undefined) onDisplay?.(cell.result);
    const reason = steps.reason ?? (cell.restart && "crash");
    return {
      ...result,
      variables: await this.#variables(),
      restarted: reason !== undefined,
      ...(reason && { restartReason: reason }),
      addedPackages: steps.added,
    };
  }

  /** The constructor's packages are part of every call, and its interpreter serves until a call names another. */
  #askedBy({ packages = [], pythonVersion, pythonExecutable, reset }: KernelExecuteOptions): Asked {
    const usual = this.#options;
    const interpreter =
      this.#current || pythonVersion || pythonExecutable
        ? { pythonVersion, pythonExecutable }
        : { pythonVersion: usual.pythonVersion, pythonExecutable: usual.python };
    return { ...interpreter, packages: [...(usual.packages ?? []), ...packages], reset };
  }

  async #prepare(run: Run, { action, needs, added, reason }: Plan, signal: AbortSignal | undefined) {
    const previous = this.#current;
    if (previous && action !== "start") {
      const stale = action === "install" ? (await previous.client.addPackages(added, true, signal)).needsRestart : [];
      previous.needs = needs;
      const notice = `[Already imported in another version, which stays until a reset: ${stale.join(", ")}]`;
      return { client: previous.client, notice: stale.length > 0 ? notice : "" };
    }
    const { packages, pythonVersion, pythonExecutable: python } = needs;
    await this.#checkAllowed(packages, signal);
    const outputs = this.#outputs ?? new TempFolder();
    // A sandbox shows the inner folder as read-only, even if the temporary folder is under `cwd`.
    const usual = { ...hiding(this.#options, outputs.path), [outputFolder]: join(outputs.path, "output") };
    const options = { ...usual, packages, pythonVersion, python };
    const provisioner = new IpythonKernelProvisioner(this.#cwd, options);
    if (previous && reason !== "reset") follow(provisioner, previous.provisioner);
    run.starting = provisioner;
    try {
      const client = (await provisioner.ensure(run.observer?.onProgress, signal)) as Client;
      await previous?.provisioner.dispose();
      if (run.isShutDown) throw shutDownError();
      this.#current = { provisioner, client, needs };
      this.#outputs = outputs;
      return { client, notice: "" };
    } catch (error) {
      await provisioner.dispose();
      if (outputs !== this.#outputs) await outputs.remove();
      throw error;
    }
  }

  /** A call's packages become the next provisioner's `packages`, which its `install` option does not govern. */
  async #checkAllowed(packages: readonly string[], signal = new AbortController().signal): Promise<void> {
    const known = [...(this.#options.packages ?? []), ...(this.#current?.needs.packages ?? [])];
    const asked = packages.filter((text) => !known.includes(text));
    if (asked.length === 0) return;
    if (await unlessAborted(approves(this.#options, asked, signal), signal)) return;
    const hint = "nothing was changed; use what is installed already";
    throw failure("INSTALL_FAILED", `Cannot install ${asked.join(", ")}: the host does not allow it`, hint);
  }

  /** The wait is bounded, since a task that a cell left behind may keep the kernel from answering. */
  async #variables(): Promise<string[]> {
    const list = async (signal: AbortSignal) =>
      this.#current?.client.invoke<string[] | null>("core.namespace.names_of_values", null, { signal });
    return (await withDeadline(LISTING_TIMEOUT_MS, list).catch(logging("list the variables"))) ?? [];
  }
}
