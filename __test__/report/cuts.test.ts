import { readFileSync } from "node:fs";
import { dirname, sep } from "node:path";
import { type ExecuteResult, formatForModel } from "ipython-provisioner";
import { expect, test } from "vitest";
import { py, run } from "../support/index.js";
import { filesNamedIn, sharedKernel } from "./support.js";

const { python } = sharedKernel("import sys, threading");

/** How many characters the text shows or says to be missing, where the cell put out only `~`. */
function accountedFor(cell: ExecuteResult, maxChars: number): number {
  const { text } = formatForModel(cell, { maxChars });
  const missing = [...text.matchAll(/(\d+) characters truncated/g)].map(([, count]) => Number(count));
  return missing.reduce((sum, count) => sum + count, text.replace(/[^~]/g, "").length);
}

const TILDES = 'type("T", (), {"__repr__": lambda self: chr(126) * 5_000_000})()';

test.for([
  ["stdout", `print(${TILDES})`],
  ["stderr", `print(${TILDES}, file=sys.stderr)`],
  ["a value", TILDES],
  ["a display, which the kernel cuts too", `display(${TILDES})`],
  ["an error", `raise ValueError(${TILDES})`],
] as const)("the count for %s takes in every cut, also in a result that was stored", async ([, code]) => {
  const cell = JSON.parse(JSON.stringify(await python.execute(code)));
  for (const maxChars of [2000, 30_000, 100_000]) {
    // The line ends around an earlier marker count as text.
    expect(accountedFor(cell, maxChars) - 5_000_000).toBeOneOf([0, 1, 2, 3, 4]);
  }
});

test("so does the count for background output", async () => {
  const later = `threading.Thread(target=lambda: (go.wait(), print(${TILDES})))`;
  await run(python, `go = threading.Event(); (thread := ${later}).start()`);
  expect(accountedFor(await run(python, "go.set(); thread.join()"), 2000) - 5_000_000).toBeOneOf([0, 1, 2]);
});

test("a marker that a cell prints is only text", async () => {
  const earlier = await run(python, `print(${TILDES})`, { maxOutputChars: 1000 });
  const marker = earlier.stdout.replaceAll("~", "").trim();
  const cell = await run(python, `print(*range(1000), ${JSON.stringify(marker)}, *range(1000), sep="\\n", end="")`);
  const { text } = formatForModel(cell, { maxChars: 1000 });
  const [own = "", missing] = /\[\.\.\. (\d+) .*\n/.exec(text) ?? [];
  expect(text.length - own.length + Number(missing)).toBe(cell.stdout.length);
  expect(filesNamedIn(text)).toBe(cell.stdout);
});

test("the file that a marker names has the displays that were cut with the prints", async () => {
  const cell = await run(python, py`for n in range(300): print("~" * 500); display(n)`);
  const lines = filesNamedIn(formatForModel(cell).text).split("\n");
  expect(lines.filter((line) => /^\d+$/.test(line))).toHaveLength(300);
});

test("a file that lacks a part is not called the full output", async () => {
  const cell = await run(python, `display(${TILDES})`);
  expect(formatForModel(cell).text).toContain(`; more of the output: ${cell.fullOutputPath} ...]`);
  expect(readFileSync(`${cell.fullOutputPath}`, "utf8")).toContain("\n[... 805696 characters truncated ...]\n");
});

test("a copy of a result is cut into its provisioner's folder", async () => {
  const { fullOutputPath = "" } = await run(python, `print(${TILDES})`);
  const copy = structuredClone(await run(python, "print(*range(9000))"));
  expect(formatForModel(copy).text).toContain(`full output: ${dirname(fullOutputPath)}${sep}`);
});
