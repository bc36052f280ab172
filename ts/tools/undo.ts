import type { KernelClient, UndoResult } from "../index.js";
import type { Client } from "../kernel/client.js";
import { listOf } from "./notices.js";

/** Undoes cells as a model counts them, those that died included, and says so in one line. */
export async function undoForModel(kernel: KernelClient, cells: number): Promise<string> {
  const client = kernel as Client;
  const died = Math.min(client.cellsThatDied, cells);
  const line =
    cells > died
      ? describeUndo(await client.undo(cells - died))
      : "[undo] A cell that ends its kernel leaves no change to the variables, so there was nothing to undo.";
  client.cellsThatDied -= died;
  return line;
}

function describeUndo({ restored, removed, kept, failed = [] }: UndoResult): string {
  const lists = {
    Restored: restored,
    Removed: removed,
    "Left as they are, having no saved form": kept,
    "Could not be restored": failed.map(({ name }) => name),
  };
  const sentences = Object.entries(lists).flatMap(([heading, names]) =>
    names.length > 0 ? `${heading}: ${listOf(names)}.` : [],
  );
  return `[undo] ${sentences.join(" ") || "No variable had changed."} Files and other outside effects are not undone.`;
}
