// Finds and loads the Rust core. No path to it is written as an import, so a bundler does not try to bundle it.

import { chmodSync, existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { failure } from "../common/errors.js";
import { version } from "../common/version.js";
import type * as Native from "./binding.js";

const NAME = "ipython-provisioner";
/** The folders of `npm/`. */
const PREBUILT = [
  "darwin-arm64",
  "darwin-x64",
  "linux-arm64-gnu",
  "linux-arm64-musl",
  "linux-x64-gnu",
  "linux-x64-musl",
  "win32-x64",
];
const BUILD_IT = "install it from its git repository with Rust on PATH, which builds one";

interface Addon {
  path: string;
  exports: typeof Native;
}

let addon: Addon | undefined;

/** Loads the Rust core, on first use. */
export function loadAddon(): typeof Native {
  addon ??= load();
  return addon.exports;
}

/** The Rust core, if something has loaded it. */
export const loadedAddon = (): typeof Native | undefined => addon?.exports;

/** The file that the Rust core is loaded from. */
export function addonPath(): string {
  addon ??= load();
  return addon.path;
}

/** The program that runs JavaScript scripts, which is shipped beside the addon. */
export function guestPath(): string {
  const path = addonPath().replace(/\.node$/, ".guest");
  // Zip files and bundlers' copy steps drop mode bits. If they cannot be put back, starting the guest says why.
  attempt(() => statSync(path).mode & 0o111 || chmodSync(path, 0o755));
  return path;
}

function load(): Addon {
  const platform = thisPlatform();
  const path = find(platform);
  if (!path) throw missing(platform);
  let exports: typeof Native;
  try {
    exports = createRequire(path)(path);
  } catch (cause) {
    throw unloadable(path, cause as Error);
  }
  if (exports.VERSION === version) {
    const level = process.env.IPYTHON_PROVISIONER_LOG;
    if (level) exports.startLog(level);
    return { path, exports };
  }
  throw loadFailure(
    `it is version ${version}, but the addon at \`${path}\` is ${exports.VERSION ?? "older"}`,
    `run \`npm install ${NAME}-${platform}@${version}\`; beside a bundle, copy the .node and .guest files again`,
  );
}

function thisPlatform(): string {
  const { platform, arch } = process;
  if (platform !== "linux") return `${platform}-${arch}`;
  // The C library that is really loaded. `process.report` knows it too, but takes milliseconds.
  const mapped = attempt(() => readFileSync("/proc/self/maps", "utf8"));
  return `linux-${arch}-${!mapped || /\/libc(\.so\.6|-2\.\d+\.so)/.test(mapped) ? "gnu" : "musl"}`;
}

function find(platform: string): string | undefined {
  const file = `${NAME}.${platform}.node`;
  const dependency = `${NAME}-${platform}`;

  /** An addon that was built in place, or else the one of the platform package. */
  const ofPackage = (root: string) =>
    existing(join(root, file)) ??
    attempt(() => {
      const require = createRequire(join(root, "package.json"));
      // Resolve only a declared dependency: Bun may download a package that it cannot find.
      return require("./package.json").optionalDependencies[dependency] && require.resolve(`${dependency}/${file}`);
    });

  /** In a bundle, the package's own folder is not known, and need not exist. */
  const ofProgram = (folder: string) => {
    const root = installed(folder, NAME);
    return existing(join(folder, file)) ?? (root && ofPackage(root)) ?? installed(folder, join(dependency, file));
  };

  // In a CommonJS bundle, esbuild leaves `import.meta` empty, and Bun writes the builder's path into it.
  const here = import.meta.url ? fileURLToPath(import.meta.url) : __filename;
  let found = /[\\/]native[\\/]addon\.[jt]s$/.test(here) ? ofPackage(join(here, "../../..")) : undefined;
  if (found) return found;
  for (const program of [here, createRequire(here).main?.filename, process.execPath]) {
    if (program) found ??= ofProgram(dirname(program));
  }
  return found;
}

/** The real path of `name` in the nearest `node_modules` that has it. */
function installed(folder: string, name: string): string | undefined {
  const path = join(folder, "node_modules", name);
  if (existsSync(path)) return realpathSync(path);
  return folder === dirname(folder) ? undefined : installed(dirname(folder), name);
}

function missing(platform: string): Error {
  const problem = `it has no addon for ${platform}`;
  if (!PREBUILT.includes(platform))
    return loadFailure(`${problem}; there are prebuilt ones for ${PREBUILT.join(", ")}`, BUILD_IT);
  const install = `run \`npm install ${NAME}-${platform}@${version}\``;
  const others = PREBUILT.filter(find);
  if (others.length > 0) {
    return loadFailure(
      `${problem}, only for ${others.join(" and ")}`,
      `it was installed for another system. Remove node_modules and install again on this one, or ${install}`,
    );
  }
  return loadFailure(
    problem,
    "install without `--omit=optional`. If you did, remove node_modules and package-lock.json, from which npm can " +
      `drop optional packages, and install again; or ${install}. A bundle needs that package's .node and .guest ` +
      "files beside it",
  );
}

function unloadable(path: string, cause: Error): Error {
  const hint = /GLIBC_[\d.]+'? not found/.test(cause.message)
    ? `this system's glibc is older than that addon's. Use a newer system, or ${BUILD_IT}`
    : `the file may be damaged, or made for another system. Install the package again, or ${BUILD_IT}`;
  return loadFailure(`the system refuses the addon at \`${path}\`: ${cause.message}`, hint, { cause });
}

const loadFailure = (problem: string, hint: string, options?: ErrorOptions) =>
  failure("ADDON_UNAVAILABLE", `Cannot load ${NAME}: ${problem}`, hint, options);

const existing = (path: string) => (existsSync(path) ? path : undefined);

function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
