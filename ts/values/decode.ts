// Makes a value of the kernel's JSON and raw bytes. `prelude/core/encoding.py` is the other end. A cell can send anything.
import { bytesOf, TAG, TYPED_ARRAYS } from "./encode.js";

const TAG_IN_JSON = JSON.stringify(TAG);

export interface Decoded {
  value: unknown;
  /** The memory of the value's arrays, which the raw bytes are yet to fill, in order. */
  parts: Uint8Array[];
}

/** It throws if the value would have more than `maxBytes` of raw bytes. */
export function decode(json: string, maxBytes: number): Decoded {
  const parts: Uint8Array[] = [];
  let room = maxBytes;

  function revive([kind, data, more]: [string, never, number]): unknown {
    if (kind === "number") return Number(data);
    if (kind === "bigint") return `${data}`.startsWith("-") ? -BigInt(`0x${`${data}`.slice(1)}`) : BigInt(`0x${data}`);
    if (kind === "date") return Object.assign(new Date(data), more ? { nanoseconds: more } : {});
    room -= data;
    if (!Object.hasOwn(TYPED_ARRAYS, kind) || !(data >= 0 && room >= 0)) throw new RangeError("it is malformed");
    const array = new TYPED_ARRAYS[kind as keyof typeof TYPED_ARRAYS](new ArrayBuffer(data));
    // By its number, since an object's keys that are whole numbers do not keep their order.
    parts[more] = bytesOf(array);
    return array;
  }

  function walk(value: unknown): unknown {
    if (typeof value !== "object" || value === null) return value;
    const members = value as Record<string, never>;
    if (TAG in members) return revive(members[TAG] as never);
    for (const key of Object.keys(members)) members[key] = walk(members[key]) as never;
    return value;
  }

  const parsed = JSON.parse(json);
  return { value: json.includes(TAG_IN_JSON) ? walk(parsed) : parsed, parts: Object.values(parts) };
}

/** Decodes a message that has arrived whole. */
export function decodeWhole(json: string, raw: Uint8Array = new Uint8Array()): unknown {
  const { value, parts } = decode(json, raw.length);
  let offset = 0;
  for (const part of parts) {
    part.set(raw.subarray(offset, offset + part.length));
    offset += part.length;
  }
  return value;
}
