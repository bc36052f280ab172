// What every script shares. Importing it moves to the root of the checkout.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const IS_WINDOWS = process.platform === "win32";

/** The name of a program's file. */
export const programName = (name) => (IS_WINDOWS ? `${name}.exe` : name);

/** The folder of a virtual environment that holds its programs. */
export const programsOf = (venv) => join(venv, IS_WINDOWS ? "Scripts" : "bin");

export const PLAIN_PYTHON = IS_WINDOWS ? "python" : "python3";

/** The words that run npm. On Windows `npm` is a batch file, which only a shell can start. */
export const NPM = IS_WINDOWS ? [process.env.ComSpec, "/d", "/c", "npm"] : ["npm"];

/** The script behind the command `name` of an installed npm package. Windows cannot run the links in `.bin`. */
export function scriptOf(dependency, name) {
  const { bin } = readJson(`node_modules/${dependency}/package.json`);
  return join("node_modules", dependency, bin[name] ?? bin);
}

/** Runs a command and says whether it succeeded. Its output goes to stderr, which keeps `npm pack --json` parseable. */
export function succeeds(command, args, options) {
  const { status, error } = spawnSync(command, args, { stdio: ["ignore", 2, 2], ...options });
  if (error) console.error(`Cannot run \`${command}\`: ${error.message}`);
  return status === 0;
}

/** Runs a command, and ends the script if it fails. */
export function run(command, args, options) {
  if (!succeeds(command, args, options)) fail(`Failed: ${command} ${args.join(" ")}`);
}

/** Runs a command for what it prints, and ends the script if it fails. */
export function output(command, args, options) {
  const settings = { stdio: ["ignore", "pipe", 2], encoding: "utf8", maxBuffer: 64 << 20, ...options };
  const { status, stdout, error } = spawnSync(command, args, settings);
  if (status !== 0) fail(`Failed: ${command} ${args.join(" ")}${error ? `: ${error.message}` : ""}`);
  return stdout.trim();
}

export const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

export function fail(message) {
  console.error(message);
  process.exit(1);
}

/** Does `work` unless it last succeeded on the same `inputs` (files) and all its `outputs` still exist. */
export function whenChanged(name, { inputs, outputs, force = false }, work) {
  const hash = createHash("sha256");
  for (const file of inputs) hash.update(`\0${file}\0`).update(readFileSync(file));
  const digest = hash.digest("hex");
  const stamp = `.cache/stamps/${name}`;
  if (!force && [stamp, ...outputs].every(existsSync) && readFileSync(stamp, "utf8") === digest) return;

  rmSync(stamp, { force: true });
  work();
  mkdirSync(".cache/stamps", { recursive: true });
  writeFileSync(stamp, digest);
}
