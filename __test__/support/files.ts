import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { cp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { vi } from "vitest";

export const makeTempDir = (): string => realpathSync(mkdtempSync(join(tmpdir(), "kernel-test-")));

/** The variables that make `dir` the folder for temporary files, on any system. */
export const tempVariables = (dir: string) => ({ TMPDIR: dir, TEMP: dir, TMP: dir });

export function stubTemp(dir: string): void {
  for (const name of Object.keys(tempVariables(dir))) vi.stubEnv(name, dir);
}

/** A killed host's processes may still add files or hold them open, and `maxRetries` does not list the folder again. */
export function removeDir(dir: string): void {
  const deadline = Date.now() + 10_000;
  for (;;) {
    try {
      rmSync(dir, { recursive: true, force: true });
      return;
    } catch (error) {
      const mayPass = ["ENOTEMPTY", "EBUSY", "EPERM"].includes(`${(error as NodeJS.ErrnoException).code}`);
      if (!mayPass || Date.now() > deadline) throw error;
    }
  }
}

/** Not `cpSync`, which on Windows crashes Node 22 if a path has an accent. */
export const copyTree = (from: string, to: string): Promise<void> => cp(from, to, { recursive: true });

/** Writes `name` under `dir`, with any folders it needs, and gives its path. */
export function writeFile(dir: string, name: string, text = "", mode = 0o644): string {
  const path = join(dir, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
  return path;
}

export const hasFile = (dir: string, name: string): boolean => existsSync(join(dir, name));

/** The lines of a file that may not exist yet. */
export const readLines = (path: string): string[] =>
  existsSync(path) ? readFileSync(path, "utf8").split(/\r?\n/).filter(Boolean) : [];
