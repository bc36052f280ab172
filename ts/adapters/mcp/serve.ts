import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import type { IpythonKernelProvisionerOptions } from "../../index.js";
import { Kernel } from "./kernel.js";
import { Roots } from "./roots.js";
import { CallScheduler } from "./scheduler.js";
import { registerTools } from "./tools.js";

export interface ServerSetup {
  cwd: string;
  /** Whether a root of the client's takes the place of `cwd`. */
  followsRoots: boolean;
  options: IpythonKernelProvisionerOptions;
  version: string;
  replyAfterMs: number;
  /** Words an error of the library for the client. */
  explain: (error: Error) => string;
}

/** Reports when it closes. `onclose` cannot be used for that, since `serveStdio` overwrites it. */
class WatchedTransport extends StdioServerTransport {
  readonly #onClosed: () => void;

  constructor(onClosed: () => void) {
    super();
    this.#onClosed = onClosed;
  }

  override async close(): Promise<void> {
    await super.close();
    this.#onClosed();
  }
}

/** Resolves when the client has gone or a signal has come, and the kernel has been saved and ended. */
export async function serve(setup: ServerSetup): Promise<void> {
  const { cwd, options, version, replyAfterMs, explain } = setup;
  const roots = setup.followsRoots ? new Roots() : undefined;
  const kernel = new Kernel(
    Promise.resolve(roots?.folder).then((folder) => folder ?? cwd),
    options,
  );
  const scheduler = new CallScheduler(replyAfterMs, explain);
  const create = () => {
    const server = new McpServer({ name: "ipython-provisioner", version });
    server.server.oninitialized = () => void roots?.ask(server);
    registerTools(server, scheduler, kernel, roots);
    return server;
  };
  await new Promise<void>((end) => {
    // The handlers are never removed: clients send a signal after closing stdin, which would cut the last save short.
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => end());
    serveStdio(create, { transport: new WatchedTransport(end), onerror: (error) => console.error(error.message) });
  });
  scheduler.stopAll();
  await kernel.dispose(options.snapshotDir !== undefined);
}
