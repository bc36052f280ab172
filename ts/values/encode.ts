// Turns a value into JSON and raw bytes for the kernel. `prelude/core/decoding.py` is the other end.
import { isAnyArrayBuffer, isDate } from "node:util/types";

/** The only key of an object that stands for what JSON lacks: `[kind, ...data]`. */
export const TAG = "\0tag";

/** By numpy's names for them. */
export const TYPED_ARRAYS = {
  f4: Float32Array,
  f8: Float64Array,
  i1: Int8Array,
  i2: Int16Array,
  i4: Int32Array,
  i8: BigInt64Array,
  u1: Uint8Array,
  u2: Uint16Array,
  u4: Uint32Array,
  u8: BigUint64Array,
};

const KINDS = new Map([
  ...Object.entries(TYPED_ARRAYS).map(([kind, { name }]): [string, string] => [name, kind]),
  ["Uint8ClampedArray", "u1"],
  ["Uint8Array", "bytes"],
  ["DataView", "bytes"],
]);
const MAX_DEPTH = 200;

export interface Encoded {
  json: string;
  /** Views of the value's own memory, in the order of their tags. */
  parts: Uint8Array[];
}

/** Its path grows as it passes through the containers. */
class CannotCross extends Error {
  path = "";
}

/** The same in every realm, and for subclasses such as `Buffer`. */
const classOf = (value: object): string => Object.prototype.toString.call(value).slice(8, -1);

export const bytesOf = (view: ArrayBufferView): Uint8Array =>
  new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

/** For what cannot cross it throws a `TypeError`, whose message has the path from `name`. */
export function encode(value: unknown, name: string): Encoded {
  const encoder = new Encoder();
  try {
    return { json: JSON.stringify(encoder.plain(value)), parts: encoder.parts };
  } catch (error) {
    throw error instanceof CannotCross
      ? new TypeError(`\`${name}${error.path.slice(0, 200)}\` ${error.message}`)
      : error;
  }
}

class Encoder {
  readonly parts: Uint8Array[] = [];
  readonly #enclosing = new Set<object>();

  plain(value: unknown): unknown {
    switch (typeof value) {
      case "undefined":
        return null;
      case "boolean":
      case "string":
        return value;
      case "number":
        // Python would read a large whole number's shortest digits as an exact integer, which is another number.
        if (Object.is(value, -0)) return { [TAG]: ["number", "-0"] };
        return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : { [TAG]: ["number", String(value)] };
      case "bigint":
        return { [TAG]: ["bigint", value.toString(16)] };
      case "object":
        return value === null ? null : this.#object(value);
      default:
        throw new CannotCross(`is a ${typeof value}, which has no counterpart in Python`);
    }
  }

  #object(value: object): unknown {
    if (isDate(value)) return date(value);
    if (isAnyArrayBuffer(value)) return this.#object(new Uint8Array(value));
    const kind = ArrayBuffer.isView(value) && KINDS.get(classOf(value));
    if (kind) {
      this.parts.push(bytesOf(value));
      return { [TAG]: [kind, value.byteLength] };
    }
    if (this.#enclosing.has(value)) throw new CannotCross("holds itself");
    if (this.#enclosing.size > MAX_DEPTH) throw new CannotCross("is nested too deeply");
    this.#enclosing.add(value);
    const plain =
      "toJSON" in value && typeof value.toJSON === "function" ? this.plain(value.toJSON()) : this.#members(value);
    this.#enclosing.delete(value);
    return plain;
  }

  #members(value: object): unknown {
    if (Array.isArray(value)) return Array.from(value, (member, index) => this.#member(member, index));
    if (classOf(value) !== "Object")
      throw new CannotCross(`is a ${classOf(value)}, which has no counterpart in Python`);
    if (TAG in value) throw new CannotCross("has a key that is reserved");
    const entries = Object.entries(value).filter(([, member]) => member !== undefined);
    return Object.fromEntries(entries.map(([key, member]) => [key, this.#member(member, key)]));
  }

  #member(value: unknown, key: string | number): unknown {
    try {
      return this.plain(value);
    } catch (error) {
      const step = /^[A-Za-z_$][\w$]*$/.test(`${key}`) ? `.${key}` : `[${JSON.stringify(key)}]`;
      if (error instanceof CannotCross) error.path = step + error.path;
      throw error;
    }
  }
}

function date(value: Date & { nanoseconds?: number }): unknown {
  const year = value.getUTCFullYear();
  if (!(year >= 1 && year <= 9999)) throw new CannotCross("is an invalid Date, or not of the years 1 to 9999");
  return { [TAG]: ["date", value.getTime(), value.nanoseconds ?? 0] };
}
