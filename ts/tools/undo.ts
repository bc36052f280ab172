import type { UndoResult } from "../index.js";
import { listOf } from "./notices.js";

const quoted = (path: string): string => `\`${path.replace(/\p{Cc}/gu, "?")}\``;

/** Says in one line what an undo did. */
export function describeUndo({ restored, removed, kept, failed = [], inexactReason, files }: UndoResult): string {
  const lists = {
    Restored: restored,
    Removed: removed,
    "Left as they are, having no saved form or being in use by a thread or task": kept,
    "Could not be restored": failed.map(({ name }) => name),
    "Files put back": files?.restored.map(quoted) ?? [],
    "Files removed": files?.removed.map(quoted) ?? [],
    "Files left as they are": files?.kept.map(({ path, reason }) => `${quoted(path)} (${reason})`) ?? [],
  };
  const sentences = Object.entries(lists).flatMap(([heading, names]) =>
    names.length > 0 ? `${heading}: ${listOf(names)}.` : [],
  );
  const limit = inexactReason ? ` Only variables and common settings were put back, because ${inexactReason}.` : "";
  return `[undo] ${sentences.join(" ") || "No variable had changed."}${limit} ${files ? "Effects outside the working directory" : "Files and other outside effects"} are not undone.`;
}
