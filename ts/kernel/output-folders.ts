// Finds the folder for the full text of a result: its provisioner's, which is the only one that a sandboxed cell can
// read.
import { loadAddon } from "../native/addon.js";
import type { NativeProvisioner } from "../native/binding.js";
import { TempFolder } from "../native/temp-folder.js";
import type { Engine } from "./engine.js";

const owners = new Map<string, WeakRef<Engine>>();
const collected = new FinalizationRegistry<string>((path) => owners.get(path)?.deref() ?? owners.delete(path));
let sharedFolder: TempFolder | undefined;

/** The folders that stay in use after their provisioner: a conversation may be evicted before its result is formatted. */
export const conversationFolders = new Set<string>();

/** Gives the path of the engine's output folder, by which `destinationOf` finds the engine from now on. */
export function registerFolder(engine: Engine): string {
  const path = loadAddon().outputFolderOf(engine.native);
  owners.set(path, new WeakRef(engine));
  collected.register(engine, path);
  return path;
}

/** A result may have been stored and edited, so a path that nobody living owns is never written to. */
export function destinationOf(path: string | undefined): NativeProvisioner | string {
  const engine = owners.get(path ?? "")?.deref();
  if (engine && !engine.isDisposed) return engine.native;
  if (path && conversationFolders.has(path)) return engine?.native ?? path;
  sharedFolder ??= new TempFolder();
  return sharedFolder.path;
}
