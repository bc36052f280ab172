import { inspect } from "node:util";
import { invalid } from "./errors.js";
import { knownOption, nameMeant, nameReworded, type OptionName } from "./option-names.js";

/** Throws unless `value` is valid. `name` is the option or argument, for the message. */
export type Check = (value: unknown, name: string) => void;

function refuse(kind: new (message: string) => Error, name: string, value: unknown, expected: string): never {
  const shown = inspect(value, { depth: 1, maxStringLength: 80, maxArrayLength: 8, breakLength: Infinity });
  throw invalid(name, `got ${shown}`, `it must be ${expected}`, kind);
}

export function expecting(expected: string, test: (value: unknown) => boolean): Check {
  return (value, name) => {
    if (!test(value)) refuse(TypeError, name, value, expected);
  };
}

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** System calls cannot take a NUL, and Rust's strings cannot hold half of a surrogate pair. */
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

/** For an option that another entry point reads from the same object. */
export const anything: Check = () => {};

export type Checks<Options> = Record<keyof Options, Check>;

/** A key that option-names.ts does not list is a type error. */
type ListedChecks<Options> = Checks<Options> & Record<Exclude<keyof Options, OptionName>, never>;

const MAX_KEYS_REMEMBERED = 256;

/** Remembers the answers, since a harness may pass the same keys of its own with every cell. */
function remembering<Answer extends object>(answer: (key: string) => Answer): (key: string) => Answer {
  const answers = new Map<string, Answer>();
  return (key) => {
    const found = answers.get(key) ?? answer(key);
    if (answers.size < MAX_KEYS_REMEMBERED) answers.set(key, found);
    return found;
  };
}

/** Checks an object's fields. `adviceOn` gives the hint for any other key that is to be refused. */
function objectOf(checks: Record<string, Check>, adviceOn: (key: string) => string | undefined): Check {
  const [entries, names] = [Object.entries(checks), Object.keys(checks)];
  const lookUp = remembering((key) => ({
    misspelt: nameMeant(key, names),
    reworded: nameReworded(key, names),
    advice: adviceOn(key),
  }));
  return (given, name) => {
    object(given, name);
    const fields = given as Record<string, unknown>;
    const prefix = name === "options" || name === "arguments" ? "" : `${name}.`;
    for (const key in fields) {
      if (Object.hasOwn(checks, key)) continue;
      const { misspelt, reworded, advice } = lookUp(key);
      // Beside the right name, other words are the caller's own, as in `{ ...call, signal: call.abortSignal }`.
      const meant = misspelt ?? (reworded && !(reworded in fields) ? reworded : undefined);
      const hint = meant ? `did you mean \`${prefix}${meant}\`?` : advice;
      if (!hint || fields[key] === undefined) continue;
      const noun = name === "arguments" ? "argument" : "option";
      throw invalid(prefix + key, `there is no such ${noun} here`, hint);
    }
    for (const [key, check] of entries) {
      const value = fields[key];
      if (value !== undefined) check(value, prefix + key);
    }
  };
}

/** Checks these fields, and refuses a near miss of one. Other keys are the caller's own. */
export function fieldsOf<Fields>(checks: Checks<Fields>): Check {
  return objectOf(checks, () => undefined);
}

/**
 * For all the options of an entry point. It also refuses another entry point's options, which would have no effect
 * here.
 */
export function optionsOf<Options>(checks: ListedChecks<Options>): Check {
  return objectOf(checks, (key) => {
    const known = knownOption(key);
    return known && `\`${known.name}\` belongs to ${known.owner}`;
  });
}

/** Refuses every other key, for an object in which a caller has no reason to keep its own. */
export function onlyOptions<Options>(checks: Checks<Options>): Check {
  return objectOf(checks, () => `use only ${Object.keys(checks).join(", ")}`);
}

/** A copy of the options that `checks` names and that are set. Unlike a spread, it has the inherited ones too. */
export function pick<Options extends object>(options: Options, checks: Checks<Options>): Options {
  const entries = Object.keys(checks).map((key) => [key, options[key as keyof Options]]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}
