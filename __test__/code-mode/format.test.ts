// `journals/v1.sqlite` was written by the first release, and every later one must open it.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { outputOf, statusesOf, test } from "./support.js";

function copyInto(dir: string): string {
  const path = join(dir, "runs.sqlite");
  copyFileSync(new URL("journals/v1.sqlite", import.meta.url), path);
  return path;
}

test("a version 1 journal gives its outcomes, its values and its fork", async ({ open, dir, kit }) => {
  const codeMode = open({ journal: copyInto(dir) });
  expect(await outputOf(codeMode.resume("javascript"))).toBe("from JavaScript");
  expect(await outputOf(codeMode.resume("python"))).toBe("from Python");
  expect(statusesOf(await codeMode.resume("python"))).toEqual(["3 write ok"]);
  const seen = ["main", "fork"].map((conversationId) => outputOf(codeMode.run('return load("k")', { conversationId })));
  expect([await Promise.all(seen), kit.log]).toEqual([["2", "1"], []]);
});

test("its unfinished run resumes, with the clock and the randomness that it had", async ({ open, dir, kit }) => {
  const codeMode = open({ journal: copyInto(dir) });
  kit.isHolding = false;
  expect(await codeMode.pending()).toEqual(["unfinished"]);
  expect(JSON.parse(await outputOf(codeMode.resume("unfinished")))).toEqual([
    "2026-12-25T16:44:22.077Z 0.9845894142835897",
    "asked",
    "held safe",
    "Tool write was interrupted and may have partially run",
  ]);
  expect(kit.log).toEqual(["read held safe"]);
  expect(await outputOf(codeMode.run('return load("k")', { conversationId: "main" }))).toBe("3");
});
