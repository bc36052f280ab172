// A script is made to stray by editing its recorded source.
import type { CodemodeLanguage, JournalRecord } from "ipython-provisioner/code-mode";
import { describe, expect } from "vitest";
import { failureOf, LANGUAGES, outputOf, statusesOf, test } from "./support.js";

/** The calls of each turn are made together. Every turn would catch an error. */
function scriptOf(turns: string[][], language: CodemodeLanguage): string {
  const turn = (calls: string[]) =>
    language === "python"
      ? `try: await asyncio.gather(${calls})\nexcept BaseException: text("caught")`
      : `try { await Promise.all([${calls}]) } catch { text("caught") }`;
  return turns.map(turn).join("\n");
}

const read = (text: string) => `tools.read({"text":"${text}"})`;
const [A, B, X, Y, HELD] = ["a", "b", "x", "y", "held"].map(read) as [string, string, string, string, string];
const ASK = 'ask({"text":"a"})';
const WRITE = 'tools.write({"text":"a"})';
const isCount = ({ type }: JournalRecord) => type === "count";

interface Case {
  name: string;
  before: string[][];
  after: string[][];
  dropped?: (record: JournalRecord) => boolean;
  text: string;
}

const CASES: Case[] = [
  {
    name: "more calls at first",
    before: [[HELD]],
    after: [[HELD, X]],
    text: "its first run made 2 calls, where it had made 1",
  },
  {
    name: "fewer, and wrong",
    before: [[A, HELD]],
    after: [[X]],
    text: "its first run made 1 calls, where it had made 2",
  },
  {
    name: "more after a result",
    before: [[A], [HELD]],
    after: [[A], [HELD, X]],
    text: "after result 1 it had made 3 calls, where it had made 2",
  },
  {
    name: "fewer after a result",
    before: [[A], [B, HELD]],
    after: [[A], [B]],
    text: "after result 1 it had made 2 calls, where it had made 3",
  },
  {
    name: "idle without the next call",
    before: [[read("held 1"), HELD]],
    after: [[read("held 1")]],
    dropped: isCount,
    text: "it waits without making call 2, which it made before",
  },
  { name: "other arguments", before: [[A], [HELD]], after: [[X], [HELD]], text: `call 1 is ${X}, but was ${A}` },
  { name: "another name", before: [[A], [HELD]], after: [[WRITE], [HELD]], text: `call 1 is ${WRITE}, but was ${A}` },
  { name: "another kind", before: [[A], [HELD]], after: [[ASK], [HELD]], text: `call 1 is ${ASK}, but was ${A}` },
  {
    name: "a global without arguments",
    before: [[ASK], [HELD]],
    after: [["ask()"], [HELD]],
    text: `call 1 is ask(), but was ${ASK}`,
  },
  {
    name: "several wrong calls beside a right one",
    before: [[read("held 1"), read("held 2"), HELD]],
    after: [[X, read("held 2"), Y]],
    text: `call 1 is ${X}, but was ${read("held 1")}; call 3 is ${Y}, but was ${HELD}`,
  },
  { name: "an end at once", before: [[HELD]], after: [], text: "it ended after result 0, where it went on before" },
  {
    name: "an early end",
    before: [[A], [HELD]],
    after: [[A]],
    text: "it ended after result 1, where it went on before",
  },
  {
    name: "an early end that only later records show",
    before: [[A], [B], [HELD]],
    after: [[A]],
    dropped: isCount,
    text: "it ended after result 1, where it went on before",
  },
];

describe.each(LANGUAGES)("in %s", (language) => {
  test.for(CASES)(
    "a replay with $name ends uncaught, and launches nothing",
    async (given, { codeMode, interrupt, store, kit }) => {
      await interrupt(scriptOf(given.before, language), language);
      store.editStart({ source: scriptOf(given.after, language) });
      if (given.dropped) store.drop(given.dropped);
      expect(await failureOf(codeMode.resume("run"))).toBe(
        `DivergenceError: The script took a different path when resumed after a restart: ${given.text}`,
      );
      expect([kit.log, await codeMode.pending()]).toEqual([[], []]);
    },
  );

  test("another order of keys is no divergence", async ({ codeMode, interrupt, store }) => {
    await interrupt('await tools.read({"text": "held", "o": {"a": 1, "b": 2}})', language);
    store.editStart({ source: 'text(await tools.read({"o": {"b": 2, "a": 1}, "text": "held"}))' });
    expect(await outputOf(codeMode.resume("run"))).toBe("held");
  });
});

test("an early end outranks a wrong count and a wrong call, and the calls listed are those that happened", async ({
  codeMode,
  interrupt,
  store,
}) => {
  await interrupt(scriptOf([[A], [HELD]], "javascript"));
  store.editStart({ source: `await ${A}; ${WRITE}; ${X}` });
  const running = codeMode.resume("run");
  expect(await failureOf(running)).toMatch(/: it ended after result 1, where it went on before$/);
  expect(statusesOf(await running)).toEqual(["1 read ok", "2 read cancelled", "3 read cancelled"]);
});

test("a replay that throws where it went on before has diverged", async ({ codeMode, interrupt, store }) => {
  await interrupt(`await ${HELD}`);
  store.editStart({ source: "throw 1" });
  expect(await failureOf(codeMode.resume("run"))).toMatch(/: it ended after result 0, where it went on before$/);
});
