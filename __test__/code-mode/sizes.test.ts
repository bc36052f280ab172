import { readFileSync } from "node:fs";
import type { CodemodeResult } from "ipython-provisioner/code-mode";
import { expect } from "vitest";
import { lines } from "../support/index.js";
import { NOISE } from "../support/noise.js";
import { bodyOf, failureOf, PNG, shareCodeMode, test } from "./support.js";

const page = "x".repeat(30 << 20);
const codeMode = shareCodeMode({
  globals: [{ name: "page", execute: () => page }],
  tools: [{ name: "page", execute: () => ({ output: [{ type: "text", text: page }] }) }],
});

const bytesOf = ({ content }: CodemodeResult) => Buffer.byteLength(JSON.stringify(content));
const typesOf = ({ content }: CodemodeResult) =>
  content.flatMap((block) => ("mimeType" in block ? block.mimeType : []));

test("a run whose results pass 256 MiB fails, and lists the last call as one that ran", async () => {
  // It keeps no result, or its own heap could run out first.
  const running = codeMode.run(
    "await Promise.all([page(), ...Array.from({ length: 8 }, () => tools.page())].map((call) => call.then(() => {})))",
  );
  expect(await failureOf(running)).toBe(
    "RangeError: The results of the script's calls are past the limit of 256 MiB together",
  );
  const { calls } = (await running).details;
  expect(calls.map(({ status }) => status)).toEqual([...Array(7).fill("ok"), "error"]);
  expect(calls.at(-1)?.error).toBe("The call ran, but the run had no room for its result");
});

test("heavy images and a long text come under 1 MB together, and the files are as given", async () => {
  const code = lines(
    '# @options: {"max_output_tokens": 1000000}',
    NOISE,
    'for n in range(3): image("data:image/png;base64," + noise(500))',
    '"x" * 2_000_000',
  );
  const result = await codeMode.run(code, { language: "python" });
  expect([typesOf(result), bytesOf(result) < 1_000_000]).toEqual([Array(3).fill("image/jpeg"), true]);
  const [, path = "", bytes] = /saved to (.+?) \(image\/png, (\d+) bytes/.exec(bodyOf(result)) ?? [];
  expect([readFileSync(path).length, Number(bytes) > 750_000]).toEqual([Number(bytes), true]);
});

test("so does a text that JSON spells at length", async () => {
  const result = await codeMode.run('// @options: {"max_output_tokens": 1000000}\nreturn "\\x01".repeat(900_000)');
  expect(bytesOf(result)).toBeLessThan(1_000_000);
});

test("of many images the last 20 are shown", async () => {
  const result = await codeMode.run(`for (let n = 0; n < 25; n++) image("${PNG}")`);
  expect(typesOf(result)).toHaveLength(20);
  expect(bodyOf(result)).toMatch(/^\[Only the last 20 of 25 images are shown\. .*\n\[Image saved to .+image-6\.png /);
});

test("an image that cannot be decoded, which an API would refuse, is only saved", async () => {
  const result = await codeMode.run('image("data:image/png;base64,iVBORw0KGgo=")');
  expect(typesOf(result)).toEqual([]);
  expect(bodyOf(result)).toMatch(/^\[Image saved to .*\n\[image not shown: .+\]$/);
});
