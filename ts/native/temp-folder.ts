import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { loadAddon } from "./addon.js";
import type { NativeTempFolder } from "./binding.js";
import { logging } from "./log.js";

const unremoved = new Set<NativeTempFolder>();

function removeAll(): void {
  for (const folder of unremoved) folder.remove();
}

/**
 * A new private folder. It lasts until `remove` or the host's exit; if the host is killed, the next host removes it.
 */
export class TempFolder {
  readonly #native: NativeTempFolder;
  readonly path: string;

  constructor(parent = tmpdir()) {
    this.#native = new (loadAddon().NativeTempFolder)(resolve(parent));
    this.path = this.#native.path();
    if (unremoved.size === 0) process.on("exit", removeAll);
    unremoved.add(this.#native);
  }

  /** It can be called again, and never rejects. */
  async remove(): Promise<void> {
    // Delete asynchronously first, since the native `remove` blocks. A later host removes whatever is left.
    await rm(this.path, { recursive: true, force: true }).catch(logging("remove a temporary folder"));
    this.#native.remove();
    unremoved.delete(this.#native);
    if (unremoved.size === 0) process.off("exit", removeAll);
  }
}
