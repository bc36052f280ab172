import type { CodeMode, CodeModeOptions, CodemodeLanguage, CodemodeResult } from "ipython-provisioner/code-mode";
import { afterAll, expect } from "vitest";
import { test as base, makeTempDir, rejection, removeDir } from "../support/index.js";
import { createCodeMode } from "./factory.js";
import { Kit } from "./kit.js";
import { TestStore } from "./store.js";

export const LANGUAGES: CodemodeLanguage[] = ["javascript", "python"];
export const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
export const PNG = `data:image/png;base64,${PIXEL}`;

/** The same script in each language. */
export type Twins = Record<CodemodeLanguage, string>;

export const headingOf = ({ content: [first] }: CodemodeResult): string => (first?.type === "text" ? first.text : "");

export const bodyOf = ({ content }: CodemodeResult): string =>
  content
    .slice(1)
    .flatMap((block) => (block.type === "text" ? block.text : []))
    .join("\n");

/** The body of a script that must have succeeded. */
export async function outputOf(running: Promise<CodemodeResult>): Promise<string> {
  const result = await running;
  expect(result.isError, bodyOf(result)).toBe(false);
  return bodyOf(result);
}

/** The first line of the body of a script that must have failed. */
export async function failureOf(running: Promise<CodemodeResult>): Promise<string> {
  const result = await running;
  expect(result.isError, bodyOf(result)).toBe(true);
  return bodyOf(result).split("\n")[0] ?? "";
}

export const statusesOf = ({ details }: CodemodeResult): string[] =>
  details.calls.map(({ id, name, status }) => `${id} ${name} ${status}`);

/** One CodeMode for all the tests of a file. */
export function shareCodeMode(options: CodeModeOptions = {}): CodeMode {
  const dir = makeTempDir();
  const codeMode = createCodeMode(dir, options);
  afterAll(() => codeMode.close().then(() => removeDir(dir)));
  return codeMode;
}

/** Runs `code` as the run `run`, and suspends it once `until` has settled. The kit then holds no more calls. */
type Interrupt = (code: string, language?: CodemodeLanguage, until?: () => Promise<unknown>) => Promise<void>;

interface Fixtures {
  kit: Kit;
  store: TestStore;
  /** Makes a CodeMode with the kit and the store, which is closed when the test ends. */
  open: (options?: CodeModeOptions) => CodeMode;
  codeMode: CodeMode;
  interrupt: Interrupt;
}

export const test = base.extend<Fixtures>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern
  kit: ({}, use) => use(new Kit()),
  // biome-ignore lint/correctness/noEmptyPattern: as above
  store: ({}, use) => use(new TestStore()),
  open: async ({ dir, kit: { tools, globals }, store }, use) => {
    const made: CodeMode[] = [];
    await use((options) => {
      const codeMode = createCodeMode(dir, { tools, globals, journal: store, ...options });
      made.push(codeMode);
      return codeMode;
    });
    await Promise.all(made.map((codeMode) => codeMode.close()));
  },
  codeMode: ({ open }, use) => use(open()),
  interrupt: ({ codeMode, kit }, use) =>
    use(async (code, language, until = () => kit.launched("held")) => {
      const stop = new AbortController();
      const stopped = rejection(codeMode.run(code, { runId: "run", language, suspend: stop.signal }));
      await Promise.race([until(), stopped]);
      stop.abort();
      expect((await stopped).message).toBe("The run was suspended, and can be resumed");
      kit.isHolding = false;
      kit.launches.length = 0;
    }),
});
