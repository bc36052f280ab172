import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import {
  evaluate,
  fetchValue,
  py,
  type Runner,
  run,
  STARTS_DESCENDANTS,
  signalProcess,
  waitUntil,
} from "../support/index.js";

/** A launcher that is a shell script, in which `"$@"` is the far command. */
export const script = (source: string): string[] => ["sh", "-c", source, "sh"];

/** The ids of the relay, the supervisor, the kernel and three new descendants. The far side of a test is this machine. */
export async function farProcesses(python: Runner): Promise<[number, number, ...number[]]> {
  await run(
    python,
    py`
      import os
      relay = int(open(f"/proc/{os.getppid()}/stat").read().rpartition(")")[2].split()[1])
    `,
  );
  const own = await fetchValue<[number, number, number]>(python, "[relay, os.getppid(), os.getpid()]");
  return [...own, ...JSON.parse(`${await evaluate(python, STARTS_DESCENDANTS)}`)];
}

/** Python for every value of a byte, and the sequences that terminals and ssh act on. */
export const EVERY_BYTE = String.raw`(bytes(range(256)) + b"\r\n~.\n\x04\x10\x11") * 8000`;

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** A server that stays in the foreground and logs to stderr. */
export class Daemon {
  log = "";
  readonly #child: ChildProcess;
  readonly #exit: Promise<unknown>;

  constructor(program: string, args: string[], env: NodeJS.ProcessEnv = process.env) {
    this.#child = spawn(program, args, { env, stdio: ["ignore", "ignore", "pipe"] });
    this.#child.stderr?.on("data", (text) => {
      this.log += text;
    });
    this.#exit = once(this.#child, "exit");
  }

  get #isRunning(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  async until(isReady: () => boolean | Promise<boolean>): Promise<void> {
    await waitUntil(async () => !this.#isRunning || (await isReady()), this.#child.spawnfile).catch((error) => {
      throw new Error(`${error.message}:\n${this.log}`);
    });
    if (!this.#isRunning) throw new Error(`${this.#child.spawnfile} has ended:\n${this.log}`);
  }

  /** Its state is thrown away, so it need not shut down in order. */
  async stop(): Promise<void> {
    if (this.#isRunning) signalProcess(this.#child.pid, "SIGKILL");
    await this.#exit;
  }
}
