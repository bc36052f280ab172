import * as check from "../common/checks.js";

/** Plain JSON. `docs/journal-format.md` describes each type. */
export type JournalRecord = {
  /** Says which other fields it has. */
  type: string;
  // biome-ignore lint/suspicious/noExplicitAny: a store need not know the fields, and a tool that reads them does.
} & Record<string, any>;

/** To be stored whole or not at all. */
export interface JournalCommit {
  /** The epoch that the writer got from `claim`. If the log has a later one, another host has taken over. */
  fence: { log: string; epoch: number };
  /** Each goes to the end of its log. */
  entries: { log: string; record: JournalRecord }[];
  /** Whether it must outlast a loss of power. */
  sync: boolean;
}

/** A store may answer at once, or later. */
type Eventually<Value> = Value | PromiseLike<Value>;

/** Named logs of records that only grow. A method that throws makes the request reject, and loses nothing. */
export interface JournalStore {
  /** Gives the log an epoch that it has never had, even before a `remove`. */
  claim(log: string): Eventually<number>;
  /** The log's records after the first `from`. None for an unknown log. */
  read(log: string, from: number): Eventually<readonly JournalRecord[]>;
  /** Gives false, and stores nothing, unless the fence has its log's latest epoch. */
  append(commit: JournalCommit): Eventually<boolean>;
  /** Each log that has records, oldest first, with the type of its last record. */
  list(): Eventually<readonly { log: string; lastType: string }[]>;
  /** Deletes the log's records, and ends its epoch. */
  remove(log: string): Eventually<void>;
}

const methods = ["claim", "read", "append", "list", "remove"];

export const checkJournal = check.expecting(`a path, or an object with the methods ${methods.join(", ")}`, (value) =>
  check.isObject(value)
    ? methods.every((method) => typeof value[method] === "function")
    : check.isSystemText(value) && value !== "",
);
