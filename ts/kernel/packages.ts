import { resolve } from "node:path";
import * as check from "../common/checks.js";
import type { InstallApprover } from "../host/approval.js";
import type { PythonSkillRuntimeInfo } from "../host/skills.js";
import { loadAddon } from "../native/addon.js";
import type * as Rust from "../native/generated/kernel.js";
import type { Input } from "../native/input.js";

/** The options that give a kernel an environment of its own, built by uv. */
export interface EnvironmentOptions {
  /** Requirement strings, such as `pandas>=2`. The interpreter's own packages stay visible, and are never changed. */
  packages?: readonly string[] | undefined;
  /** A version for uv to find or download, such as `3.12`. It is used in place of `python`. */
  pythonVersion?: string | undefined;
  /** The uv program. Else it is looked for on PATH and in its usual home, or installed into the cache with pip. */
  uvPath?: string | undefined;
  /** What may be installed besides `packages`: anything by default, nothing, or what a function approves. */
  install?: boolean | InstallApprover | undefined;
}

/** Options of an install into a running kernel. */
export interface InstallOptions {
  /** Stops the install, which then rejects and changes nothing. */
  signal?: AbortSignal | undefined;
}

/** The result of an install. */
export interface InstallResult {
  /** The requirements that the kernel did not hold yet. */
  added: string[];
  /** Distributions that were imported already, and keep their old version until the kernel restarts. */
  needsRestart: string[];
}

export const checkPackages = check.arrayOf(
  check.expecting("a requirement string, such as `pandas>=2`", check.isSystemText),
);
/** For packages that a model names for a sandboxed kernel. The host would fetch a path or a URL outside the sandbox. */
export const checkPackagesByName = check.arrayOf(
  check.expecting(
    "a name with any versions, such as `pandas>=2`, since cells run in a sandbox",
    (value) => check.isSystemText(value) && loadAddon().isRequirementByName(value),
  ),
);
export const checkVersion = check.expecting(
  'a version as a string, such as "3.12"',
  (value) => check.isSystemText(value) && /^[^-\s]/.test(value),
);
export const checkInstallOptions = check.optionsOf<InstallOptions>({ signal: check.signal });

export const environmentChecks = {
  packages: checkPackages,
  pythonVersion: checkVersion,
  uvPath: check.path,
  install: check.expecting("true, false or a function", (value) => ["boolean", "function"].includes(typeof value)),
};

export function nativeEnvironmentOptions(
  cwd: string,
  { packages, pythonVersion, uvPath, install = true }: EnvironmentOptions,
  skills: readonly PythonSkillRuntimeInfo[] = [],
): Input<Rust.PackageOptions> {
  const skillPaths = skills.flatMap(({ packagePath }) => (packagePath ? [resolve(cwd, packagePath)] : []));
  const policy = typeof install === "function" ? "approved" : install ? "anything" : "nothing";
  return { packages, pythonVersion, uvPath, skillPaths, install: policy };
}
