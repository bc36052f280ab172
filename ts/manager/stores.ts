import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, readlinkSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { readdir, readFile, rm, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { failure, messageOf, warn } from "../common/errors.js";
import { loadAddon } from "../native/addon.js";
import { logging } from "../native/log.js";
import { TempFolder } from "../native/temp-folder.js";
import { checkManagedOptions, type ManagedKernelOptions } from "./setup.js";

/** What a later host needs to start a conversation where it was. `env` may hold secrets, so it is never written. */
type SetupRecord = Omit<ManagedKernelOptions, "env">;

export interface SavedConversation {
  /** Unknown if no kernel has started for it since ids have been recorded. */
  id: string | undefined;
  folder: string;
  lastUsedAt: number;
}

const RECORD = "setup.json";
const ID_RECORD = "id.json";
const DELETED = "deleted-";

/** Each conversation's folder: under a root of the user's, or else in a temporary one and only until its release. */
export class Stores {
  readonly #snapshotRoot: string | undefined;
  readonly #workspaceRoot: string | undefined;
  #temporary: TempFolder | undefined;
  #leftoversRemoved: Promise<unknown> | undefined;

  constructor(snapshotRoot: string | undefined, workspaceRoot: string | undefined) {
    this.#workspaceRoot = workspaceRoot && resolve(workspaceRoot);
    this.#snapshotRoot = snapshotRoot ? resolve(snapshotRoot) : this.#workspaceRoot;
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

  /** The folders that hold other conversations' state and files, besides those of `store`. */
  rootsOf(store: string): string[] {
    return [...new Set([dirname(store), dirname(this.#homeOf(store))])];
  }

  /** Makes the working directory of a conversation that has one of its own. A sandbox shows nothing else of `store`. */
  ownFolderOf(store: string): string {
    const folder = join(this.#homeOf(store), "work");
    try {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      return realpathSync(folder);
    } catch {
      // The kernel's start will report that the folder is missing.
      return folder;
    }
  }

  #homeOf(store: string): string {
    return join(this.#workspaceRoot ?? dirname(store), basename(targetOf(store)));
  }

  /** A folder's name does not give its id away. */
  writeId(id: string): void {
    if (this.areTemporary) return;
    const path = join(this.folderFor(id), ID_RECORD);
    try {
      replace(path, id);
    } catch (error) {
      warn(`Cannot record the conversation's id in \`${path}\`: ${messageOf(error)}`);
    }
  }

  /** The conversations under the user's root. */
  async list(): Promise<SavedConversation[]> {
    const saved: SavedConversation[] = [];
    for (const name of this.areTemporary ? [] : await namesIn(this.root)) {
      if (!/^[0-9a-f]{64}$/.test(name)) continue;
      const folder = join(this.root, name);
      const times = await Promise.all(["", ...(await namesIn(folder))].map((entry) => modifiedAt(join(folder, entry))));
      const id = await readFile(join(folder, ID_RECORD), "utf8")
        .then(JSON.parse)
        .catch(() => undefined);
      if (times[0]) saved.push({ id, folder, lastUsedAt: Math.floor(Math.max(...times)) });
    }
    return saved;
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

  /** Replaces the record. An empty record is removed instead. */
  writeSetup(id: string, { cwd, binary }: SetupRecord): void {
    if (this.areTemporary) return;
    const path = join(this.folderFor(id), RECORD);
    try {
      if (cwd || binary) replace(path, { cwd, binary });
      else rmSync(path);
    } catch (error) {
      if (!isAbsence(error)) warn(`Cannot record the conversation's setup in \`${path}\`: ${messageOf(error)}`);
    }
  }

  /** Removes the record, so that the conversation may begin again with another setup. */
  forgetSetup(id: string): void {
    this.writeSetup(id, {});
  }

  /**
   * Removes a store and its own working directory, unless another host has it open. Both are renamed before this
   * returns, so that neither a crash nor the next start can find half of them.
   */
  async remove(store: string): Promise<void> {
    const holder = loadAddon().holderOfStore(store);
    if (holder !== null) {
      throw failure(
        "STORE_IN_USE",
        `Cannot delete \`${store}\`: it is in use by ${holder}`,
        "delete it through that host",
      );
    }
    try {
      const doomed = [...new Set([this.#homeOf(store), targetOf(store), store])].flatMap(setAside);
      this.#leftoversRemoved ??= this.#removeLeftovers(store, doomed).catch(logging("finish earlier deletions"));
      await Promise.all([...doomed.map(removeTree), this.#leftoversRemoved]);
    } catch (error) {
      throw failure("STORE_FAILED", `Cannot delete \`${store}\`: ${messageOf(error)}`);
    }
  }

  /** Of deletions that an earlier host did not finish. */
  async #removeLeftovers(store: string, own: string[]): Promise<void> {
    for (const root of this.areTemporary ? [] : this.rootsOf(store)) {
      const paths = (await namesIn(root)).filter((name) => name.startsWith(DELETED)).map((name) => join(root, name));
      for (const path of paths) if (!own.includes(path)) await removeTree(path);
    }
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

const unlessAbsent = <Value>(promise: Promise<Value>, otherwise: Value): Promise<Value> =>
  promise.catch((error) => (isAbsence(error) ? otherwise : Promise.reject(error)));

const namesIn = (folder: string): Promise<string[]> => unlessAbsent(readdir(folder), []);

const modifiedAt = (path: string): Promise<number> =>
  unlessAbsent(
    stat(path).then((found) => found.mtimeMs),
    0,
  );

const removeTree = (path: string): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 5 });

/** Writes JSON in one step. */
function replace(path: string, value: unknown): void {
  writeFileSync(`${path}.new`, JSON.stringify(value), { mode: 0o600 });
  renameSync(`${path}.new`, path);
}

/** Gives the new path, if there was anything to rename. */
function setAside(path: string): string[] {
  const aside = join(dirname(path), DELETED + randomUUID());
  try {
    renameSync(path, aside);
    return [aside];
  } catch (error) {
    if (isAbsence(error)) return [];
    throw error;
  }
}

/** A conversation that took over a spare kernel has a link to that kernel's folder. */
function targetOf(store: string): string {
  try {
    return resolve(dirname(store), readlinkSync(store));
  } catch {
    return store;
  }
}

/** Where a conversation's files of full output go. It is the same path before and after an eviction. */
export const outputFolderIn = (store: string): string => join(targetOf(store), "output");
