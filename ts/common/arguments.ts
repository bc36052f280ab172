import * as check from "./checks.js";

/**
 * Makes a reader of a model's arguments, all optional but `code`. Models write null, or an empty string, for one that
 * they mean to leave out. An unknown one is refused, or the model would believe that it took effect.
 */
export function argumentsOf<Input extends { code: string }>(
  checks: check.Checks<Omit<Input, "code">>,
): (input: unknown, defaultCode?: string) => Input {
  const checkGiven = check.onlyOptions({ code: check.anything, ...checks });
  return (input, defaultCode) => {
    check.object(input, "arguments");
    const { code: written, ...rest } = input as Record<string, unknown>;
    const given = Object.fromEntries(Object.entries(rest).filter(([, value]) => (value ?? "") !== ""));
    checkGiven(given, "arguments");
    const code = written ?? defaultCode;
    check.string(code, "code");
    return { ...given, code } as Input;
  };
}
