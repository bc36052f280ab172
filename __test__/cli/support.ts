import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { afterEach } from "vitest";
import { tempVariables, waitUntil } from "../support/index.js";

export const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** Run before the test's folder is removed, which `onTestFinished` is too late for. */
export const cleanUps: (() => Promise<void>)[] = [];
afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

export interface Ended {
  status: number | NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/** The built command, on the runtime that runs the tests. It is ended with the test. */
export class RunningCommand {
  readonly child: ChildProcessWithoutNullStreams;
  readonly ended: Promise<Ended>;
  stdout = "";
  stderr = "";

  constructor(dir: string, args: string[], env: NodeJS.ProcessEnv = {}, main = MAIN) {
    const child = spawn(process.execPath, [main, ...args], {
      cwd: dir,
      env: { ...process.env, ...tempVariables(dir), ...env },
    });
    for (const name of ["stdout", "stderr"] as const) {
      child[name].setEncoding("utf8").on("data", (text) => {
        this[name] += text;
      });
    }
    this.child = child;
    this.ended = new Promise((resolve) => {
      child.on("close", (code, signal) =>
        resolve({ status: code ?? signal, stdout: this.stdout, stderr: this.stderr }),
      );
    });
    cleanUps.push(async () => {
      child.kill("SIGKILL");
      await this.ended;
    });
  }

  printed(text: string): Promise<void> {
    return waitUntil(() => this.stdout.includes(text), `the output ${JSON.stringify(text)}`);
  }
}

export const command = (dir: string, args: string[], env?: NodeJS.ProcessEnv): Promise<Ended> =>
  new RunningCommand(dir, args, env).ended;

/** A notebook in format 4. A string is a code cell. */
export function notebook(...cells: (string | object)[]): string {
  const code = (text: string) => ({ cell_type: "code", metadata: {}, outputs: [], source: text.split(/(?<=\n)/) });
  const metadata = { kernelspec: { name: "python3", language: "python" } };
  const all = cells.map((cell) => (typeof cell === "string" ? code(cell) : cell));
  return JSON.stringify({ cells: all, metadata, nbformat: 4, nbformat_minor: 4 }, null, 1);
}
