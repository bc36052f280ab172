import { existsSync } from "node:fs";
import { expect } from "vitest";
import {
  abortCell,
  evaluate,
  failure,
  fetchValue,
  hasFile,
  NO_POSIX_SHELL,
  py,
  type Runner,
  run,
  skipIf,
  test,
  waitUntil,
  writeFile,
} from "../support/index.js";

const outputOf = (python: Runner, command: string) =>
  fetchValue<string>(python, `(await bash(${JSON.stringify(command)})).output`, { maxOutputChars: 10_000_000 });

test("awaiting gives the exit code, the merged output and the seconds, and prints nothing", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  const cell = await run(python, "done = await bash('echo a; echo b >&2; sleep 0.05; echo c; exit 3')");
  expect(cell.outputs).toEqual([]);
  expect(await fetchValue(python, "done.exit_code, done.output, 0.05 <= done.duration < 30")).toEqual([
    3,
    "a\nb\nc\n",
    true,
  ]);
});

test("a BashResult is frozen", async ({ python }) => {
  expect(await failure(python, "(await bash('true')).exit_code = 1")).toMatch(/^FrozenInstanceError/);
});

test.for<[string, number]>([
  ["kill -TERM $$", -15],
  ["kill -KILL $$", -9],
  ["no-such-command", 127],
  ["if then", 2],
  ["", 0],
])("%j ends with the code %i and no exception", async ([command, code], { python }) => {
  skipIf(...NO_POSIX_SHELL);
  expect(await fetchValue(python, `(await bash('${command}')).exit_code`)).toBe(code);
});

test("a command starts without being awaited", async ({ python, dir }) => {
  skipIf(...NO_POSIX_SHELL);
  skipIf(...NO_POSIX_SHELL);
  await run(python, "job = bash('touch started')");
  await waitUntil(() => hasFile(dir, "started"));
});

test.for(["bash('echo hi')", "import asyncio\nbash('echo hi')", "await asyncio.sleep(0)\nbash('echo hi')"])(
  "the final handle of %j is awaited",
  async (code, { python }) => {
    expect(await evaluate(python, code)).toBe("hi");
    expect(await evaluate(python, "_.output")).toBe("'hi\\n'");
  },
);

test("a handle can be awaited twice, from a later cell, and under asyncio.run", async ({ python }) => {
  await run(python, "job = bash('echo hi')\nasync def wait(): return await job\nfirst = asyncio.run(wait())");
  expect(await evaluate(python, "first == await job == await job")).toBe("True");
});

test("commands run side by side under gather", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  const meet = (mine: string, other: string) =>
    `bash('touch ${mine}; until [ -e ${other} ]; do sleep 0.01; done; echo ${mine}')`;
  const both = `[done.output for done in await asyncio.gather(${meet("a", "b")}, ${meet("b", "a")})]`;
  expect(await fetchValue(python, both)).toEqual(["a\n", "b\n"]);
});

test("a command leads a process group of its own", async ({ python }) => {
  const code = "import os\njob = bash('sleep 600')\nos.getpgid(job.pid) == job.pid != os.getpgid(0)";
  expect(await evaluate(python, code)).toBe("True");
});

test("a command gets the kernel's present folder and environment, and changes neither", async ({ python, dir }) => {
  skipIf(...NO_POSIX_SHELL);
  await run(python, "import os\nos.mkdir('sub')\nos.chdir('sub')\nos.environ['KEY'] = 'é'");
  await outputOf(python, "cd /; export KEY=other");
  expect(await outputOf(python, "pwd; echo $KEY")).toBe(`${dir}/sub\né\n`);
});

test("a command has no stdin and no colour", async ({ provision }) => {
  skipIf(...NO_POSIX_SHELL);
  const python = provision({ env: { FORCE_COLOR: "1", TERM: "xterm-256color" } });
  expect(await outputOf(python, "cat; test -t 1 || echo $NO_COLOR $TERM [$FORCE_COLOR]")).toBe("1 dumb []\n");
});

test("a pipeline whose reader leaves ends quietly", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  expect(await outputOf(python, "yes | head -1")).toBe("y\n");
});

test.runIf(process.platform === "linux")("a command inherits none of the kernel's descriptors", async ({ python }) => {
  expect(await outputOf(python, "ls /proc/$$/fd; true")).toBe("0\n1\n2\n");
});

test("bad UTF-8 is replaced, and a character split across writes stays whole", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  expect(await outputOf(python, py`printf '\377\303'; sleep 0.02; printf '\251'`)).toBe("\ufffdé");
});

test("output of exactly 2 MiB is kept whole", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  expect(await outputOf(python, py`head -c 2097152 /dev/zero | tr '\0' x`)).toBe("x".repeat(2 ** 21));
});

test("longer output keeps its first 512 KiB and last 1.5 MiB, around a count of the rest", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  const whole = Array.from({ length: 900_000 }, (_, n) => `${n + 1}\n`).join("");
  const output = await outputOf(python, "seq 900000");
  const [head, tail] = [512 * 1024, 1536 * 1024];
  expect([output.startsWith(whole.slice(0, head)), output.endsWith(whole.slice(-tail))]).toEqual([true, true]);
  expect(output.slice(head, -tail)).toBe(`\n[... ${whole.length - head - tail} bytes truncated ...]\n`);
});

test.for<[string, RegExp]>([
  ["['ls']", /^TypeError: .*str, not list/],
  ["'a\\0b'", /^ValueError: .*null/],
])("bash(%s) is refused", async ([argument, message], { python }) => {
  expect(await failure(python, `bash(${argument})`)).toMatch(message);
});

test("the shell is /bin/bash where there is one", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  expect(await outputOf(python, "echo $0")).toBe(existsSync("/bin/bash") ? "/bin/bash\n" : "/bin/sh\n");
});

const FORMS = [
  "print((await bash('echo $MARK')).output, end='')",
  "!echo $MARK",
  "%%bash\necho $MARK",
  "%%sh\necho $MARK",
];

test.for(FORMS)("shellPath picks the shell of %j", async (code, { provision, dir }) => {
  skipIf(...NO_POSIX_SHELL);
  const shellPath = writeFile(dir, "my shell", '#!/bin/sh\nMARK=mine exec /bin/sh "$@"', 0o755);
  expect((await run(provision({ shellPath }), code)).stdout).toBe("mine\n");
});

test.for(FORMS)("commandPrefix runs before %j", async (code, { provision }) => {
  skipIf(...NO_POSIX_SHELL);
  expect((await run(provision({ commandPrefix: "MARK=prefix # a comment" }), code)).stdout).toBe("prefix\n");
});

test("a missing shell is an error that names the option, every time", async ({ provision, dir }) => {
  const python = provision({ shellPath: `${dir}/missing` });
  for (let n = 0; n < 34; n++) expect(await failure(python, "bash('true')")).toMatch(/missing.*shellPath/);
});

test.for([
  "asyncio.run(handle)",
  "await asyncio.create_task(handle)",
  "(await asyncio.gather(asyncio.create_task(handle), asyncio.create_task(handle)))[1]",
])("a handle goes where asyncio wants a coroutine: %s", async (use, { python }) => {
  expect((await run(python, `handle = bash("sleep 0.1&& echo hi")\n(${use}).output`)).result).toBe("'hi\\n'");
});

test("a wait that is cancelled before it has begun still kills the command", async ({ python }) => {
  const code = 'handle = bash("sleep 600")\nasyncio.ensure_future(handle).cancel()\n(await handle).exit_code';
  expect((await run(python, code)).result).toBe("-15");
});

test.for([
  ["printf 'a\\nb\\n'", "a\nb"],
  ["echo no; exit 3", "no\n[exit code 3]"],
  ["true", "[exit code 0]"],
])("as a cell's value, the result of `%s` is its plain output", async ([command, shown], { python }) => {
  skipIf(...NO_POSIX_SHELL);
  for (const form of ["await bash", "bash"])
    expect(await evaluate(python, `${form}(${JSON.stringify(command)})`)).toBe(shown);
  expect(await evaluate(python, "_.output is not None and _.exit_code >= 0")).toBe("True");
});

test("a look at a background job shows its state and its last lines, and does not wait", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  await run(python, "job = bash('echo listening; sleep 600')\nwhile not job.output(): await asyncio.sleep(0.01)");
  expect(await evaluate(python, "job")).toMatch(/^<BashHandle pid=\d+ running command=.*>\nlistening$/);
  await run(python, "job.kill(); await job");
  expect(await evaluate(python, "job")).toBe("listening\n[exit code -15]");
});

test("an abort shows what the command had printed", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  const code = "job = bash('echo important; sleep 600')\nwhile not job._output.text(): pass\nprint('ready')\nawait job";
  expect((await abortCell(python, code)).stdout).toBe("ready\nimportant\n");
});
