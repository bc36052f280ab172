import type { UndoneFiles } from "../files/changes.js";

/** A variable that was not saved or did not come back, and why. */
export interface LostVariable {
  /** What it was bound to in `__main__`. */
  name: string;
  /** A few words, fit to show to a person or a model. */
  reason: string;
}

/** Which way a state was brought back. */
export interface Exactness {
  /** True if the whole process came back. False if its variables were loaded from their pickles. */
  exact: boolean;
  /** Why it was not exact, as a phrase that can follow "because". */
  inexactReason?: string;
}

/** What a start got back from an earlier kernel. */
export interface RestoreResult extends Exactness {
  /** The variables that are back. */
  restored: string[];
  /** Includes what was skipped when the snapshot was saved. */
  failed: LostVariable[];
  /** The store's folder. */
  path: string;
}

/** The result of a save. */
export interface SnapshotResult {
  /** The variables that the snapshot holds. */
  saved: string[];
  /** Those that it could not hold. The kernel still has them. */
  skipped: LostVariable[];
  /** The size of the snapshot. */
  bytes: number;
  /** How much of it the store did not have yet. */
  bytesWritten: number;
  /** The store's folder. */
  path: string;
}

/** The state after one cell. */
export interface Checkpoint {
  /** The cell's execution count. */
  cell: number;
  /** The cell's source, for choosing which to go back to. */
  code: string;
  /** How the cell ended. One that failed may have changed variables too. */
  status: "ok" | "error" | "aborted";
  /** When the cell ended, in milliseconds since 1970. */
  at: number;
  /** True if an undo or a checkout has taken it back. Absent otherwise. */
  undone?: boolean;
}

/** What an undo did, by name. */
export interface UndoResult extends Exactness {
  /** These had changed or were gone, and are back. If it is `exact`, a large value that was only read may be among them. */
  restored: string[];
  /** These were not there yet. */
  removed: string[];
  /** These stay as they are: they have no saved form, or a thread or task is working on them. */
  kept: string[];
  /** These were there, and could not be brought back. Absent if there are none. */
  failed?: LostVariable[];
  /** What became of the files: with `history.files`, and in the adoption of a fork that has a copy of them. */
  files?: UndoneFiles;
}
