import { readFileSync } from "node:fs";
import { waitUntil } from "./wait.js";

/** To `kill`, 0 and negative numbers mean whole groups and 1 is init: a parsing slip must never get that far. */
function checked(pid: number | undefined): number {
  if (pid === undefined || !Number.isInteger(pid) || pid <= 1 || pid === process.pid) {
    throw new Error(`Not the id of a process that a test started: ${pid}`);
  }
  return pid;
}

export function signalProcess(pid: number | undefined, signal: NodeJS.Signals): void {
  process.kill(checked(pid), signal);
}

/** Signals the group that `leader` leads, as a terminal does. */
export function signalGroup(leader: number | undefined, signal: NodeJS.Signals): void {
  process.kill(-checked(leader), signal);
}

/** A zombie counts as gone: in a container, init may never collect it. */
export function isAlive(pid: number | undefined): boolean {
  const id = checked(pid);
  try {
    if (process.platform !== "linux") return process.kill(id, 0);
    return !/\) [ZX] /.test(readFileSync(`/proc/${id}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export const waitUntilGone = (...pids: (number | undefined)[]): Promise<void> =>
  waitUntil(() => !pids.some(isAlive), `the end of processes ${pids.join(", ")}`);
