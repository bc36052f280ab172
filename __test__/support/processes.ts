import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { MODE } from "./mode.js";
import { IS_WINDOWS, NO_SIGNALS } from "./platform.js";
import { skipIf } from "./skip.js";
import { waitUntil } from "./wait.js";

/** To `kill`, 0 and negative numbers mean whole groups and 1 is init: a parsing slip must never get that far. */
function checked(pid: number | undefined): number {
  if (pid === undefined || !Number.isInteger(pid) || pid <= 1 || pid === process.pid) {
    throw new Error(`Not the id of a process that a test started: ${pid}`);
  }
  return pid;
}

/** Empty for a process that has gone, or is not ours to look at. */
function about(pid: number | string, entry: "status" | "environ" | "cwd"): string {
  try {
    const path = `/proc/${pid}/${entry}`;
    return entry === "cwd" ? readlinkSync(path) : readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/**
 * Prints the pid and the parent of every process: the 3rd and 9th 32-bit words of its `PROCESSENTRY32`. A parent that is
 * younger than its child has only been given the real one's pid since.
 */
const PARENTS_ON_WINDOWS = `
from ctypes import *
system = windll.kernel32
def birth(pid):
    times = (c_uint64 * 4)()
    system.GetProcessTimes(c_void_p(system.OpenProcess(0x1000, 0, pid)), *(byref(times, at) for at in (0, 8, 16, 24)))
    return times[0]
snapshot, entry = c_void_p(system.CreateToolhelp32Snapshot(2, 0)), (c_uint32 * 76)(304)
step = system.Process32First
while step(snapshot, entry):
    if birth(entry[8]) <= birth(entry[2]) != 0: print(entry[2], entry[8])
    step = system.Process32Next`;

const statusParent = (pid: number | string) => Number(/^PPid:\s*(\d+)/m.exec(about(pid, "status"))?.[1]);

/** For each process, zombies included, its parent. */
function parents(): Map<number, number> {
  if (process.platform === "linux") {
    return new Map(readdirSync("/proc").flatMap((id) => (/^\d+$/.test(id) ? [[Number(id), statusParent(id)]] : [])));
  }
  const list = IS_WINDOWS
    ? execFileSync(`${process.env.IPYTHON_PROVISIONER_PYTHON}`, ["-Sc", PARENTS_ON_WINDOWS], { encoding: "utf8" })
    : execFileSync("ps", ["-A", "-o", "pid=", "-o", "ppid="], { encoding: "utf8" });
  return new Map([...list.matchAll(/(\d+) +(\d+)/g)].map(([, id, parent]) => [Number(id), Number(parent)]));
}

const parentOf = (pid: number): number =>
  process.platform === "linux" ? statusParent(pid) : Number(parents().get(pid));

/** Every process below `pid`, zombies included. */
export function descendantsOf(pid: number | undefined): number[] {
  const [all, found] = [parents(), new Set([checked(pid)])];
  for (const above of found) for (const [id, parent] of all) if (parent === above) found.add(id);
  return [...found].slice(1);
}

/** Inherited by what the tests start, so that it tells a daemon of theirs from a stranger's. */
const MARKER = `IPYTHON_PROVISIONER_TEST_RUN=${process.env.IPYTHON_PROVISIONER_TEST_RUN}`;

/** They read as empty while a process replaces its program. */
function variablesOf(pid: number): string[] {
  if (process.platform !== "linux") return [];
  const deadline = Date.now() + 1000;
  let text = about(pid, "environ");
  while (text === "" && isAlive(pid) && Date.now() < deadline) text = about(pid, "environ");
  return text.split("\0");
}

/** A number from inside a sandbox is some stranger's out here. */
function ours(pid: number | undefined): number {
  const id = checked(pid);
  for (let above = id; above > 1; above = parentOf(above)) {
    if (above === process.pid || variablesOf(above).includes(MARKER)) return id;
  }
  throw new Error(`Process ${id} has gone, or was not started by these tests`);
}

export function signalProcess(pid: number | undefined, signal: NodeJS.Signals): void {
  if (signal !== "SIGKILL") skipIf(...NO_SIGNALS);
  process.kill(ours(pid), signal);
}

/** Signals the group that `leader` leads, as a terminal does. */
export function signalGroup(leader: number | undefined, signal: NodeJS.Signals): void {
  skipIf(...NO_SIGNALS);
  process.kill(-ours(leader), signal);
}

/**
 * A zombie counts as gone: in a container, init may never collect it. Not while it has a second thread, which still
 * holds its descriptors open.
 */
export function isAlive(pid: number | undefined): boolean {
  const id = checked(pid);
  try {
    if (process.platform !== "linux") return process.kill(id, 0);
    return !/^State:\s+[ZX].*^Threads:\s+[01]$/ms.test(readFileSync(`/proc/${id}/status`, "utf8"));
  } catch {
    return false;
  }
}

export const waitUntilGone = (...pids: (number | undefined)[]): Promise<void> =>
  waitUntil(() => !pids.some(isAlive), `the end of processes ${pids.join(", ")}`);

/** The live processes that work in `dir` and call themselves `pid`, in a namespace below ours. */
function inSandbox(dir: string, pid: number | undefined): number[] {
  if (!Number.isInteger(pid)) throw new Error(`Not the id of a process: ${pid}`);
  const numbers = new RegExp(`^NSpid:.*\\d\\t${pid}$`, "m");
  const found = readdirSync("/proc").filter((id) => about(id, "cwd") === dir && numbers.test(about(id, "status")));
  return found.map(Number);
}

/** Our number for a live process whose id came from a kernel in `dir`. `client.pid` is ours already. */
export function hostPid(dir: string, pid: number | undefined): number {
  if (MODE !== "sandbox") return checked(pid);
  const found = inSandbox(dir, pid);
  if (found.length !== 1) throw new Error(`${found.length} processes in ${dir} call themselves ${pid}`);
  return ours(found[0]);
}

/** For an id from a kernel in `dir`, when the process may end before `hostPid` could be asked. */
export const isAliveIn = (dir: string, pid: number | undefined): boolean =>
  MODE === "sandbox" ? inSandbox(dir, pid).length > 0 : isAlive(pid);

export const waitUntilGoneIn = (dir: string, ...pids: (number | undefined)[]): Promise<void> =>
  waitUntil(() => !pids.some((pid) => isAliveIn(dir, pid)), `the end of processes ${pids.join(", ")}`);
