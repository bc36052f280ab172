import { spawnSync } from "node:child_process";

const TIMEOUT_MS = 10_000;

export type Attempt = { outcome: "ok" | "failed"; text: string } | { outcome: "missing" };

/** Runs a program to its end, and gives what it printed, or why it failed. */
export function attempt(program: string, args: string[]): Attempt {
  const { error, status, signal, stdout, stderr } = spawnSync(program, args, {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "pipe"],
    timeout: TIMEOUT_MS,
    killSignal: "SIGKILL",
  });
  if ((error as NodeJS.ErrnoException | undefined)?.code === "ENOENT") return { outcome: "missing" };
  if (error) return { outcome: "failed", text: error.message };
  if (status === 0) return { outcome: "ok", text: stdout.trim() };
  return { outcome: "failed", text: stderr.trim() || `it ended with ${signal ?? `status ${status}`}` };
}
