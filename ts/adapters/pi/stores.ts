import { loadAddon } from "../../native/addon.js";
import type { Mark } from "./marks.js";

/** One snapshot of a store. */
export interface Stored {
  serial: number;
  cell: number;
  /** It is the state as the cell left it, and not as a later undo did. */
  isCheckpoint: boolean;
}

/** The snapshots in `folder`, oldest first. */
export async function snapshotsIn(folder: string): Promise<Stored[]> {
  return JSON.parse(await loadAddon().snapshotsIn(folder));
}

/** The snapshot that `mark` names, or else the nearest before it. Never one of a later cell. */
export function snapshotAt(snapshots: readonly Stored[], { cell, undos }: Mark): Stored | undefined {
  const checkpoint = snapshots.find((each) => each.cell === cell && each.isCheckpoint);
  return (undos === 0 && checkpoint) || snapshots.findLast((each) => each.cell <= cell);
}

/** Makes `target` what `source` was when `serial` was its latest snapshot. */
export async function branchStore(source: string, serial: number, target: string): Promise<void> {
  await loadAddon().branchStore(source, serial, target);
}
