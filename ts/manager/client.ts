import * as check from "../common/checks.js";
import { abortError } from "../common/errors.js";
import { checkWriteOptions, type KernelFiles } from "../files/files.js";
import {
  type Client,
  checkShutdownOptions,
  type Invocation,
  type ShutdownOptions,
  type ToolClient,
} from "../kernel/client.js";
import { checkExecuteOptions, type ExecuteOptions, type ForkOptions } from "../kernel/options.js";
import type { InstallOptions } from "../kernel/packages.js";
import { clientOf, type IpythonKernelProvisioner } from "../kernel/provisioner.js";
import { type ExecuteResult, neverRan } from "../kernel/result.js";
import type { GetOptions, SetOptions } from "../values/options.js";
import type { Conversation } from "./conversation.js";

/** A conversation's client. Each call goes to its present kernel, and brings that back if it has been evicted. */
export class ConversationClient implements ToolClient {
  readonly files: KernelFiles;
  readonly #conversation: Conversation;

  constructor(conversation: Conversation) {
    this.#conversation = conversation;
    const withFiles = conversation.withFiles.bind(conversation);
    this.files = {
      list: (folder, options) => withFiles((files) => files.list(folder, options)),
      read: ((path: string, encoding: "utf8") =>
        withFiles((files) => files.read(path, encoding))) as KernelFiles["read"],
      readStream: (path) => withFiles((files) => files.readStream(path)),
      async write(path, content, options = {}) {
        checkWriteOptions(options, "options");
        const signal = AbortSignal.any([conversation.deletion, ...(options.signal ? [options.signal] : [])]);
        await withFiles((files) => files.write(path, content, { signal }));
      },
    };
  }

  get options(): Client["options"] {
    return this.#conversation.options;
  }

  get ownerSessionId(): string {
    return this.#conversation.id;
  }

  get isRunning(): boolean {
    return this.#conversation.provisioner?.hasRunningKernel ?? false;
  }

  get pid(): number | undefined {
    return this.#conversation.provisioner?.manager?.pid;
  }

  ensure(onProgress?: (stage: string) => void, signal?: AbortSignal): Promise<void> {
    return this.#use((client) => client.ensure(onProgress, signal), signal);
  }

  async execute(code: string, options: ExecuteOptions = {}): Promise<ExecuteResult> {
    check.string(code, "code");
    checkExecuteOptions(options, "options");
    const { signal } = options;
    try {
      return await this.#conversation.use((provisioner) => provisioner.execute(code, options), signal);
    } catch (error) {
      if (signal?.aborted && error === signal.reason) return neverRan();
      throw error;
    }
  }

  set(name: string, value: unknown, options?: SetOptions) {
    return this.#use((client) => client.set(name, value, options), options?.signal);
  }

  get<Value>(expression: string, options?: GetOptions) {
    return this.#use((client) => client.get<Value>(expression, options), options?.signal);
  }

  invoke<Value>(name: string, argument: unknown, how: Invocation) {
    return this.#use((client) => client.invoke<Value>(name, argument, how), how.signal);
  }

  install(packages: readonly string[], options?: InstallOptions) {
    return this.#use((client) => client.install(packages, options), options?.signal);
  }

  listNamespaceNames(signal?: AbortSignal) {
    return this.#started((client) => client.listNamespaceNames(signal), signal);
  }

  variables(signal?: AbortSignal) {
    return this.#started((client) => client.variables(signal), signal);
  }

  snapshotState() {
    return this.#started((client) => client.snapshotState());
  }

  pruneOversizedVariables() {
    return this.#started((client) => client.pruneOversizedVariables());
  }

  checkpoints() {
    return this.#started((client) => client.checkpoints());
  }

  undo(cells?: number) {
    return this.#use((client) => client.undo(cells));
  }

  checkout(cell: number) {
    return this.#use((client) => client.checkout(cell));
  }

  fork(options?: ForkOptions) {
    return this.#use(async (client) => this.#conversation.own(await client.fork(options)));
  }

  adopt(fork: IpythonKernelProvisioner) {
    return this.#use((client) => client.adopt(fork));
  }

  restart() {
    return this.#use((client) => client.restart());
  }

  async kill(): Promise<void> {
    await this.#conversation.provisioner?.kill();
  }

  async shutdown(options: ShutdownOptions = {}): Promise<void> {
    checkShutdownOptions(options, "options");
    await this.#conversation.evict("requested", options.snapshot);
  }

  /** An abort of the wait for a place rejects as an abort of the call itself does. */
  async #use<Value>(work: (client: Client) => Promise<Value>, signal?: AbortSignal): Promise<Value> {
    check.optional(check.signal)(signal, "signal");
    try {
      return await this.#conversation.use((provisioner) => work(clientOf(provisioner)), signal);
    } catch (error) {
      throw signal?.aborted && error === signal.reason ? abortError() : error;
    }
  }

  /** For a call that starts no kernel, and would find an evicted conversation empty. It is queued at once, to keep its turn. */
  #started<Value>(work: (client: Client) => Promise<Value>, signal?: AbortSignal): Promise<Value> {
    return this.#use(
      async (client) => (await Promise.all([client.ensure(undefined, signal), work(client)]))[1],
      signal,
    );
  }
}
