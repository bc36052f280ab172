import { dirname, resolve } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { TempFolder } from "../../native/temp-folder.js";
import { processWide } from "./process-wide.js";

/** The folder that holds a conversation's stores. */
export function rootOf({ cwd, sessionManager }: ExtensionContext, snapshotRoot: string | undefined): string {
  if (snapshotRoot) return resolve(cwd, snapshotRoot);
  const file = sessionManager.getSessionFile();
  return file ? resolve(dirname(file), "ipython") : processWide("temporary", temporaryRoots)(sessionManager);
}

/**
 * A session without a file can still be reloaded and forked, so its state lasts as long as its `sessionManager` does.
 */
function temporaryRoots(): (manager: object) => string {
  const byManager = new WeakMap<object, TempFolder>();
  const collected = new FinalizationRegistry((root: TempFolder) => void root.remove());
  return (manager) => {
    let root = byManager.get(manager);
    if (!root) {
      root = new TempFolder();
      byManager.set(manager, root);
      collected.register(manager, root);
    }
    return root.path;
  };
}
