import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { processWide } from "./process-wide.js";

/** The folder that holds a conversation's stores. */
export function rootOf({ cwd, sessionManager }: ExtensionContext, snapshotRoot: string | undefined): string {
  if (snapshotRoot) return resolve(cwd, snapshotRoot);
  const file = sessionManager.getSessionFile();
  return file ? resolve(dirname(file), "ipython") : processWide("temporary", temporaryRoots)(sessionManager);
}

/** A session without a file can still be reloaded and forked, so its state lasts as long as its manager does. */
function temporaryRoots(): (manager: object) => string {
  const byManager = new WeakMap<object, string>();
  const all = new Set<string>();
  const remove = (root: string) => {
    all.delete(root);
    try {
      rmSync(root, { recursive: true, force: true, maxRetries: 3 });
    } catch {
      // A throw from here would end the host.
    }
  };
  const collected = new FinalizationRegistry(remove);
  process.on("exit", () => all.forEach(remove));
  return (manager) => {
    let root = byManager.get(manager);
    if (!root) {
      root = mkdtempSync(join(tmpdir(), "ipython-provisioner-pi-"));
      byManager.set(manager, root);
      all.add(root);
      collected.register(manager, root);
    }
    return root;
  };
}
