import { totalmem } from "node:os";
import { resolve } from "node:path";
import * as check from "../common/checks.js";
import type * as Rust from "../native/generated/kernel.js";
import type { Input } from "../native/input.js";
import type { RestoreResult } from "./state-results.js";

/** When state is saved, and how much of it. */
export interface SnapshotOptions {
  /** How long after a cell the state is saved: 1,500 by default. */
  debounceMs?: number | undefined;
  /** A variable whose saved form is larger is skipped: 1 GiB by default. */
  maxVariableBytes?: number | undefined;
  /** The largest variables are skipped until the rest fit: 4 GiB by default. */
  maxBytes?: number | undefined;
}

/** The options that say whether and where state is kept. */
export interface StateOptions {
  /** Keep state in this folder, and resume from it at every start. A relative path starts at `cwd`. */
  snapshotDir?: string | undefined;
  /** Keep a checkpoint for each cell, for undo. Off by default, since each cell then costs a fork. */
  history?:
    | boolean
    | {
        /** How many of the latest cells can be undone: 20 by default. */
        keep?: number | undefined;
        /** After this long without a cell, older checkpoints are saved and their processes ended: 10 minutes by default. */
        idleMs?: number | undefined;
        /** An undo also puts back what cells did to the files under `cwd`. For a folder that only this kernel works in. */
        files?: boolean | undefined;
        /** With `files`, a larger file is not kept, and is named: 1 GiB by default. */
        maxFileBytes?: number | undefined;
      }
    | undefined;
  /** Tunes the saving that `snapshotDir` or `history` turns on. */
  snapshot?: SnapshotOptions | undefined;
  /** Called once for each start that got an earlier state back, when the kernel is usable. */
  onRestore?: ((result: RestoreResult) => void) | undefined;
}

const checkHistory = check.fieldsOf<Extract<StateOptions["history"], object>>({
  files: check.boolean,
  maxFileBytes: check.numberFrom(1, "bytes"),
  keep: check.numberFrom(1, "checkpoints"),
  idleMs: check.numberFrom(0, "milliseconds"),
});
const checkHistoryKind = check.expecting(
  "true, false or `{ keep }`",
  (value) => typeof value === "boolean" || check.isObject(value),
);

export const followsFiles = (history: StateOptions["history"]): boolean =>
  typeof history === "object" && history.files === true;

export const stateChecks: Record<keyof StateOptions, check.Check> = {
  snapshotDir: check.path,
  history: (value, name) => (check.isObject(value) ? checkHistory : checkHistoryKind)(value, name),
  snapshot: check.fieldsOf<SnapshotOptions>({
    debounceMs: check.numberFrom(0, "milliseconds"),
    maxVariableBytes: check.numberFrom(1, "bytes"),
    maxBytes: check.numberFrom(1, "bytes"),
  }),
  onRestore: check.callback,
};

/** The bound on the memory of all this host's checkpoints. */
function checkpointMemory(): number | undefined {
  const name = "IPYTHON_PROVISIONER_CHECKPOINT_BYTES";
  const given = process.env[name] ? Number(process.env[name]) : undefined;
  check.optional(check.numberFrom(0, "bytes"))(given, name);
  return check.whole(given ?? Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY) / 4);
}

/** The key of an option that only the manager sets: a `snapshotDir` that is not worth saving to when the host exits. */
export const temporaryStore = Symbol("temporaryStore");

interface TemporaryStore {
  folder: string;
  savesOnlyAtShutdown: boolean;
}

export function nativeStateOptions(
  cwd: string,
  options: StateOptions & { [temporaryStore]?: TemporaryStore },
): Input<Rust.StateOptions> {
  const { snapshotDir, history, snapshot, [temporaryStore]: temporary } = options;
  return {
    snapshotDir: snapshotDir ? resolve(cwd, snapshotDir) : temporary?.folder,
    history: history ? check.whole((history === true ? undefined : history.keep) ?? 20) : undefined,
    idleMs: typeof history === "object" ? check.whole(history.idleMs) : undefined,
    followsFiles: followsFiles(history),
    maxFileBytes: typeof history === "object" ? check.whole(history.maxFileBytes) : undefined,
    copiesBytes: history ? checkpointMemory() : undefined,
    debounceMs: check.whole(snapshot?.debounceMs),
    maxVariableBytes: check.whole(snapshot?.maxVariableBytes),
    maxBytes: check.whole(snapshot?.maxBytes),
    savesOnlyAtShutdown: temporary?.savesOnlyAtShutdown,
  };
}
