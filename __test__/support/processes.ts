import { execFileSync, spawnSync } from "node:child_process";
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

/** Prints the parent of a process, which is the last word of its `PROCESS_BASIC_INFORMATION`. */
const PARENT_ON_WINDOWS = `
import ctypes, sys, _winapi
about, process = (ctypes.c_size_t * 6)(), ctypes.c_void_p(_winapi.OpenProcess(0x1000, False, int(sys.argv[1])))
ctypes.windll.ntdll.NtQueryInformationProcess(process, 0, about, ctypes.sizeof(about), None)
print(about[5])`;

function parentOf(pid: number): number {
  if (IS_WINDOWS) {
    const python = `${process.env.IPYTHON_PROVISIONER_PYTHON}`;
    return Number(spawnSync(python, ["-Sc", PARENT_ON_WINDOWS, `${pid}`], { encoding: "utf8" }).stdout);
  }
  if (process.platform === "linux") return Number(/^PPid:\s*(\d+)/m.exec(about(pid, "status"))?.[1]);
  return Number(execFileSync("ps", ["-o", "ppid=", "-p", `${pid}`], { encoding: "utf8" }));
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
