import { join } from "node:path";
import { CodeMode } from "ipython-provisioner/code-mode";
import { expect, onTestFinished } from "vitest";
import { test } from "../support/index.js";

test("expireAfterMs forgets the finished runs that are old, and no others", async ({ dir }) => {
  const open = (expireAfterMs?: number) => {
    const codeMode = new CodeMode({ journal: join(dir, "runs.sqlite"), outputDir: dir, expireAfterMs });
    onTestFinished(() => codeMode.close());
    return codeMode;
  };
  const isKept = (codeMode: CodeMode) =>
    codeMode.resume("finished").then(
      () => true,
      ({ code }) => code,
    );

  const first = open();
  await first.run('store("total", 7)', { runId: "finished" });
  const unfinished = first
    .run("import asyncio\nawait asyncio.sleep(600)", { runId: "unfinished", language: "python" })
    .catch(() => {});
  await expect.poll(() => first.pending()).toEqual(["unfinished"]);
  await Promise.all([first.close(), unfinished]);

  const patient = open(3_600_000);
  await patient.run("");
  expect(await isKept(patient)).toBe(true);
  await patient.close();

  const hasty = open(1);
  await expect.poll(() => isKept(hasty)).toBe("NO_SUCH_RUN");
  expect(await hasty.pending()).toEqual(["unfinished"]);
  expect((await hasty.run('text(load("total"))')).content[1]).toEqual({ type: "text", text: "7" });
  await hasty.close();
});
