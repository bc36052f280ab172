import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { test as withIndex } from "../environment/support.js";
import { hasFile, lines, SLEEPS, STUCK_IN_C, test, waitForFile, waitUntil, writeFile } from "../support/index.js";
import { Connection, isRunning } from "./mcp-client.js";

const open = (dir: string, ...flags: string[]) => Connection.open(dir, "--reply-after", "0.05", ...flags);

/** One write, so that no reply can end inside the line. */
const say = (word: string) => `__import__("os").write(1, b"${word}\\n")`;
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const SHOWS_IMAGE = `display({"image/png": "${PIXEL}", "text/plain": "pixel"}, raw=True)`;

test("a long cell goes on after its call, and each piece of its output is shown once", async ({ dir }) => {
  const server = await open(dir);
  const code = lines(SHOWS_IMAGE, say("one"), waitForFile("a"), say("two"), waitForFile("b"), say("three"), "6 * 7");
  const first = await server.follow(server.python(code), "one");
  expect([first.text, first.images.length]).toEqual([expect.stringMatching(/^.+\none$/), 1]);
  expect((await server.call("wait")).text).toMatch(/^\[running\] The cell is still running after \d+ s\. Call `wait`/);
  writeFile(dir, "a");
  expect(await server.follow(server.call("wait"), "two")).toEqual({ text: "two", images: [], isError: false });
  writeFile(dir, "b");
  expect(await server.follow(server.call("wait"))).toEqual({ text: "three\n42", images: [], isError: false });
  expect((await server.call("wait")).text).toBe("Nothing is running.");
});

test("other tools do nothing while a cell runs, and `stop` ends it with its variables kept", async ({ dir }) => {
  const server = await open(dir);
  await server.follow(server.python(lines("total = 42", SLEEPS)), "ready");
  for (const [name, input] of Object.entries({ python: { code: "total = 0" }, variables: {}, undo: {} })) {
    const text = expect.stringMatching(/^Not run: the earlier cell is still running.*`wait`.*`stop`/);
    expect(await server.call(name, input)).toMatchObject({ isError: true, text });
  }
  expect((await server.follow(server.call("stop"))).text).not.toMatch(/^ready/);
  expect((await server.follow(server.python("total"))).text).toBe("42");
});

test("a cell that will not stop is killed, and the variables come back", async ({ dir }) => {
  const server = await open(dir, "--kill-after", "0.3");
  await server.follow(server.python("total = 42"));
  await server.follow(server.python(STUCK_IN_C), "ready");
  expect((await server.follow(server.call("stop"))).text).toContain("killed");
  expect((await server.follow(server.python("total"))).text).toMatch(/^<ipython_kernel_reset>.*\n42$/s);
});

test("a restart before a long cell is told once", async ({ dir }) => {
  const server = await open(dir);
  await server.follow(server.python("import os; os._exit(1)"));
  expect((await server.follow(server.python(lines(say("one"), waitForFile("a"), "42")), "one")).text).toBe("one");
  writeFile(dir, "a");
  expect((await server.follow(server.call("wait"))).text).toMatch(/^<ipython_kernel_reset>.*\n42$/s);
});

test("cancelling a `wait` neither stops the cell nor loses its output", async ({ dir }) => {
  const server = await Connection.open(dir, "--reply-after", "1");
  await server.follow(server.python(lines(say("one"), waitForFile("a"), say("two"), waitForFile("b"), "42")), "one");
  const cancelsInTime = async () => {
    const stop = new AbortController();
    const answer = server.call("wait", {}, { signal: stop.signal }).catch(() => undefined);
    await server.client.ping();
    stop.abort();
    return (await answer) === undefined;
  };
  // On a busy machine a `wait` can reach its deadline first. It then has no output to take.
  await waitUntil(cancelsInTime);
  await server.client.ping();
  for (const name of ["a", "b"]) writeFile(dir, name);
  expect(await server.follow(server.call("wait"))).toMatchObject({ text: "two\n42", isError: false });
});

test("the end of a cell that nobody waited for opens the next reply", async ({ dir }) => {
  const server = await open(dir);
  await server.follow(server.python(lines(say("one"), waitForFile("go"), "1 / 0")), "one");
  writeFile(dir, "go");
  let answer = await server.python("42");
  while (answer.text.startsWith("Not run")) answer = await server.python("42");
  const text = expect.stringMatching(/^\[the earlier cell has ended\]\nZeroDivisionError.*\n42$/s);
  expect(await server.follow(answer)).toMatchObject({ text, isError: false });
});

test("a flood that nobody reads keeps its ends, and its reply names a file with all of it", async ({ dir }) => {
  const server = await open(dir);
  const flood = lines(
    "for n in range(5000): print(n, 'x' * 999)",
    "print('last', flush=True)",
    "open('over', 'w').close()",
  );
  await server.follow(server.python(lines(say("one"), waitForFile("a"), flood, waitForFile("b"), "42")), "one");
  writeFile(dir, "a");
  await waitUntil(() => hasFile(dir, "over"));
  const { text } = await server.follow(server.call("wait"), "last");
  expect(text).toMatch(/^0 x+\n.*characters truncated.*\nlast$/s);
  const [, missing, file] = /(\d+) characters truncated; full output: (.+?\.\w+)\s/.exec(text) ?? [];
  const whole = readFileSync(`${file}`, "utf8");
  expect(whole.match(/^\d+ x{999}$/gm)).toHaveLength(5000);
  const shown = text.replace(/\[\.\.\. .*\n/, "");
  // The line ends around an earlier marker count as text.
  expect(shown.length + Number(missing) - whole.trimEnd().length).toBeOneOf([0, 1, 2]);

  writeFile(dir, "b");
  expect((await server.follow(server.call("wait"))).text).toBe("42");
});

withIndex("a slow install can be stopped, or waited for", async ({ dir, index }) => {
  const server = await open(dir);
  const held = index.hold(/apple/);
  expect(isRunning(await server.call("install", { packages: ["apple"] }))).toBe(true);
  await held.reached;
  expect((await server.follow(server.call("stop"))).text).toBe("The install was stopped.");
  await held.dropped;

  const again = await server.call("install", { packages: ["apple"] });
  held.release();
  expect((await server.follow(again)).text).toBe("Installed apple.");
});
