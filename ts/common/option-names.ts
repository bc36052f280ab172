// The names of all options, so that one which is misspelt, or given where it has no effect, can be told from a key of
// the caller's own. It is one list because an entry point must also know the options of those that are not loaded.

// biome-ignore format: a name to a line would fill three screens
const NAMES_BY_OWNER = {
  "`new IpythonKernelProvisioner()` and `new PythonKernelManager()`": [
    "python", "env", "inheritEnv", "sessionId", "readyGate", "bootstrapCode", "startupTimeoutMs", "pythonSkills",
    "shellPath", "commandPrefix", "localRoots", "parallelPoolWidth", "statusEvents", "hostHandlers", "tools", "history",
    "snapshot", "onRestore", "packages", "pythonVersion", "uvPath", "sandbox", "limits", "launcher", "autoreload",
    "install", "maxTimeoutMs",
  ],
  "`new IpythonKernelProvisioner()`": ["snapshotDir"],
  "a provisioner's `execute()`": [
    "timeoutMs", "killAfterMs", "maxOutputChars", "signal", "onStream", "onDisplay", "onEvent", "onLateSentAgentMessage",
    "rollbackOnError", "reportChanges", "reportFiles", "inputs", "nativeRecovery", "runNativeRecovery",
  ],
  "whatever makes a kernel, and is a provisioner's first argument": ["cwd"],
  "a provisioner's `fork()`": ["reseed"],
  "a client's `shutdown()`": ["drainHostRequests"],
  "`new PythonKernelManager()`": ["idleMs", "maxKernels", "spares", "snapshotRoot", "workspaceRoot", "configure", "maxWaiting"],
  "`new PythonKernelManager()` and `new CodeMode()`": ["expireAfterMs"],
  "a manager's `shutdownAll()`": ["drainMs"],
  "a manager's `get()`": ["binary"],
  "a managed kernel's `execute()`": ["timeout"],
  "`new PythonKernel()`": ["keepState"],
  "a `PythonKernel`'s `execute()`": ["code", "pythonExecutable", "reset", "onChunk"],
  "`formatForModel()` and the `ipython` tool": ["maxChars", "maxImageBytes"],
  "the `ipython` tool": ["provisioner", "captureNativeRecoveryScope"],
  "the `notebook` tool": ["manager"],
  "the extensions for pi": ["harnessTools", "conversationPrefix"],
  "`new CodeMode()`": ["globals", "namespaces", "journal", "durability", "memoryLimitBytes", "busyLimitMs", "outputDir"],
  "a `CodeMode`'s `run()`": ["runId", "conversationId", "language", "suspend"],
  "a `CodeMode`'s `fork()`": ["before"],
  "the `sandbox` option": ["network"],
  "the `limits` option": ["memoryBytes", "tmpBytes"],
  "the `snapshot` option": ["debounceMs", "maxVariableBytes"],
} as const;

export type OptionName = (typeof NAMES_BY_OWNER)[keyof typeof NAMES_BY_OWNER][number];

/** What different entry points call the same thing. */
const SYNONYMS: readonly (readonly string[])[] = [
  ["python", "binary", "pythonExecutable"],
  ["onStream", "onChunk"],
  ["snapshotDir", "snapshotRoot"],
  ["limits", "memoryBytes", "memoryLimitBytes"],
];

/** Shorter words are too often one edit from another word. */
const MIN_LETTERS_FOR_TYPO = 6;

const lettersOf = (name: string): string => name.toLowerCase().replace(/[-_ ]/g, "");

/** Without a unit of time or a plural's ending. */
const stemOf = (name: string): string => lettersOf(name).replace(/(ms|millis|(milli)?seconds|secs?|s)$/, "");

const optionsByLetters = new Map(
  Object.entries(NAMES_BY_OWNER).flatMap(([owner, names]) => names.map((name) => [lettersOf(name), { name, owner }])),
);

/** The option that `key` spells, in any case and with any separators, and what takes it. */
export const knownOption = (key: string): { name: string; owner: string } | undefined =>
  optionsByLetters.get(lettersOf(key));

/** Whether a letter was added, dropped, changed or swapped with the next. Not the first: `ipython` is no typo. */
function isTypoOf(name: string, typed: string): boolean {
  if (name.length < MIN_LETTERS_FOR_TYPO || name[0] !== typed[0]) return false;
  let at = 0;
  while (at < name.length && name[at] === typed[at]) at += 1;
  const [right, wrong] = [name.slice(at), typed.slice(at)];
  const swapped = wrong.charAt(1) + wrong.charAt(0) + wrong.slice(2);
  return [wrong.slice(1), swapped].includes(right) || [wrong, wrong.slice(1)].includes(right.slice(1));
}

/** Which of `names` was probably meant by a `key` that is none of them. */
export function nameMeant(key: string, names: readonly string[]): string | undefined {
  const synonyms = SYNONYMS.find((group) => group.includes(knownOption(key)?.name ?? key));
  const stems = [stemOf(key), lettersOf(key).replace(/ed$/, "")];
  return (
    names.find((name) => stems.includes(stemOf(name))) ??
    names.find((name) => synonyms?.includes(name) || isTypoOf(lettersOf(name), lettersOf(key)))
  );
}

/** Words that say what kind of value a name holds. Its other words are its subject. */
const WORDS_BY_KIND = {
  time: ["timeout", "time", "ms", "millis", "milliseconds", "sec", "seconds", "minutes"],
  size: ["max", "maximum", "limit", "bytes", "kb", "mb", "mib", "gb", "gib"],
  path: ["path", "file", "dir", "directory", "folder", "root", "executable", "binary", "bin", "interpreter"],
  signal: ["signal", "abort", "cancel"],
  flag: ["use", "enable", "enabled"],
};

/** For the options whose names do not say their kind. */
const IMPLIED_KINDS = new Map([
  ["python", "path"],
  ["journal", "path"],
  ["sandbox", "flag"],
  ["network", "flag"],
  ["history", "flag"],
]);

const singular = (word: string): string => word.replace(/(?<=..)s$/, "");

const wordsOf = (name: string): string[] =>
  name.split(/[-_ ]|(?<=[a-z])(?=[A-Z])/).map((word) => singular(word.toLowerCase()));

const kindOf = (word: string): string | undefined =>
  Object.entries(WORDS_BY_KIND).find(([, words]) => words.map(singular).includes(word))?.[0];

/** Whether two names have one subject and one kind of value, as `idleMs` and `idleTimeout` do. */
function meansTheSame(one: string, other: string): boolean {
  const meaningOf = (name: string) => {
    const words = wordsOf(name);
    const kinds = new Set([IMPLIED_KINDS.get(name), ...words.map(kindOf)].filter(Boolean));
    // A limit on a time is a time.
    if (kinds.has("time")) kinds.delete("size");
    return { words, subject: words.filter((word) => !kindOf(word)).sort(), kinds: [...kinds].sort() };
  };
  const [first, second] = [meaningOf(one), meaningOf(other)];
  // Names without a subject, such as `path` and `binary`, may be about anything unless they share a word.
  const sharesWord = first.words.some((word) => second.words.includes(word));
  return sharesWord && `${first.subject}` === `${second.subject}` && `${first.kinds}` === `${second.kinds}`;
}

/** Which of `names` a `key` says in other words, as `pythonPath` does `python`. */
export function nameReworded(key: string, names: readonly string[]): string | undefined {
  const synonyms = SYNONYMS.find((group) => group.some((name) => meansTheSame(key, name)));
  // The last, since an entry point lists its own options after those of a provisioner that it refuses.
  return names.findLast((name) => meansTheSame(key, name)) ?? names.find((name) => synonyms?.includes(name));
}
