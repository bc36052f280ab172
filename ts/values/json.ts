import { isTypedArray } from "node:util/types";

function replace(key: string, value: unknown): unknown {
  if (isTypedArray(value)) return Array.from(value as Iterable<unknown>);
  if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) return Number(value);
  const isInexact = typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value));
  if (isInexact || value instanceof Map || value instanceof Set) {
    throw new TypeError(`JSON cannot hold the value${key && ` of ${JSON.stringify(key)}`}`);
  }
  return value;
}

/** For a value that goes on by a way that carries only JSON. Typed arrays become arrays, and dates become text. */
export const toJson = (value: unknown): string => JSON.stringify(value, replace) ?? "null";
