import type { JournalCommit, JournalRecord, JournalStore } from "ipython-provisioner/code-mode";
import { deferred } from "../support/wait.js";

/** A host's store that tests can read, edit, stall and fail. */
export class TestStore implements JournalStore {
  readonly logs = new Map<string, JournalRecord[]>();
  readonly commits: JournalCommit[] = [];
  readonly #epochs = new Map<string, number>();
  #lastEpoch = 0;
  #trap: { type: string; spring: () => unknown } | undefined;

  claim(log: string): number {
    this.#epochs.set(log, ++this.#lastEpoch);
    return this.#lastEpoch;
  }

  read(log: string, from: number): JournalRecord[] {
    return this.logs.get(log)?.slice(from) ?? [];
  }

  async append(commit: JournalCommit): Promise<boolean> {
    const trap = this.#trap;
    if (trap && commit.entries.some(({ record }) => record.type === trap.type)) {
      this.#trap = undefined;
      await trap.spring();
    }
    if (this.#epochs.get(commit.fence.log) !== commit.fence.epoch) return false;
    this.commits.push(commit);
    for (const { log, record } of commit.entries) {
      if (!this.logs.get(log)?.push(record)) this.logs.set(log, [record]);
    }
    return true;
  }

  list(): { log: string; lastType: string }[] {
    return [...this.logs].map(([log, records]) => ({ log, lastType: records.at(-1)?.type ?? "" }));
  }

  remove(log: string): void {
    this.logs.delete(log);
    this.#epochs.delete(log);
  }

  /** The records of the run `run`, or those of one type. They are the store's own, so they can be edited. */
  records(type?: string): JournalRecord[] {
    const all = this.logs.get("run:run") ?? [];
    return type ? all.filter((record) => record.type === type) : all;
  }

  editStart(fields: object): void {
    Object.assign(this.records("start")[0] ?? {}, fields);
  }

  drop(isDropped: (record: JournalRecord) => boolean): void {
    this.logs.set(
      "run:run",
      this.records().filter((record) => !isDropped(record)),
    );
  }

  /** Holds back the next commit that has a record of this type. */
  stall(type: string): { reached: Promise<void>; release: () => void } {
    const [reached, released] = [deferred(), deferred()];
    const spring = () => {
      reached.resolve();
      return released.promise;
    };
    this.#trap = { type, spring };
    return { reached: reached.promise, release: () => released.resolve() };
  }

  /** Fails the next commit that has a record of this type. */
  fail(type: string): void {
    this.#trap = { type, spring: () => Promise.reject(new Error("the disk is full")) };
  }
}
