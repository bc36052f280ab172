import { describe, expect } from "vitest";
import { failureOf, LANGUAGES, outputOf, shareCodeMode, test } from "./support.js";

const shared = shareCodeMode();

describe.each(LANGUAGES)("in %s", (language) => {
  const pick = (javascript: string, python: string) => (language === "python" ? python : javascript);
  const run = (conversation: string, javascript: string, python = javascript) =>
    shared.run(pick(javascript, python), { language, conversationId: `${language} ${conversation}` });
  const tooLarge = pick("RangeError", "ValueError");

  test("a value is a copy, which later scripts of that conversation see in either language", async () => {
    await outputOf(run("a", 'v = [1]; store("k", v); v.push(2)', 'v = [1]; store("k", v); v.append(2)'));
    const other = language === "python" ? "javascript" : "python";
    expect(await outputOf(shared.run('text(load("k"))', { language: other, conversationId: `${language} a` }))).toBe(
      "[1]",
    );
    expect(await outputOf(run("b", 'text([load("k")])'))).toBe("[null]");
  });

  test("values are committed on success and by an exit, and not on failure", async () => {
    await outputOf(run("c", 'store("k", 1); exit()'));
    expect(await failureOf(run("c", 'store("k", 2); text(load("k")); nothing'))).toBe("2");
    expect(await outputOf(run("c", 'text(load("k"))'))).toBe("1");
  });

  test("storing nothing deletes a value", async () => {
    await outputOf(run("d", 'store("__proto__", 1); store("k", 2)'));
    await outputOf(run("d", 'store("k", undefined)', 'store("k", None)'));
    expect(await outputOf(run("d", 'text([load("__proto__"), load("k")])'))).toBe("[1,null]");
  });

  test("a value has at most 256 Ki characters", async () => {
    const storing = (count: number) => run("e", `store("k", "é".repeat(${count}))`, `store("k", "é" * ${count})`);
    await outputOf(storing(262_142));
    expect(await failureOf(storing(262_143))).toBe(
      `${tooLarge}: Cannot store "k": 262145 characters are past the limit of 256 Ki for one value`,
    );
  });

  test("all values have at most 1 Mi characters, those of earlier scripts included", async () => {
    await outputOf(
      run("f", 'for (const k of "abcd") store(k, "x".repeat(262_141))', 'for k in "abcd": store(k, "x" * 262_141)'),
    );
    expect(await failureOf(run("f", 'store("e", 1)'))).toBe(
      `${tooLarge}: Cannot store "e": 1048578 characters are past the limit of 1 Mi for all values`,
    );
    await outputOf(run("f", 'store("a", 1); store("e", 1)'));
  });

  test("a key must be a string, and a value JSON", async () => {
    expect(await failureOf(run("g", "store(1, 1)"))).toMatch(/^TypeError: The key of a stored value must be a string/);
    expect(await failureOf(run("g", 'store("k", text)'))).toMatch(/^TypeError: .*JSON/);
  });
});

test("a fork sees the values as of its point, and then goes its own way", async ({ codeMode }) => {
  const run = (conversationId: string, code: string, runId?: string) =>
    outputOf(codeMode.run(code, { conversationId, runId }));
  await run("main", 'store("k", 1)', "first");
  await run("main", 'store("k", 2)', "second");
  await codeMode.fork("main", "now");
  await codeMode.fork("main", "earlier", { before: "second" });
  await codeMode.fork("now", "earliest", { before: "first" });
  await run("main", 'store("k", 3)');
  await run("now", 'store("k", load("k") * 10)');
  const seen = ["main", "now", "earlier", "earliest"].map((id) => run(id, 'return load("k") ?? "none"'));
  expect(await Promise.all(seen)).toEqual(["3", "20", "1", "none"]);
});

test.for<[string, string | undefined, string]>([
  ["a", undefined, "it needs an id of its own"],
  ["b", undefined, "that one exists already"],
  ["c", "unknown", "the journal has no run `unknown` of it"],
  ["c", "of b", "the journal has no run `of b` of it"],
])("a fork as %s before %s is refused", async ([to, before, cause], { codeMode }) => {
  await codeMode.run('store("k", 1)', { conversationId: "b", runId: "of b" });
  await expect(codeMode.fork("a", to, { before })).rejects.toThrow(
    `Cannot fork the conversation \`a\` as \`${to}\`: ${cause}`,
  );
});

test("a resumed script sees the values of its start, and commits its own with its outcome", async ({
  codeMode,
  interrupt,
  store,
}) => {
  await codeMode.run('store("k", 1)');
  await interrupt('store("mine", load("k")); await tools.read({ text: "held" })');
  expect(await outputOf(codeMode.run('store("k", 2); return [load("mine")]'))).toBe("[null]");
  await codeMode.resume("run");
  expect(store.commits.at(-1)?.entries.map(({ record }) => record.type)).toEqual(["outcome", "stored"]);
  await codeMode.forget("run");
  expect(await outputOf(codeMode.run('return [load("k"), load("mine")]'))).toBe("[2,1]");
});
