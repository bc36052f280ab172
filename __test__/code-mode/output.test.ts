import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { describe, expect } from "vitest";
import { writeFile } from "../support/index.js";
import { Kit } from "./kit.js";
import { bodyOf, failureOf, headingOf, LANGUAGES, outputOf, PIXEL, PNG, shareCodeMode, test } from "./support.js";

const shared = shareCodeMode({ tools: new Kit().tools });

describe.each(LANGUAGES)("in %s", (language) => {
  const pick = (javascript: string, python: string) => (language === "python" ? python : javascript);
  const run = (javascript: string, python: string) => shared.run(pick(javascript, python), { language });
  const budget = (tokens: number) => `${pick("//", "#")} @options: {"max_output_tokens": ${tokens}}\n`;

  test("the heading is a block of its own", async () => {
    expect(await run("return 1", "1")).toEqual({
      content: [
        { type: "text", text: expect.stringMatching(/^Script completed\nWall time \d+\.\d seconds\nOutput:\n$/) },
        { type: "text", text: "1" },
      ],
      isError: false,
      details: { calls: [] },
    });
  });

  test.for<[string, string, string, string]>([
    ["nothing", "", "", ""],
    ["a string, raw", "return 'a \"b\"\\nc'", "'a \"b\"\\nc'", 'a "b"\nc'],
    ["compact JSON", 'return { b: [1, null], a: "é" }', '{"b": [1, None], "a": "é"}', '{"b":[1,null],"a":"é"}'],
    ["one item, without a heading", "text([true])", "text([True])", "[true]"],
    ["no trailing newline", 'return "a\\n"', '"a\\n"', "a"],
    [
      "several items, the value last, and then the console",
      'console.log("x", 1); text("a\\n"); console.error("y"); text([1]); return "z"',
      'import sys; print("x", 1); text("a\\n"); print("y", file=sys.stderr); text([1]); "z"',
      "==> text 1/3 <==\na\n==> text 2/3 <==\n[1]\n==> text 3/3 <==\nz\n<console_output>\nx 1\ny\n</console_output>",
    ],
    ["a line that has no end", 'console.log("a")', 'print("a", end="")', "<console_output>\na\n</console_output>"],
    [
      "what came before an exit, which nothing catches",
      "text(1); try { exit() } catch { text(2) } finally { text(3) }",
      "text(1)\ntry: exit()\nexcept BaseException: text(2)\nfinally: text(3)",
      "1",
    ],
  ])("the body has %s", async ([, javascript, python, body]) => {
    expect(await outputOf(run(javascript, python))).toBe(body);
  });

  test("a failure follows the output, with its stack and the calls that were made", async () => {
    const result = await run(
      'text("so far")\nawait tools.write()\ntools.read()\nthrow new TypeError("no")',
      'text("so far")\nawait tools.write()\nasyncio.ensure_future(tools.read()); await asyncio.sleep(0)\nraise TypeError("no")',
    );
    expect(headingOf(result)).toMatch(/^Script failed\nWall time \d+\.\d seconds\nOutput:\n$/);
    expect(bodyOf(result).split("\n")).toEqual([
      "so far",
      "TypeError: no",
      ...(language === "python"
        ? ['  File "<script>", line 4, in <module>', '    raise TypeError("no")']
        : [expect.stringMatching(/^ {4}at <anonymous> \(script\.js:4:\d+\)$/)]),
      "Tool calls made before the failure (they are not undone): write (ok), read (cancelled)",
    ]);
  });

  test("output past the budget keeps its start and end, and the whole is in a file", async () => {
    const result = await run('return "<" + "x".repeat(39_999) + ">"', '"<" + "x" * 39_999 + ">"');
    const [path, half] = [result.details.fullOutputPath ?? "", "x".repeat(19_999)];
    expect(bodyOf(result)).toBe(
      `Warning: truncated output (about 10001 tokens in all)\n<${half}\n[... 1 characters truncated ...]\n${half}>\n[Full output: ${path} (read it in parts)]`,
    );
    expect([basename(path), readFileSync(path, "utf8")]).toEqual(["output.txt", `<${half}x${half}>`]);
  });

  test("output that just fits the budget is whole", async () => {
    expect(await outputOf(run('return "x".repeat(40_000)', '"x" * 40_000'))).toHaveLength(40_000);
  });

  test("a long failure that fits the budget is whole", async () => {
    const result = await run('throw new Error("x".repeat(20_000))', 'raise Exception("x" * 20_000)');
    expect([bodyOf(result).includes("x".repeat(20_000)), result.details.fullOutputPath]).toEqual([true, undefined]);
  });

  test("a small budget splits no character, and leaves the failure whole", async () => {
    const result = await run(
      `${budget(2)}text("a😀😀😀😀😀b"); throw new TypeError("no")`,
      `${budget(2)}text("a😀😀😀😀😀b"); raise TypeError("no")`,
    );
    expect(bodyOf(result)).toContain("\na😀\n[... 6 characters truncated ...]\n😀b\nTypeError: no\n");
    expect(readFileSync(result.details.fullOutputPath ?? "", "utf8")).toMatch(/^a😀😀😀😀😀b\nTypeError: no\n/);
  });

  test.for(["語", "a\\n"])("any budget keeps %s within 1 MiB and 100,000 lines", async (piece) => {
    const body = await outputOf(
      run(`${budget(1e9)}return "${piece}".repeat(400_000)`, `${budget(1e9)}"${piece}" * 400_000`),
    );
    expect(body).toMatch(/^Warning: truncated output/);
    expect(Buffer.byteLength(body)).toBeLessThan(1 << 20);
    expect(body.split("\n").length).toBeLessThan(100_000);
  });

  test("an image is saved, and follows a line that says where", async () => {
    const { content } = await run(`image("${PNG}")`, `image("${PNG}")`);
    const path = /^\[Image saved to (.+) \(image\/png, 70 bytes\)\]$/.exec(
      content[1]?.type === "text" ? content[1].text : "",
    )?.[1];
    expect(content.slice(2)).toEqual([{ type: "image", data: PIXEL, mimeType: "image/png" }]);
    expect(readFileSync(path ?? "", "base64")).toBe(PIXEL);
  });

  test.for(["a.png", "data:text/plain;base64,AAAA", "data:image/png;base64,@"])("%s is no image", async (url) => {
    expect(await failureOf(run(`image("${url}")`, `image("${url}")`))).toBe(
      "TypeError: image() takes a base64 data URL of a PNG, JPEG, GIF or WebP",
    );
  });
});

const LONG = 'return "x".repeat(50_000)';

test("the folder is in the journal", async ({ codeMode, store }) => {
  const { details } = await codeMode.run(LONG, { runId: "run" });
  expect(dirname(details.fullOutputPath ?? "")).toBe(store.records("folder")[0]?.path);
});

test("no file is written if its folder cannot be recorded", async ({ codeMode, store, dir }) => {
  store.fail("folder");
  await expect(codeMode.run(LONG)).rejects.toThrow("the disk is full");
  expect(readdirSync(dir)).toEqual([]);
});

test("forgetting a run removes its files", async ({ codeMode }) => {
  const { details } = await codeMode.run(LONG, { runId: "run" });
  await codeMode.forget("run");
  expect(existsSync(dirname(details.fullOutputPath ?? ""))).toBe(false);
});

test("a folder that cannot be made costs the files and not the result", async ({ open, dir }) => {
  const result = await open({ outputDir: writeFile(dir, "file") }).run(`image("${PNG}"); ${LONG}`);
  expect(bodyOf(result)).toMatch(/\[Full output: it could not be saved in .*\n\[Image .* could not be saved in /);
  expect([result.isError, result.details.fullOutputPath, result.content.at(-1)?.type]).toEqual([
    false,
    undefined,
    "image",
  ]);
});
