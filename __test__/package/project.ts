import { execFile } from "node:child_process";
import { existsSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll } from "vitest";
import { makeTempDir, removeDir } from "../support/files.js";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const INSTALL_TIMEOUT_MS = 600_000;

// `npm test` exports settings, its prefix among them, that would point a nested npm back at this checkout.
export const inherited = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(config_local_prefix|package_)/.test(name)),
);

const folders: string[] = [];
afterAll(() => folders.forEach(removeDir));

/** It lasts until the end of the test file. */
export function temporaryFolder(): string {
  const folder = makeTempDir();
  folders.push(folder);
  return folder;
}

/** Gives a function that runs a command with these variables, for its stdout. It rejects with all that was printed. */
export const runner =
  (env: NodeJS.ProcessEnv) =>
  (cwd: string, command: string, ...args: string[]): Promise<string> =>
    new Promise((resolve, reject) => {
      execFile(command, args, { cwd, env }, (error, stdout, stderr) =>
        error ? reject(new Error(stderr + stdout || error.message)) : resolve(stdout),
      );
    });

/** The first on PATH. */
export const findProgram = (name: string, path = process.env.PATH ?? ""): string | undefined =>
  path
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);

const pinnedBun = join(root, ".cache/tools/bun/node_modules/.bin/bun");
export const bun = existsSync(pinnedBun) ? pinnedBun : findProgram("bun");

/** A PATH with the runtimes, npm and a shell, and no compiler of any kind. */
export function barePath(): string {
  const folder = temporaryFolder();
  const node = process.versions.bun ? findProgram("node") : process.execPath;
  const npm = findProgram("npm", [dirname(node ?? ""), process.env.PATH].join(delimiter));
  const programs = { node, npm, bun, sh: "/bin/sh", python3: process.env.IPYTHON_PROVISIONER_PYTHON };
  for (const [name, path] of Object.entries(programs)) if (path) symlinkSync(path, join(folder, name));
  return folder;
}
