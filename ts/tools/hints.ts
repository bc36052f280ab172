// The engine's messages name the options of a provisioner. A model, or somebody at a shell, cannot set those.

type ConfinementOption = "sandbox" | "sandbox.read" | "sandbox.write" | "limits.memoryBytes";

/** What the reader calls each option, as it is to be printed. */
export type OptionNames = { python: string } & Partial<
  Record<"pythonVersion" | "packages" | "snapshotDir" | "cwd" | ConfinementOption, string>
>;

/** Advice about options that only a harness has. */
const OUT_OF_REACH: [RegExp, string][] = [
  [/set `uvPath`/g, "put it on PATH"],
  [/`uvPath`/g, "uv"],
  [/, or raise `startupTimeoutMs`|, or keep more with `history: \{ keep \}`/g, ""],
];

const reword = (message: string, rewordings: [RegExp, string][]): string =>
  rewordings.reduce((text, [option, name]) => text.replace(option, name), message);

/** Throws the error again, for a model. */
export function failWithinReach(error: Error): never {
  error.message = reword(error.message, OUT_OF_REACH);
  throw error;
}

export function inTermsOf({ python, ...others }: OptionNames, message: string): string {
  return reword(message, [
    // Outside of a hint, a bare `python` is the program.
    [/the `python` option|(?<=^hint: .*)`python`/gm, python],
    ...Object.entries(others).map(([option, name]): [RegExp, string] => [
      new RegExp(`(?:the )?\`${option}\`(?: option)?`, "g"),
      name,
    ]),
    ...OUT_OF_REACH,
  ]);
}
