// The flags that describe a kernel, for every command that starts one.

import { resolve } from "node:path";
import { KILL_AFTER_MS } from "../common/defaults.js";
import type { OptionNames } from "../common/explanation.js";
import { isPath } from "../common/platform.js";
import type { IpythonKernelProvisionerOptions } from "../index.js";
import { MIN_MEMORY_MIB } from "../kernel/confinement.js";
import { bytes, type Flag, type FlagValues, milliseconds } from "./command.js";
import { UsageError } from "./errors.js";

/** The flags that affect whether a kernel can start, which are all that `doctor` takes. */
export const startFlags: readonly Flag[] = [
  { name: "cwd", value: "FOLDER", help: "The kernel's working directory (default: this one)" },
  { name: "python", value: "PROGRAM", help: "The interpreter: a path, or a name on PATH" },
  { name: "python-version", value: "VERSION", help: "A version for uv to find or download, such as 3.12" },
  { name: "with", value: "PACKAGE", help: "A requirement to install first, such as 'pandas>=2'. Repeat for more" },
  { name: "sandbox", help: "Confine cells to the working directory, with no network. Needs bubblewrap" },
  { name: "read", value: "PATH", help: "Let the sandbox read this too. Repeat for more" },
  { name: "write", value: "PATH", help: "Let the sandbox read and change this too. Repeat for more" },
  { name: "network", help: "Let the sandbox use the network" },
  { name: "memory-limit", value: "SIZE", help: "Stop a cell that takes the kernel past this, such as 512M or 2G" },
];

export const kernelFlags: readonly Flag[] = [
  ...startFlags,
  { name: "snapshot-dir", value: "FOLDER", help: "Save the variables here, and resume from them" },
  { name: "no-autoreload", help: "Do not reload the project's modules when their source changes" },
  { name: "timeout", value: "SECONDS", help: "Stop a cell that runs for longer (default: no limit)" },
  {
    name: "kill-after",
    value: "SECONDS",
    help: `Kill the kernel if a stopped cell goes on for this long (default: ${KILL_AFTER_MS / 1000})`,
  },
];

export interface KernelSetup {
  cwd: string;
  options: IpythonKernelProvisionerOptions;
}

function sandboxOf(values: FlagValues): IpythonKernelProvisionerOptions["sandbox"] {
  const paths = (name: string) => values[name]?.map((path) => resolve(path));
  if (values.sandbox) return { read: paths("read"), write: paths("write"), network: Boolean(values.network) };
  // A user who gives one of these believes that cells are confined, so ignoring it would be unsafe.
  const stray = ["read", "write", "network"].find((name) => values[name]);
  if (stray) throw new UsageError(`\`--${stray}\` widens a sandbox, and there is none`, "add `--sandbox`");
  return undefined;
}

/** Paths start where the command was typed, as the shell completed them, and not at `--cwd`. */
export function kernelSetup(values: FlagValues): KernelSetup {
  const last = (name: string) => values[name]?.at(-1);
  const [python, pythonVersion, snapshotDir] = ["python", "python-version", "snapshot-dir"].map(last);
  if (python && pythonVersion) {
    throw new UsageError("`--python` and `--python-version` both choose the interpreter", "give only one of them");
  }
  return {
    cwd: resolve(last("cwd") ?? "."),
    options: {
      python: python && isPath(python) ? resolve(python) : python,
      pythonVersion,
      packages: values.with,
      snapshotDir: snapshotDir && resolve(snapshotDir),
      sandbox: sandboxOf(values),
      limits: { memoryBytes: bytes(values, "memory-limit", MIN_MEMORY_MIB) },
      autoreload: values["no-autoreload"] ? false : undefined,
      timeoutMs: milliseconds(values, "timeout"),
      killAfterMs: milliseconds(values, "kill-after") ?? KILL_AFTER_MS,
    },
  };
}

/** The flag behind each of the library's options, for the messages that name one. */
export const FLAG_NAMES: OptionNames = {
  python: "`--python`",
  pythonVersion: "`--python-version`",
  snapshotDir: "`--snapshot-dir`",
  cwd: "`--cwd`",
  sandbox: "`--sandbox`",
  "sandbox.read": "`--read`",
  "sandbox.write": "`--write`",
  "limits.memoryBytes": "`--memory-limit`",
};
