/** A file or a link that a cell has created, changed or deleted. */
export interface FileChange {
  /** From the kernel's `cwd`, with `/` between its parts. */
  path: string;
  /** In bytes. For one that was deleted, the size that it had. */
  size: number;
  /** A file that was renamed is one that is `deleted`, and one that is `created`. */
  change: "created" | "changed" | "deleted";
}

/** What an undo, a rollback or an adoption did to the files. Each list is sorted by path. */
export interface UndoneFiles {
  /** These were written. */
  restored: string[];
  /** These were deleted. */
  removed: string[];
  /** These were left, and so do not match the state, each for a reason that is fit to show. */
  kept: { path: string; reason: string }[];
}
