import * as check from "../checks.js";

/**
 * Makes a reader of a model's arguments, all optional but `code`. Models write null, or an empty string, for one that
 * they mean to leave out. Unknown names are let be, since some harnesses add their own.
 */
export function argumentsOf<Input extends { code: string }>(
  checks: Record<Exclude<keyof Input, "code">, check.Check>,
): (input: unknown) => Input {
  const checkValues = check.optionsOf(checks);
  return (input) => {
    check.object(input, "arguments");
    const { code, ...rest } = input as Record<string, unknown>;
    check.string(code, "code");
    const given = Object.fromEntries(Object.entries(rest).filter(([, value]) => (value ?? "") !== ""));
    checkValues(given, "options");
    return { ...given, code } as Input;
  };
}
