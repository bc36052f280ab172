import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { factorySource } from "./factory.js";
import { tempVariables, writeFile } from "./files.js";
import { NO_POSIX_SHELL } from "./platform.js";
import { skipIf } from "./skip.js";
import { waitUntil } from "./wait.js";

/** For a host to import. */
export const PACKAGE = pathToFileURL(createRequire(import.meta.url).resolve("ipython-provisioner")).href;

export interface HostOptions {
  env?: Record<string, string>;
  /** Shell commands that run in the host's process before it becomes the host. */
  before?: string;
}

/** Writes a module for a host or a worker, in which `provision(options)` and `report(value)` are defined. */
export function writeHostScript(dir: string, script: string): string {
  const preamble = `
    import { writeSync } from "node:fs";
    import { IpythonKernelProvisioner } from ${JSON.stringify(PACKAGE)};
    const provision = ${factorySource(dir)};
    const report = (value) => writeSync(1, JSON.stringify(value) + "\\n");
  `;
  return writeFile(dir, `host-${randomUUID()}.mjs`, preamble + script);
}

/** A program that uses the package, on the runtime that runs the tests, leading a process group of its own. */
export class Host {
  readonly exit: Promise<{ code: number | null; signal: NodeJS.Signals | null }>;
  stderr = "";
  readonly #child: ChildProcess;
  #unread = "";
  #closed = false;

  constructor(dir: string, script: string, { env, before = "" }: HostOptions = {}) {
    if (before) skipIf(...NO_POSIX_SHELL);
    const shell = before ? ["/bin/sh", "-c", `${before}\nexec "$@"`, "sh"] : [];
    const [program, ...args] = [...shell, process.execPath, writeHostScript(dir, script)];
    // Temporary files go under `dir`, since a killed host cannot remove its own.
    // Reading extra certificates, which no host needs, would be most of Node's start.
    const variables = { ...process.env, ...tempVariables(dir), NODE_EXTRA_CA_CERTS: undefined, ...env };
    this.#child = spawn(program, args, { cwd: dir, env: variables, detached: true });
    this.#child.stdout?.setEncoding("utf8").on("data", (text) => {
      this.#unread += text;
    });
    this.#child.stderr?.setEncoding("utf8").on("data", (text) => {
      this.stderr += text;
    });
    this.exit = new Promise((resolve) => {
      this.#child.on("close", (code, signal) => {
        this.#closed = true;
        resolve({ code, signal });
      });
    });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** The next value that the script passes to `report`. */
  async next<T = unknown>(): Promise<T> {
    await waitUntil(() => this.#unread.includes("\n") || this.#closed, "a report from the host");
    const end = this.#unread.indexOf("\n");
    if (end < 0) throw new Error(`The host ended without a report: ${JSON.stringify(await this.exit)}\n${this.stderr}`);
    const line = this.#unread.slice(0, end);
    this.#unread = this.#unread.slice(end + 1);
    return JSON.parse(line);
  }

  async stop(): Promise<void> {
    if (this.#child.exitCode === null && this.#child.signalCode === null) this.#child.kill("SIGKILL");
    await this.exit;
  }
}
