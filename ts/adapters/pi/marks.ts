import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { isObject } from "../../common/checks.js";

/** The `customType` of our entries in pi's session file. The model never sees them. */
export const MARK = "ipython-provisioner.state";

/** Says where the state is that a call left. */
export interface Mark {
  /** The session that made the call. A fork has copies of its parent's marks. */
  session: string;
  /** Which of that session's stores. */
  store: string;
  /** The last cell that had run. */
  cell: number;
  /** How many calls have undone cells since then, without running one. */
  undos: number;
}

/**
 * A session file can come from anywhere and loading a snapshot runs code, so a mark must not be able to name a path.
 */
const isMark = (data: unknown): data is Mark =>
  isObject(data) &&
  typeof data.session === "string" &&
  typeof data.store === "string" &&
  /^[0-9a-f]{8}$/.test(data.store) &&
  Number.isInteger(data.cell) &&
  Number.isInteger(data.undos);

/** The last mark among `entries` that passes `test`. */
export function lastMark(entries: readonly SessionEntry[], test = (_mark: Mark) => true): Mark | undefined {
  const marks = entries.map((entry) => entry.type === "custom" && entry.customType === MARK && entry.data);
  return marks.filter(isMark).findLast(test);
}

/** The name of the folder of a mark's store. */
export const folderOf = ({ session, store }: Pick<Mark, "session" | "store">): string =>
  `${encodeURIComponent(session)}.${store}`;

/** Whether two marks name one state. No mark stands for the empty one. */
export const sameMark = (a: Mark | undefined, b: Mark | undefined): boolean =>
  a && b ? folderOf(a) === folderOf(b) && a.cell === b.cell && a.undos === b.undos : a === b;
