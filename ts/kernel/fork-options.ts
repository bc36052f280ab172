import { resolve } from "node:path";
import { cwdSource, hiding } from "./confinement.js";
import {
  anchoredAt,
  checkLocal,
  type ForkOptions,
  type IpythonKernelProvisionerOptions,
  outputFolder,
  provisionerOptionsIn,
} from "./options.js";
import { temporaryStore } from "./state-options.js";

type Options = IpythonKernelProvisionerOptions & { [cwdSource]?: string | undefined };

/** A fork shares no folder that a manager has given its parent. */
const UNMANAGED = { [temporaryStore]: undefined, [outputFolder]: undefined };

/** All the options of a fork of the provisioner that has `cwd` and `own`. With a copy, `given.cwd` says where that goes. */
export function forkOptions(cwd: string, own: Options, given: ForkOptions): Options & { cwd: string } {
  const isCopy = given.files === "copy";
  if (isCopy && (own.launcher ?? given.launcher)) checkLocal(given.files, "files");
  const isSandboxed = Boolean(given.sandbox ?? own.sandbox);
  const folder = given.cwd ? resolve(given.cwd) : (own[cwdSource] ?? cwd);
  // A sandbox shows a copy where the original is, so that the paths in variables lead to the copy.
  const forkCwd = isSandboxed && (isCopy || !given.cwd) ? cwd : folder;

  // What the parent hides by a relative name, such as `.env`, is hidden in the fork's folder too.
  const hidden = typeof own.sandbox === "object" ? (own.sandbox.hide ?? []) : [];
  const { snapshotDir, ...inherited } = forkCwd === cwd ? own : hiding(anchoredAt(cwd, own), ...hidden);
  // An inherited `pythonVersion` would take precedence over the fork's own `python`.
  if (given.python) inherited.pythonVersion = undefined;
  // In a folder that it shares, an undo would take back what others wrote while its cells ran.
  if (!isCopy && typeof own.history === "object") inherited.history = { ...own.history, files: false };
  const all = { ...inherited, ...UNMANAGED, ...provisionerOptionsIn(given), cwd: forkCwd };
  return hiding({ ...all, [cwdSource]: folder === forkCwd ? undefined : folder }, snapshotDir);
}
