import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, readlinkSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { realpath, rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { failure, messageOf, warn } from "../common/errors.js";
import { logging } from "../native/log.js";
import { TempFolder } from "../native/temp-folder.js";
import { checkManagedOptions, type ManagedKernelOptions } from "./setup.js";

/** What a later host needs to start a conversation where it was. `env` may hold secrets, so it is never written. */
type SetupRecord = Omit<ManagedKernelOptions, "env">;

const RECORD = "setup.json";

/** Each conversation's folder: under `snapshotRoot`, or else in a temporary folder and only until its release. */
export class Stores {
  readonly #snapshotRoot: string | undefined;
  #temporary: TempFolder | undefined;

  constructor(snapshotRoot: string | undefined) {
    this.#snapshotRoot = snapshotRoot;
  }

  get areTemporary(): boolean {
    return this.#snapshotRoot === undefined;
  }

  get root(): string {
    if (this.#snapshotRoot) return this.#snapshotRoot;
    this.#temporary ??= new TempFolder();
    return this.#temporary.path;
  }

  /** A temporary one is new each time, so nothing comes back from a folder that a release could not remove. */
  folderFor(id: string): string {
    // As UTF-16, so that ids which differ only in a broken character get different folders too.
    return join(this.root, this.areTemporary ? randomUUID() : createHash("sha256").update(id, "utf16le").digest("hex"));
  }

  /** What an earlier host recorded of a conversation that it did not release. */
  readSetup(id: string): SetupRecord {
    if (this.areTemporary) return {};
    const path = join(this.folderFor(id), RECORD);
    try {
      const record = JSON.parse(readFileSync(path, "utf8"));
      checkManagedOptions(record, "options");
      return record;
    } catch (error) {
      if (isAbsence(error)) return {};
      const hint = "call `release()`, and then `get()` with the conversation's `cwd`";
      throw failure("STORE_FAILED", `Cannot read the conversation's setup in \`${path}\`: ${messageOf(error)}`, hint);
    }
  }

  /** Replaces the record, in one step. An empty record is removed instead. */
  writeSetup(id: string, { cwd, binary }: SetupRecord): void {
    if (this.areTemporary) return;
    const path = join(this.folderFor(id), RECORD);
    try {
      if (cwd || binary) {
        writeFileSync(`${path}.new`, JSON.stringify({ cwd, binary }), { mode: 0o600 });
        renameSync(`${path}.new`, path);
      } else rmSync(path);
    } catch (error) {
      if (!isAbsence(error)) warn(`Cannot record the conversation's setup in \`${path}\`: ${messageOf(error)}`);
    }
  }

  /** Removes the record, so that the conversation may begin again with another setup. */
  forgetSetup(id: string): void {
    this.writeSetup(id, {});
  }

  /** Removes a conversation's folder, if it is temporary. */
  async discard(folder: string): Promise<void> {
    if (!this.areTemporary) return;
    // A conversation that took over a spare kernel has a link to that kernel's folder.
    const real = await realpath(folder).catch(() => folder);
    for (const path of [real, folder])
      await rm(path, { recursive: true, force: true }).catch(logging("remove a conversation's store"));
  }

  /** Removes the temporary root once its last users have `ended`. Conversations that begin meanwhile get a new one. */
  async closeAfter(ended: Promise<unknown>): Promise<void> {
    const temporary = this.#temporary;
    this.#temporary = undefined;
    await ended;
    await temporary?.remove();
  }
}

const isAbsence = (error: unknown): boolean => ["ENOENT", "ENOTDIR"].includes((error as { code: string }).code);

/**
 * Makes the working directory of a sandboxed conversation that was given none. The rest of `store` stays hidden from
 * it.
 */
export function privateFolderIn(store: string): string {
  const folder = join(store, "work");
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    // The same path before and after an eviction, though the store of a spare is then reached through a link.
    return realpathSync(folder);
  } catch {
    // The kernel's start will report that the folder is missing.
    return folder;
  }
}

/** Where a conversation's files of full output go. It is the same path before and after an eviction. */
export function outputFolderIn(store: string): string {
  try {
    // The kernel of a spare used its own folder, to which `store` is a link.
    return resolve(dirname(store), readlinkSync(store), "output");
  } catch {
    return join(store, "output");
  }
}
