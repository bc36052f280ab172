import { createExecutePythonTool, createIpythonTool, createNotebookTool } from "ipython-provisioner/tools";
import { expect } from "vitest";
import { test } from "../manager/support.js";
import { lines } from "../support/index.js";
import { noisyImages } from "../support/noise.js";

const ctx = { sessionID: "ada", ask: async () => {}, metadata() {} };

test.for([
  ["short lines", "print(*range(5000), sep='\\n')", "bad"],
  ["wide characters", "print('語' * 25_000)", "bad"],
  ["lines of both streams", "import sys\nfor n in range(3000): print(n); print(-n, file=sys.stderr)", "bad"],
  ["an error of many lines", "print('first')", `bad${Array.from({ length: 3000 }, (_, n) => `\\n${n}`).join("")}`],
] as const)("after %s, the notebook's text is within opencode's limits", async ([, code, message], { manage }) => {
  const tool = createNotebookTool({ manager: manage() });
  const { output } = await tool.execute({ code: lines("total = 1", code, `raise ValueError("${message}")`) }, ctx);
  expect(output.split("\n").length).toBeLessThanOrEqual(2000);
  expect(Buffer.byteLength(output)).toBeLessThanOrEqual(50 * 1024);
  expect(output).toContain("characters truncated; full output: ");
  expect(output).toMatch(/\[ERROR\]\nValueError: bad\n.*\[state\] The cell created .*`total`/s);
});

test("a tool's content is under 1 MB, however heavy its images", async ({ dir }) => {
  await using ipython = createIpythonTool(dir);
  await using execute = createExecutePythonTool({ cwd: dir });
  for (const tool of [ipython, execute]) {
    const { content } = await tool.execute("call", { code: noisyImages(2, 600) });
    expect(content.map((block) => ("mimeType" in block ? block.mimeType : "text"))).toEqual([
      "text",
      "image/jpeg",
      "image/jpeg",
    ]);
    expect(JSON.stringify(content).length).toBeLessThan(1_000_000);
  }
});
