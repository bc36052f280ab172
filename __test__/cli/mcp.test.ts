import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { test as withIndex } from "../environment/support.js";
import { lines, rejection, SLEEPS, STUCK_IN_C, test, waitForFile, writeFile } from "../support/index.js";
import { Connection } from "./mcp-client.js";
import { RunningCommand } from "./support.js";

test("it lists its tools, and refuses arguments that do not fit them", async ({ dir }) => {
  const server = await Connection.open(dir);
  const { tools } = await server.client.listTools();
  expect(tools.map(({ name }) => name)).toEqual([
    "python",
    "wait",
    "stop",
    "variables",
    "undo",
    "install",
    "restart",
    "export",
  ]);
  expect(tools[0]).toMatchObject({
    description: expect.stringContaining("persistent kernel"),
    inputSchema: { required: ["code"] },
  });
  expect(await server.call("python", { code: 1 })).toMatchObject({
    isError: true,
    text: expect.stringMatching(/code/),
  });
});

test("a variable is kept between calls, through an error and a crash", async ({ dir }) => {
  const server = await Connection.open(dir);
  await server.python("total = 41");
  const failed = await server.python("total += 1\n1 / 0");
  expect(failed).toMatchObject({ isError: true, text: expect.stringMatching(/ZeroDivisionError.*`total`/s) });
  expect(await server.python("total")).toEqual({ text: "42", images: [], isError: false });
  expect((await server.python("import os; os._exit(1)")).isError).toBe(true);
  expect((await server.python("total")).text).toMatch(/^<ipython_kernel_reset>.*\n42$/s);
});

test("output streams as progress, and the reply has all of it", async ({ dir }) => {
  const server = await Connection.open(dir);
  const { answer } = await server.startCell(lines("print('ready')", waitForFile("go"), "print('done')"));
  writeFile(dir, "go");
  expect((await answer).text).toBe("ready\ndone\n[files] Created `go` (0 B).");
});

test("a figure comes back as an image", async ({ dir }) => {
  const server = await Connection.open(dir);
  const { images } = await server.python("import matplotlib.pyplot as plt\nplt.plot([1, 2]);");
  expect(images).toEqual([{ type: "image", mimeType: "image/png", data: expect.stringMatching(/^iVBORw0KGgo/) }]);
});

test("cancelling a call interrupts its cell, and the next reply tells how that ended", async ({ dir }) => {
  const server = await Connection.open(dir);
  const { answer, cancel } = await server.startCell(lines("total = 42", SLEEPS));
  cancel();
  await rejection(answer);
  const { text, isError } = await server.python("total");
  expect(text).toMatch(/^\[the earlier cell has ended\]\nready\n.*\n\[end of the earlier output\]\n42$/s);
  expect(isError).toBe(false);
});

test("calls that are sent together run in order", async ({ dir }) => {
  const server = await Connection.open(dir);
  const answers = await Promise.all(["n = 1; n", "n += 1; n", "n *= 5; n"].map((code) => server.python(code)));
  expect(answers.map(({ text }) => text)).toEqual(["1", "2", "10"]);
});

test("`stop` reaches a cell whose call is still open, and those queued behind it", async ({ dir }) => {
  const server = await Connection.open(dir);
  const { answer } = await server.startCell(SLEEPS);
  const [queued, stopped] = await Promise.all([server.python("ran = True"), server.call("stop")]);
  expect(await answer).toMatchObject({ isError: true, text: expect.stringMatching(/^ready\n/) });
  expect(queued.text).toBe("The cell was stopped before it began.");
  expect(stopped.text).toBe("Stopped. The output went to the call that was waiting for it.");
  expect((await server.call("stop")).text).toBe("Nothing is running.");
});

test("`variables` lists them, and `undo` puts them back", async ({ dir }) => {
  const server = await Connection.open(dir);
  expect((await server.call("variables")).text).toBe("There are no variables.");
  await server.python("rows = [1, 2, 3]");
  await server.python("rows.clear(); extra = 1");
  expect((await server.call("undo")).text).toMatch(/Restored: rows\. Removed: extra\./);
  expect((await server.call("variables")).text).toMatch(/^rows \(list\): .*3.*$/);
  expect((await server.call("undo", { cells: 9 })).isError).toBe(true);
});

test("`undo` counts a cell that crashed", async ({ dir }) => {
  const server = await Connection.open(dir);
  for (const code of ["x = 1", "x = 2", "import os; os._exit(1)", "x = 3"]) await server.python(code);
  await server.call("undo", { cells: 2 });
  expect((await server.python("x")).text).toBe("2");
});

test("`restart` ends a stuck cell and keeps the variables, or clears them", async ({ dir }) => {
  const server = await Connection.open(dir, "--kill-after", "0.1");
  await server.python("total = 42; numbers = (n for n in [1])");
  await server.startCell(STUCK_IN_C);
  expect((await server.call("restart")).text).toMatch(/^The kernel has restarted\. Restored: total\./);
  expect((await server.python("total")).text).toMatch(/(^|\n)42$/);

  const before = await server.python("__import__('os').getpid()");
  expect((await server.call("restart", { clear: true })).text).toBe(
    "The kernel has restarted. There are no variables.",
  );
  expect((await server.python(`__import__('os').getpid() == ${before.text}, 'total' in dir()`)).text).toBe(
    "(False, False)",
  );
});

withIndex("`install` adds to the packages of --with, and says what needs a restart", async ({ dir }) => {
  const server = await Connection.open(dir, "--with", "berry", "--with", "cherry");
  expect((await server.call("install", { packages: ["apple==1.0"] })).text).toBe("Installed apple==1.0.");
  expect((await server.python("import apple, berry, cherry; apple.version")).text).toBe("'1.0'");
  expect((await server.call("install", { packages: ["apple==2.0"] })).text).toMatch(/Call `restart`.* of apple\.$/);
  await server.call("restart");
  expect((await server.python("apple.version")).text).toBe("'2.0'");
  const missing = await server.call("install", { packages: ["durian"] });
  expect(missing).toMatchObject({ isError: true, text: expect.stringContaining("durian") });
});

test("a later server resumes from --snapshot-dir, and says so once", async ({ dir }) => {
  const first = await Connection.open(dir, "--snapshot-dir", "state");
  await first.python("total = 42; numbers = (n for n in [1])");
  // `undo` waits for the saves, so this does not depend on how long the client lets the server take to exit.
  await first.python("total = 0");
  await first.call("undo");
  await first.client.close();
  const second = await Connection.open(dir, "--snapshot-dir", "state");
  expect((await second.python("total")).text).toMatch(/^\[resumed\] Restored: total\. Lost: numbers \(.*\n42$/);
  expect((await second.python("total")).text).toBe("42");
});

test("a Python that cannot start is an answer, and the server goes on", async ({ dir }) => {
  const server = await Connection.open(dir, "--python", "./nowhere");
  for (const answer of [await server.python("1"), await server.call("variables")]) {
    expect(answer).toMatchObject({ isError: true, text: expect.stringMatching(/^Python not found.*`--python`/s) });
  }
});

test("the example runs", async ({ dir }) => {
  const example = fileURLToPath(new URL("../../examples/mcp.js", import.meta.url));
  const ended = await new RunningCommand(dir, [], {}, example).ended;
  expect(ended).toMatchObject({ status: 0, stdout: expect.stringMatching(/\npython: 12\n$/) });
});
