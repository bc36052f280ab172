import { warn } from "../common/errors.js";

const unsaved = new Set<() => Promise<unknown>>();

function saveAll(): void {
  const saves = [...unsaved];
  for (const save of saves) cancelSaveAtExit(save);
  for (const save of saves) {
    save().catch((error: Error) => warn(error.message));
  }
}

/** Calls `save` once, if the host runs out of work. Its pending promise keeps the host alive until it is done. */
export function saveAtExit(save: () => Promise<unknown>): void {
  if (unsaved.size === 0) process.on("beforeExit", saveAll);
  unsaved.add(save);
}

export function cancelSaveAtExit(save: () => Promise<unknown>): void {
  if (unsaved.delete(save) && unsaved.size === 0) process.off("beforeExit", saveAll);
}
