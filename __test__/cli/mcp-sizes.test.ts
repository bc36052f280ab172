import { expect } from "vitest";
import { lines, test, waitForFile, writeFile } from "../support/index.js";
import { noisyImages } from "../support/noise.js";
import { Connection } from "./mcp-client.js";

test("three noisy images come in a reply under 1 MB, and the client stays", async ({ dir }) => {
  const server = await Connection.open(dir);
  const answer = await server.python(noisyImages(3, 1024));
  expect([answer.images.length, JSON.stringify(answer).length < 1_000_000]).toEqual([3, true]);
  expect((await server.python("6 * 7")).text).toBe("42");
});

test("so do those of two cells that share a reply", async ({ dir }) => {
  const server = await Connection.open(dir, "--reply-after", "2");
  const heavy = noisyImages(1, 440);
  await server.follow(server.python("1"));
  await server.python(lines(waitForFile("go"), heavy));
  writeFile(dir, "go");
  let answer = await server.python(heavy);
  while (answer.text.startsWith("Not run")) answer = await server.python(heavy);
  expect(JSON.stringify(answer).length).toBeLessThan(1_000_000);
  expect((await server.follow(answer)).images).toHaveLength(2);
});

test("a file that is named while its cell runs is beside those that the cell can read", async ({ dir }) => {
  const server = await Connection.open(dir, "--reply-after", "0.05");
  const folderIn = ({ text }: { text: string }) => /full output: (.+?)[\\/]\w+\.txt/.exec(text)?.[1] ?? text;
  const flood = 'import os; os.write(1, " ".join(map(str, range(30_000))).encode() + b" end\\n")';
  const running = await server.follow(server.python(lines(flood, waitForFile("go"))), " end");
  writeFile(dir, "go");
  await server.follow(server.call("wait"));
  expect(folderIn(running)).toBe(folderIn(await server.follow(server.python('"~" * 99_999'))));
});
