// Reads and copies stores by their published layout (docs/snapshot-format.md). Checksums are left to the engine.
import { copyFile, link, mkdir, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Mark } from "./marks.js";

/** One snapshot of a store. */
export interface Stored {
  serial: number;
  cell: number;
  /** It is the state as the cell left it, and not as a later undo did. */
  isCheckpoint: boolean;
}

function unlessMissing<Value>(fallback: Value): (error: NodeJS.ErrnoException) => Value {
  return (error) => {
    if (error.code !== "ENOENT") throw error;
    return fallback;
  };
}

const namesIn = (folder: string): Promise<string[]> => readdir(folder).catch(unlessMissing([]));

async function manifestsOf(folder: string): Promise<{ name: string; serial: number }[]> {
  const names = (await namesIn(join(folder, "manifests"))).filter((name) => /^\d+\.(json|twin)$/.test(name));
  return names.map((name) => ({ name, serial: Number.parseInt(name, 10) })).sort((a, b) => a.serial - b.serial);
}

/** The snapshots in `folder`, oldest first. */
export async function snapshotsIn(folder: string): Promise<Stored[]> {
  const found: Stored[] = [];
  for (const { name, serial } of await manifestsOf(folder)) {
    if (found.at(-1)?.serial === serial) continue;
    const text = await readFile(join(folder, "manifests", name), "utf8").catch(unlessMissing(""));
    try {
      const { cell, checkpoint } = JSON.parse(text.slice(text.indexOf("\n")));
      if (Number.isInteger(cell)) found.push({ serial, cell, isCheckpoint: Boolean(checkpoint) });
    } catch {
      // Damaged, so its twin stands in.
    }
  }
  return found;
}

/** The snapshot that `mark` names, or else the nearest before it. Never one of a later cell. */
export function snapshotAt(snapshots: readonly Stored[], { cell, undos }: Mark): Stored | undefined {
  const checkpoint = snapshots.find((each) => each.cell === cell && each.isCheckpoint);
  return (undos === 0 && checkpoint) || snapshots.findLast((each) => each.cell <= cell);
}

/** Makes `target` what `source` was when `serial` was its latest snapshot. */
export async function branchStore(source: string, serial: number, target: string): Promise<void> {
  const share = async (part: string, names: string[]) => {
    await mkdir(join(target, part), { recursive: true, mode: 0o700 });
    for (const name of names) {
      const [from, to] = [join(source, part, name), join(target, part, name)];
      // No file of a store ever changes, so a link is as good as a copy. One that has just been collected is missing.
      await link(from, to)
        .catch(() => copyFile(from, to))
        .catch(unlessMissing(undefined));
    }
  };
  const manifests = (await manifestsOf(source)).flatMap((each) => (each.serial <= serial ? each.name : []));
  await share("chunks", await namesIn(join(source, "chunks")));
  await share("manifests", manifests);
}
