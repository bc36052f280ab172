import { Readable } from "node:stream";
import { isUint8Array } from "node:util/types";
import * as check from "../common/checks.js";
import type { ErrorCode } from "../common/error-codes.js";
import { AbortError, failure, messageOf } from "../common/errors.js";
import { unlessAborted } from "../common/waiting.js";
import { logging } from "../native/log.js";

/** A file, a folder or a link in the kernel's folder. */
export interface FileEntry {
  /** From the kernel's `cwd`, with `/` between its parts. */
  path: string;
  /** A link is not followed. */
  type: "file" | "folder" | "link";
  /** In bytes. A folder has none. */
  size?: number;
  /** In milliseconds since 1970. A folder has none. */
  modifiedAt?: number;
}

/** What `files.write` takes. Text is written as UTF-8. Node's streams and the web's are async iterables. */
export type FileContent = string | Uint8Array | AsyncIterable<string | Uint8Array>;

/** Options of `files.write`. */
export interface WriteOptions {
  /** Gives the file up, and ends its stream. */
  signal?: AbortSignal | undefined;
}

/** The files under a kernel's `cwd`. No path leads out of it, whatever links a cell has made. */
export interface KernelFiles {
  /** All that is under `folder`, sorted by path. It does not enter `.git`, environments and caches unless they are named. */
  list(folder?: string, options?: { recursive?: boolean | undefined }): Promise<FileEntry[]>;
  /** A whole file, of up to 2 GiB. */
  read(path: string): Promise<Buffer>;
  /** A whole file, as text. */
  read(path: string, encoding: "utf8"): Promise<string>;
  /** A file of any size. It rejects before there is a stream if the file cannot be opened. */
  readStream(path: string): Promise<Readable>;
  /** Makes the folders on the way. The file appears, or replaces another, only once it is whole. */
  write(path: string, content: FileContent, options?: WriteOptions): Promise<void>;
}

/** Where the files are. Its errors give only their cause. */
export interface FileSource {
  /** Gives JSON. */
  list(folder: string, isRecursive: boolean): Promise<string>;
  open(path: string): Promise<Reader>;
  create(path: string): Promise<Writer>;
}

export interface Reader {
  readonly size: number;
  /** Gives fewer bytes only at the end. */
  read(bytes: number): Promise<Buffer>;
  close(): void;
}

export interface Writer {
  write(piece: Uint8Array): Promise<unknown>;
  /** Unless it `isWhole`, the file is given up. */
  close(isWhole: boolean): Promise<unknown>;
}

const PIECE_BYTES = 1 << 20;
const MAX_READ_BYTES = 2 ** 31 - 1;

const checkListOptions = check.onlyOptions<{ recursive: boolean }>({ recursive: check.boolean });
export const checkWriteOptions = check.onlyOptions<WriteOptions>({ signal: check.signal });
const isPiece = (value: unknown) => typeof value === "string" || isUint8Array(value);
const checkPiece = check.expecting("a stream of strings or of Uint8Arrays", isPiece);
const checkContent = check.expecting(
  "a string, a Uint8Array or a stream",
  (value) => isPiece(value) || (check.isObject(value) && Symbol.asyncIterator in value),
);

/** Says in a source's error what was being done. */
function explained(action: string, path: string): (error: { code?: ErrorCode }) => never {
  return (error) => {
    if (!error.code?.startsWith("FILE_")) throw error;
    throw failure(error.code, `Cannot ${action} \`${path}\`: ${messageOf(error)}`);
  };
}

export class Files implements KernelFiles {
  readonly #source: () => FileSource;

  /** `source` throws once the provisioner has been disposed. */
  constructor(source: () => FileSource) {
    this.#source = source;
  }

  async list(folder = ".", options: { recursive?: boolean | undefined } = {}): Promise<FileEntry[]> {
    check.path(folder, "folder");
    checkListOptions(options, "options");
    const listing = this.#source().list(folder, options.recursive ?? true);
    return JSON.parse(await listing.catch(explained("list", folder)));
  }

  read(path: string): Promise<Buffer>;
  read(path: string, encoding: "utf8"): Promise<string>;
  async read(path: string, encoding?: "utf8"): Promise<Buffer | string> {
    check.optional(check.oneOf("utf8"))(encoding, "encoding");
    const reader = await this.#open(path);
    try {
      if (reader.size > MAX_READ_BYTES) {
        throw failure("FILE_FAILED", `Cannot read \`${path}\` whole: it is past 2 GiB`, "use `readStream()`");
      }
      const bytes = await reader.read(reader.size).catch(explained("read", path));
      return encoding ? bytes.toString(encoding) : bytes;
    } finally {
      reader.close();
    }
  }

  async readStream(path: string): Promise<Readable> {
    const reader = await this.#open(path);
    return new Readable({
      read() {
        const piece = reader.read(PIECE_BYTES).catch(explained("read", path));
        piece.then((bytes) => this.push(bytes.length > 0 ? bytes : null), this.destroy.bind(this));
      },
      destroy(error, done) {
        reader.close();
        done(error);
      },
    });
  }

  async write(path: string, content: FileContent, options: WriteOptions = {}): Promise<void> {
    check.path(path, "path");
    checkContent(content, "content");
    checkWriteOptions(options, "options");
    const { signal } = options;
    const fail = explained("write", path);
    // A stream of Node's that fails before it is read from would otherwise end the host.
    if (content instanceof Readable) content.on("error", () => {});
    const writer = await this.#source().create(path).catch(fail);
    const copy = async () => {
      for await (const piece of isPiece(content) ? [content] : content) {
        checkPiece(piece, "content");
        const bytes = typeof piece === "string" ? Buffer.from(piece) : piece;
        for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
          signal?.throwIfAborted();
          await writer.write(bytes.subarray(at, at + PIECE_BYTES)).catch(fail);
        }
      }
    };
    try {
      await unlessAborted(copy(), signal);
    } catch (error) {
      // One that has stalled would never get to see the abort.
      if (signal?.aborted && content instanceof Readable) content.destroy();
      await writer.close(false).catch(logging("remove a file that was not finished"));
      throw signal?.aborted
        ? failure("ABORTED", `Writing \`${path}\` was aborted`, undefined, { type: AbortError })
        : error;
    }
    await writer.close(true).catch(fail);
  }

  #open(path: string): Promise<Reader> {
    check.path(path, "path");
    return this.#source().open(path).catch(explained("read", path));
  }
}
