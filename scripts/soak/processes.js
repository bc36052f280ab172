// The processes that this host has started, as /proc shows them.
import { readdirSync, readFileSync } from "node:fs";

/** Empty for a process that has gone. */
export function about(pid, entry) {
  try {
    return readFileSync(`/proc/${pid}/${entry}`, "utf8");
  } catch {
    return "";
  }
}

export const field = (pid, name) => Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(about(pid, "status"))?.[1]);

export const parentOf = (pid) => field(pid, "PPid");

/** A zombie counts as gone: in a container, init may never collect it. */
export const isAlive = (pid) => /^State:\s*[^ZX\s]/m.test(about(pid, "status"));

function isDescendant(pid) {
  for (let above = parentOf(pid); above > 1; above = parentOf(above)) if (above === process.pid) return true;
  return false;
}

/** Says whether it did. To `kill`, 0 and negative numbers mean whole groups, and 1 is init. */
export function killDescendant(pid) {
  if (!Number.isInteger(pid) || pid <= 1 || !isDescendant(pid)) return false;
  try {
    return process.kill(pid, "SIGKILL");
  } catch (error) {
    if (error.code === "ESRCH") return false;
    throw error;
  }
}

/** Descendants, zombies among them, and orphans, which are known by the temporary folder that they inherited. */
export function startedProcesses() {
  const isOrphan = (pid) => about(pid, "environ").split("\0").includes(`TMPDIR=${process.env.TMPDIR}`);
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => pid > 1 && pid !== process.pid && (isDescendant(pid) || isOrphan(pid)))
    .map((pid) => `${pid} ${about(pid, "comm").trim()}`);
}
