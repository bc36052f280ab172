// Moves values of any size to and from the kernel. `prelude/values/transfer.py` is the other end, and has the format.
import { invalid, messageOf } from "../common/errors.js";
import { decode } from "./decode.js";
import { bytesOf, encode } from "./encode.js";

/** The kind of the host calls by which the kernel fetches or delivers the next piece. */
export const PIECE_CALL = "value.piece";

/** Copying one takes well under a millisecond of the event loop. */
const PIECE_BYTES = 1 << 20;
const MAX_JSON_BYTES = 256 << 20;
const MAX_RAW_BYTES = 2 ** 31;

/** What one request sends and receives. */
export class Transfer {
  /** What the kernel has sent, once all of it has come. */
  received: unknown;
  /** The last is sent first. */
  #unsent: Uint8Array[] = [];
  readonly #targets = this.#receive();
  #target: Uint8Array = new Uint8Array();

  /** The value's JSON is taken now, and its raw bytes as the kernel asks for them. */
  static of(value: unknown, name: string): Transfer {
    const transfer = new Transfer();
    try {
      const { json, parts } = encode(value, name);
      const text = Buffer.from(json);
      if (text.length > MAX_JSON_BYTES || parts.reduce((sum, part) => sum + part.length, 0) > MAX_RAW_BYTES) {
        throw new RangeError("it is past the limit of 256 MiB of JSON and 2 GiB of raw bytes");
      }
      transfer.#unsent = [bytesOf(Uint32Array.of(text.length)), text, ...parts].reverse();
    } catch (error) {
      const hint = error instanceof RangeError ? "write it with `files.write()`" : "convert that, or leave it out";
      throw invalid(name, messageOf(error), hint, error instanceof RangeError ? RangeError : TypeError);
    }
    return transfer;
  }

  /** Takes the piece that a call has brought. If it has none, gives the next piece for the kernel. */
  answer(piece: Uint8Array | undefined): Uint8Array[] {
    if (!piece) return this.#nextPiece();
    for (let rest = piece; ; ) {
      const taken = rest.subarray(0, this.#target.length);
      this.#target.set(taken);
      [this.#target, rest] = [this.#target.subarray(taken.length), rest.subarray(taken.length)];
      const next = this.#target.length === 0 ? this.#targets.next().value : undefined;
      if (!next) return [];
      this.#target = next;
    }
  }

  #nextPiece(): Uint8Array[] {
    const piece: Uint8Array[] = [];
    for (let room = PIECE_BYTES; room > 0 && this.#unsent.length > 0; ) {
      const part = this.#unsent.pop() as Uint8Array;
      piece.push(part.subarray(0, room));
      if (part.length > room) this.#unsent.push(part.subarray(room));
      room -= part.length;
    }
    return piece;
  }

  /** Yields each place that is to be filled, and goes on once it is. */
  *#receive(): Generator<Uint8Array, undefined> {
    const length = new Uint32Array(1);
    yield bytesOf(length);
    const text = Buffer.alloc(Math.min(length[0] ?? 0, MAX_JSON_BYTES));
    yield text;
    const { value, parts } = decode(text.toString(), MAX_RAW_BYTES);
    yield* parts;
    this.received = value;
  }
}
