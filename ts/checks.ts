import { inspect } from "node:util";

/** Throws unless `value` is fit to be what `name` says. */
export type Check = (value: unknown, name: string) => void;

function refuse(kind: new (message: string) => Error, name: string, value: unknown, expected: string): never {
  const shown = inspect(value, { depth: 1, maxStringLength: 80, maxArrayLength: 8, breakLength: Infinity });
  throw new kind(`Invalid \`${name}\`: got ${shown}\n\nhint: it must be ${expected}`);
}

export function expecting(expected: string, test: (value: unknown) => boolean): Check {
  return (value, name) => {
    if (!test(value)) refuse(TypeError, name, value, expected);
  };
}

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** The system cannot be given a NUL, nor the engine half of a surrogate pair. */
export const isSystemText = (value: unknown): value is string =>
  typeof value === "string" && !/[\0\p{Cs}]/u.test(value);

export const string = expecting("a string", (value) => typeof value === "string");
export const systemText = expecting("a string without NUL", isSystemText);
export const path = expecting("a path: a non-empty string without NUL", (value) => isSystemText(value) && value !== "");
export const boolean = expecting("true or false", (value) => typeof value === "boolean");
export const callback = expecting("a function", (value) => typeof value === "function");
export const object = expecting("an object", isObject);
export const signal = expecting(
  "an AbortSignal, such as `controller.signal`",
  (value) => isObject(value) && typeof value.aborted === "boolean" && typeof value.addEventListener === "function",
);

export function oneOf(...choices: string[]): Check {
  return expecting(choices.map((choice) => `"${choice}"`).join(" or "), (value) => choices.includes(value as string));
}

/** For an option that has no place here. `expected` says so, and what to do instead. */
export function absent(expected: string): Check {
  return expecting(expected, (value) => value === undefined);
}

export function numberFrom(least: number, unit: string): Check {
  const expected = `a number of ${unit}, ${least} or more`;
  return (value, name) => {
    if (typeof value !== "number") refuse(TypeError, name, value, expected);
    if (!(value >= least)) refuse(RangeError, name, value, expected);
  };
}

export function wholeFrom(least: number): Check {
  const expected = `a whole number, ${least} or more`;
  return (value, name) => {
    if (typeof value !== "number") refuse(TypeError, name, value, expected);
    if (!Number.isInteger(value) || value < least || value >= 2 ** 32) refuse(RangeError, name, value, expected);
  };
}

/** Rounds a checked number up to what the engine takes. Infinity becomes 35 years, or a terabyte. */
export const whole = (value: number | undefined): number | undefined =>
  value === undefined ? undefined : Math.min(Math.ceil(value), 2 ** 40);

export function optional(check: Check): Check {
  return (value, name) => {
    if (value !== undefined) check(value, name);
  };
}

export function recordOf(check: Check): Check {
  return (value, name) => {
    object(value, name);
    for (const [key, member] of Object.entries(value as object)) optional(check)(member, `${name}.${key}`);
  };
}

export function arrayOf(check: Check): Check {
  return (value, name) => {
    if (!Array.isArray(value)) refuse(TypeError, name, value, "an array");
    for (const [index, member] of value.entries()) check(member, `${name}[${index}]`);
  };
}

/** Checks the options that it knows. Harnesses share one object between several readers, so others are let be. */
export function optionsOf<Options>(checks: Record<keyof Options, Check>): Check {
  const entries = Object.entries<Check>(checks);
  return (options, name) => {
    object(options, name);
    for (const [key, check] of entries) {
      const value = (options as Record<string, unknown>)[key];
      if (value !== undefined) check(value, name === "options" ? key : `${name}.${key}`);
    }
  };
}

/** Also refuses an unknown key, for options where a misspelt one would leave a kernel with more than was meant. */
export function onlyOptions<Options>(checks: Record<keyof Options, Check>): Check {
  const checkKnown = optionsOf<Options>(checks);
  const checkKey = expecting(`an object with only ${Object.keys(checks).join(", ")}`, (key) =>
    Object.hasOwn(checks, key as string),
  );
  return (options, name) => {
    checkKnown(options, name);
    for (const key of Object.keys(options as object)) checkKey(key, name);
  };
}
