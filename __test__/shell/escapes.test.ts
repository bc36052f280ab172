import { expect } from "vitest";
import {
  evaluate,
  fetchValue,
  hostPid,
  isAlive,
  lines,
  NO_POSIX_SHELL,
  run,
  skipIf,
  startCell,
  test,
  waitUntil,
  waitUntilGone,
  waitUntilGoneIn,
  writeFile,
} from "../support/index.js";

test.for(["!", "got = !", "%%bash\n"])("%j streams while the command runs", async (start, { python, dir }) => {
  skipIf(...NO_POSIX_SHELL);
  const code = `${start}printf early; until [ -e go ]; do sleep 0.01; done; echo done`;
  expect((await run(python, code, { onStream: () => writeFile(dir, "go") })).stdout).toBe("earlydone\n");
});

test("!cmd merges stderr into stdout, in order with print, and has no value", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  const cell = await run(python, "print('a')\n!echo b >&2; echo c\nprint('d')\n!true");
  expect([cell.stdout, cell.stderr, cell.result]).toEqual(["a\nb\nc\nd\n", "", undefined]);
});

test("a failing !cmd is noted on stderr, and the cell goes on", async ({ python }) => {
  expect(await run(python, "!exit 3\n5")).toMatchObject({
    result: "5",
    stderr: expect.stringContaining("exit code 3"),
  });
});

test("!!cmd gives its lines, and prints nothing", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  expect(await run(python, "!!echo a; echo b >&2")).toMatchObject({ result: "['a', 'b']", stdout: "", stderr: "" });
});

test("an assigned command gives a list with .n, .s and .returncode", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  await run(python, "got = !echo a b; echo c; exit 2");
  expect(await fetchValue(python, "isinstance(got, list), got, got.n, got.s, got.returncode")).toEqual([
    true,
    ["a b", "c"],
    "a b\nc",
    "a b c",
    2,
  ]);
});

test.for<[string, string[]]>([
  ["", []],
  ["a", ["a"]],
  ["a\\n\\nb\\n", ["a", "", "b"]],
  ["a\\r\\nb\\r\\n", ["a", "b"]],
  ["a\\fb\\377", ["a\fb\ufffd"]],
])("the output %j is split into lines", async ([text, expected], { python }) => {
  skipIf(...NO_POSIX_SHELL);
  await run(python, `got = !printf '${text}'`);
  expect(await fetchValue(python, "got")).toEqual(expected);
});

test.for<[string, string]>([
  ["{name} $name", "py py"],
  ["{n + 1} {name.upper()} {d['k']}", "3 PY v"],
  ["{n:03} {ratio:.1f}", "002 0.5"],
  ['"$name" $name.txt $n.real', "py py.txt 2"],
  ["'{name}' '$name'", "py $name"],
  ["{{name}} $$name", "{name} shell"],
  [`$ONLY_SHELL $\{ONLY_SHELL} $\{name}`, "yes yes shell"],
  ["{missing} {name} [$missing]", "{missing} py []"],
  ["{} {a,b} x{1..2}", "{} a b x1 x2"],
  ["a b | awk '{print $2}'", "b"],
  ["a | awk '{print}'", "a"],
  [`'{"k": 1}'`, '{"k": 1}'],
  ["aa | grep -E 'a{2}'", "aa"],
  ["$output $env", "mine"],
])("!echo %s expands only what resolves", async ([words, expected], { provision }) => {
  skipIf(...NO_POSIX_SHELL);
  const python = provision({ env: { ONLY_SHELL: "yes", name: "shell", output: "mine" } });
  await run(python, "name, n, ratio, d = 'py', 2, 0.5, {'k': 'v'}");
  expect((await run(python, `!echo ${words}`)).stdout).toBe(`${expected}\n`);
});

test("a local variable hides a global one in a command", async ({ python }) => {
  expect((await run(python, "a = b = 1\ndef f(a):\n    !echo $a {a} $b\nf(2)")).stdout).toBe("2 2 1\n");
});

test.for(["!", "got = !", "%%bash\n"])(
  "%j returns although its child keeps the pipe open",
  async (start, { dir, python }) => {
    skipIf(...NO_POSIX_SHELL);
    const pid = hostPid(dir, Number((await run(python, `${start}sleep 600 & echo $!`)).stdout));
    expect(await evaluate(python, "1 + 1")).toBe("2");
    expect(isAlive(pid)).toBe(true);
    await python.dispose();
    await waitUntilGone(pid);
  },
);

test("what a background child prints during a later cell is background output", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  await run(python, "!(until [ -e go ]; do sleep 0.01; done; echo late) &");
  let [stdout, background] = ["", ""];
  await waitUntil(async () => {
    const cell = await run(python, "open('go', 'w').close()\n__import__('time').sleep(0.05)");
    stdout += cell.stdout;
    background += cell.backgroundOutput ?? "";
    return `${stdout}${background}`.includes("late");
  });
  expect([stdout, background]).toEqual(["", "late\n"]);
});

test.for(["!", "got = !", "%%bash\n"])(
  "aborting %j ends the command and its children",
  async (start, { dir, python }) => {
    skipIf(...NO_POSIX_SHELL);
    const cell = await startCell(python, `${start}trap '' INT TERM; sleep 600 & echo $$ $! ready; wait`);
    cell.abort();
    const { status, stdout, stillRunning } = await cell.done;
    expect([status, stillRunning]).toEqual(["aborted", undefined]);
    await waitUntilGoneIn(dir, ...stdout.split(" ", 2).map(Number));
  },
);

test("an abort ends a loop of commands, not just the one that runs", async ({ python }) => {
  skipIf(...NO_POSIX_SHELL);
  const cell = await startCell(python, "for n in range(5):\n    !echo ready; sleep 600");
  cell.abort();
  expect((await cell.done).status).toBe("aborted");
  expect(await evaluate(python, "n")).toBe("0");
});

test.for(["python3", "python"])("%s in a command is the kernel's own", async (name, { python }) => {
  skipIf(...NO_POSIX_SHELL);
  const code = `import sys\ngot = !${name} -c 'import sys; print(sys.prefix)'\ngot[0] == sys.prefix`;
  expect(await evaluate(python, code)).toBe("True");
});

test.for(["!FLOOD", "%%bash\nFLOOD", "print((await bash(r'''FLOOD''')).output[-9:], end='')"])(
  "80 MB on one line from %j keeps its tail and leaves the kernel's memory flat",
  async (code, { python }) => {
    skipIf(...NO_POSIX_SHELL);
    const before = Number((await run(python, "import asyncio")).usage?.peakMemoryBytes);
    const cell = await run(python, code.replace("FLOOD", "head -c 80000000 /dev/zero | tr '\\0' x; echo END"));
    expect(cell.stdout.slice(-6)).toBe("xxEND\n");
    expect(Number(cell.usage?.peakMemoryBytes) - before).toBeLessThan(50 * 2 ** 20);
  },
);

test.for([
  [`echo '{"a":1}' '{"count":10}'`, `{"a":1} {"count":10}`],
  [`echo '{{"a": {{"n": {n}}}, "s": "{n}"}}'`, `{"a": {"n": 2}, "s": "2"}`],
  ["echo @{-1} {-n} '{{json .}}' {{a,b},{c,d}}", "@{-1} -2 {{json .}} a b c d"],
  ["for n in a; do echo $n {n}; done", "a 2"],
  ["echo a | while read -r n; do echo $n; done", "a"],
])("what belongs to another language reaches it whole: !%s", async ([command, output], { python }) => {
  skipIf(...NO_POSIX_SHELL);
  expect((await run(python, `n = 2\n!${command}`)).stdout).toBe(`${output}\n`);
});

test.for(["None", "io.BytesIO()"])("a command ends although sys.stdout is %s", async (stream, { python }) => {
  const code = lines(
    "import contextlib, io",
    `with contextlib.redirect_stdout(${stream}):`,
    "    out = !echo hi",
    "out",
  );
  expect((await run(python, code)).result).toBe("['hi']");
});
