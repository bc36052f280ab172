import { describe, expect } from "vitest";
import { bodyOf, failureOf, LANGUAGES, outputOf, shareCodeMode, test } from "./support.js";

const shared = shareCodeMode();

describe.each(LANGUAGES)("in %s", (language) => {
  const pick = (javascript: string, python: string) => (language === "python" ? python : javascript);
  const run = (javascript: string, python: string) => shared.run(pick(javascript, python), { language });
  const comment = pick("//", "#");

  test("a script may have a byte-order mark, CRLF and any letters, and keeps its line numbers", async () => {
    const lines = [
      `\ufeff${comment} @options: {"max_output_tokens": 1}`,
      'größe = "語😀"',
      "text(größe + größe)",
      "nothing",
    ];
    const body = bodyOf(await shared.run(lines.join("\r\n"), { language }));
    expect(body).toMatch(/^Warning: truncated output.*\n語\n.*\n😀\n/);
    expect(body).toContain(pick("script.js:4:", '"<script>", line 4,'));
  });

  test("half of a surrogate pair in the source is replaced", async () => {
    expect(await outputOf(run('return "\ud800"', '"\ud800"'))).toBe("\ufffd");
  });

  test("a script may end in a comment", async () => {
    expect(await outputOf(run("return 1 // one", "1 # one"))).toBe("1");
  });

  test("a NUL in the source is an error of the script", async () => {
    expect(await failureOf(run("\0", "\0"))).toMatch(/^(Syntax|Value)Error: .*(NUL|null)/);
  });

  test("a syntax error shows its line, and nothing of ours", async () => {
    expect(bodyOf(await run("\nlet x = ;", "\nx = ;"))).toMatch(
      language === "python"
        ? /^SyntaxError: invalid syntax \(<script>, line 2\)\n {2}File "<script>", line 2\n {4}x = ;\n {8}\^$/
        : /^SyntaxError: .*\n {4}at script\.js:2:\d+$/,
    );
  });

  test.for(["{", "[]", '{"timeout": 1}', '{"timeout_ms": 0}', '{"max_output_tokens": "many"}'])(
    "the options %s are refused before the script runs",
    async (json) => {
      expect(bodyOf(await shared.run(`${comment} @options: ${json}\ntext(1)`, { language }))).toMatch(
        /^SyntaxError: Cannot read the @options line: .*\nhint: write .* @options: /,
      );
    },
  );

  test("a script leaves nothing behind for the next", async () => {
    await outputOf(run("globalThis.left = 1", "import builtins; builtins.left = 1"));
    expect(await failureOf(run("left", "left"))).toMatch(/^(Reference|Name)Error: .*left.* is not defined/);
  });
});

test("JavaScript has no timers, network, files or modules", async () => {
  const names = "setTimeout setInterval fetch require process os std native".split(" ");
  const kinds = await outputOf(shared.run(`return [${names.map((name) => `typeof ${name}`)}]`));
  expect(JSON.parse(kinds)).toEqual(names.map(() => "undefined"));
  expect(await failureOf(shared.run('await import("node:fs")'))).toMatch(/^ReferenceError: .*load module/);
});

test("a column on JavaScript's first line is the one that it would be on another", async () => {
  const [first, second] = await Promise.all(
    ["", "\n"].map((lead) => shared.run(`${lead}let a = 1; a.b.c`).then(bodyOf)),
  );
  expect(second).toContain("script.js:2:");
  expect(first).toBe(second?.replace("script.js:2:", "script.js:1:"));
});

test.for([
  ["null", "Error: null"],
  ['"words"', "Error: words"],
  ["{ code: 7 }", 'Error: {"code":7}'],
  ['new Error("out of memory")', "Error: out of memory"],
  ["{ toJSON() { throw 1 } }", "Error: The script threw a value that cannot be shown"],
])("JavaScript that throws %s says so", async ([value, message]) => {
  expect(await failureOf(shared.run(`throw ${value}`))).toBe(message);
});

test("JavaScript that puts out a promise is told so", async () => {
  expect(await outputOf(shared.run("text(Promise.resolve(1))"))).toBe("[a Promise that lacks its await]");
});

test("JavaScript's console shows what JSON cannot", async () => {
  const code = "const a = {}; a.a = a; console.log(a, undefined, 1n, new Map([[1, new Set([2])]]), new Error('e'))";
  expect(await outputOf(shared.run(code))).toContain('\n[object Object] undefined 1 {"1":[2]} Error: e\n');
});
