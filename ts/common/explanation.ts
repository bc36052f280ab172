// An error's message as data. The library's messages name its options, but a model or a user of the command knows them
// by other names, or cannot set them at all. So an option travels as a reference, and is worded for each reader last.

/** A piece of a sentence: text, or a reference to one of the library's options, such as `sandbox.read`. */
export type Phrase = string | { option: string };

export interface Explanation {
  /** What went wrong. */
  problem: Phrase[];
  /** Remedies, of which any one may do. */
  hints: Phrase[][];
}

/** What a reader calls each option that it can set, as it is to be printed. */
export type OptionNames = Readonly<Record<string, string>>;

const explanations = new WeakMap<object, Explanation>();

export function setExplanation(error: Error, explanation: Explanation): void {
  explanations.set(error, explanation);
}

/** Words an explanation. With `names`, a remedy that needs any other option is left out, unless none would remain. */
export function word({ problem, hints }: Explanation, names?: OptionNames): { problem: string; hint: string } {
  const nameOf = (option: string) => (names && Object.hasOwn(names, option) ? names[option] : undefined);
  const sentence = (phrases: Phrase[]) =>
    phrases.map((each) => (typeof each === "string" ? each : (nameOf(each.option) ?? `\`${each.option}\``))).join("");
  const usable = hints.filter(
    (hint) => !names || hint.every((each) => typeof each === "string" || nameOf(each.option)),
  );
  return { problem: sentence(problem), hint: (usable.length > 0 ? usable : hints).map(sentence).join(", or ") };
}

export const toMessage = ({ problem, hint }: { problem: string; hint: string }): string =>
  hint ? `${problem}\n\nhint: ${hint}` : problem;

/** The problem and the hint of any error, for a reader who has these options. */
export function explain(error: Error, names: OptionNames): { problem: string; hint: string } {
  return word(explanations.get(error) ?? { problem: [error.message], hints: [] }, names);
}

/** The message of any error, for a reader who has these options. */
export const messageFor = (error: Error, names: OptionNames): string => toMessage(explain(error, names));
