import type { CodemodeLanguage } from "ipython-provisioner/code-mode";
import { describe, expect } from "vitest";
import { NO_JOB_LIMITS, SEGFAULT, SEGFAULT_NAME, skipIf } from "../support/index.js";
import { Kit } from "./kit.js";
import { bodyOf, failureOf, LANGUAGES, outputOf, shareCodeMode, test } from "./support.js";

const kit = new Kit();
const shared = shareCodeMode({ tools: kit.tools, globals: kit.globals, memoryLimitBytes: 48 << 20 });

const TIMED_OUT = "TimeoutError: The script timed out after 500 ms";
const HEAP = "out of memory: the script's heap is limited to 48 MiB";
const FLOOD = "RangeError: The script's output is past the limit of 16 Mi characters or 100,000 items";
const CALLS = "RangeError: The script's calls are past the limit of 128 MiB, at 256 bytes and its arguments for each";
const DEADLINE = '@options: {"timeout_ms": 500}\n';

const RUNAWAYS: [CodemodeLanguage, string, string][] = [
  ["javascript", `// ${DEADLINE}for (;;) {}`, TIMED_OUT],
  ["javascript", `// ${DEADLINE}for (;;) await 0`, TIMED_OUT],
  ["javascript", `// ${DEADLINE}for (;;) await ask()`, TIMED_OUT],
  ["javascript", `// ${DEADLINE}await ask({ text: "held" })`, TIMED_OUT],
  ["javascript", `// ${DEADLINE}/(a+)+b/.test("a".repeat(99))`, TIMED_OUT],
  ["javascript", "let a = []; for (;;) a.push({ x: [1, 2, 3] })", `InternalError: ${HEAP}`],
  ["javascript", 'let a = []; for (;;) a.push("x".repeat(1e6) + a.length)', `InternalError: ${HEAP}`],
  ["javascript", 'a = []; for (;;) a.push("x".repeat(1e4) + a.length)', `InternalError: ${HEAP}`],
  ["javascript", "a = null; for (;;) try { a = { a } } catch {}", `InternalError: ${HEAP}`],
  ["javascript", "a = new Map(); for (;;) a.set(await a.size, [])", `InternalError: ${HEAP}`],
  [
    "javascript",
    "const f = () => { Promise.resolve().then(f); Promise.resolve().then(f) }; f(); await ask()",
    `InternalError: ${HEAP}`,
  ],
  ["javascript", "new ArrayBuffer(1e9)", `InternalError: ${HEAP}`],
  ["javascript", 'return ["x".repeat(3e7)]', `InternalError: ${HEAP}`],
  ["javascript", 'let s = "x"; for (;;) s += s', "string too long"],
  ["javascript", '/(?:a|b)*c/.test("a".repeat(3e7))', `InternalError: ${HEAP}`],
  ["javascript", "function f() { f() } f()", "RangeError: Maximum call stack size exceeded"],
  ["javascript", 'JSON.parse("[".repeat(1e6))', "RangeError: Maximum call stack size exceeded"],
  ["javascript", 'for (;;) try { text("") } catch {}', FLOOD],
  ["javascript", 'for (;;) console.log("x".repeat(1e6))', FLOOD],
  ["javascript", "for (;;) ask()", `InternalError: ${HEAP}`],
  ["javascript", 'const s = "x".repeat(4e6); for (;;) ask(s)', CALLS],
  ["python", `# ${DEADLINE}while True: pass`, TIMED_OUT],
  ["python", `# ${DEADLINE}while True: await asyncio.sleep(0)`, TIMED_OUT],
  ["python", `# ${DEADLINE}await asyncio.sleep(1e9)`, TIMED_OUT],
  ["python", "a = []\nwhile True: a.append([1] * 1000)", `MemoryError: ${HEAP}`],
  ["python", "a = None\nwhile True: a = [a]", `MemoryError: ${HEAP}`],
  ["python", 'b"x" * 10**10', `MemoryError: ${HEAP}`],
  ["python", "def f(): f()\nf()", "RecursionError: maximum recursion depth exceeded"],
  ["python", "while True: print()", FLOOD],
  ["python", 'import os\nwhile True: os.write(1, b"x" * 65536)', FLOOD],
  ["python", "while True: asyncio.ensure_future(ask())", `MemoryError: ${HEAP}`],
  ["python", 's = "x" * 4_000_000\nawait asyncio.gather(*(ask(s) for _ in range(99)))', CALLS],
  ["javascript", "Object.prototype.toJSON = () => 1; text(1)", "CrashError: The script's process sent a frame that"],
  ["python", "import os; os._exit(3)", "CrashError: The script's process ended with exit code 3"],
  ["python", SEGFAULT, `CrashError: The script's process was ended by ${SEGFAULT_NAME}`],
];

test.for(RUNAWAYS)("%s that runs %j ends alone, and clearly", async ([language, code, message]) => {
  if (message === `MemoryError: ${HEAP}`) skipIf(...NO_JOB_LIMITS);
  kit.launches.length = 0;
  const bystander = shared.run('return ask({ text: "held beside" })');
  const { finish } = await kit.launched("held beside");
  const result = await shared.run(code, { language });
  expect(bodyOf(result).slice(-4000)).toContain(message);
  expect([result.isError, bodyOf(result).length < 50_000]).toEqual([true, true]);
  finish();
  expect(await outputOf(bystander)).toBe("held beside");
});

describe.each(LANGUAGES)("in %s", (language) => {
  const pick = (javascript: string, python: string) => (language === "python" ? python : javascript);

  test("the heap is 256 MiB unless it is set", async ({ codeMode }) => {
    if (language === "python") skipIf(...NO_JOB_LIMITS);
    const take = (mebibytes: number) =>
      codeMode.run(pick(`new ArrayBuffer(${mebibytes << 20})`, `_ = bytes(${mebibytes << 20})`), { language });
    await outputOf(take(240));
    expect(await failureOf(take(270))).toMatch(/Error: out of memory: the script's heap is limited to 256 MiB$/);
  });

  test("a lack of memory names its line", async () => {
    if (language === "python") skipIf(...NO_JOB_LIMITS);
    const body = bodyOf(await shared.run(pick("\nnew ArrayBuffer(1e9)", "\nbytes(10**9)"), { language }));
    expect(body).toContain(pick("script.js:2:", '"<script>", line 2,'));
  });

  test("without a deadline, a script may be busy only so long", async ({ open }) => {
    expect(
      await failureOf(open({ busyLimitMs: 50 }).run(pick("for (;;) await 0", "while True: pass"), { language })),
    ).toBe("TimeoutError: The script timed out: it ran for 50 ms without waiting for a call");
  });

  test("16 Mi characters are within the limit, and one more is not", async ({ codeMode }) => {
    const code = `text(${pick('"x".repeat(2 ** 24)', '"x" * 2 ** 24')})`;
    await outputOf(codeMode.run(code, { language }));
    expect(bodyOf(await codeMode.run(`${code}; text(1)`, { language }))).toContain(FLOOD);
  });
});

test("cycles that are garbage do not fill a heap that is mostly in use", async () => {
  const code = "const kept = new ArrayBuffer(40 << 20); for (let i = 0; i < 200_000; i++) { const a = {}; a.a = a }";
  await outputOf(shared.run(code));
});

test("100,000 items are within the limit", async () => {
  await outputOf(shared.run("for (let i = 0; i < 100_000; i++) console.log()"));
});

test("waiting for a call does not count as being busy", async ({ open, kit }) => {
  const codeMode = open({ busyLimitMs: 2000 });
  const waiting = codeMode.run('return ask({ text: "held" })');
  const { finish } = await kit.launched("held");
  // This one ends only once the limit has passed.
  await failureOf(codeMode.run("import time; time.sleep(60)", { language: "python" }));
  finish();
  expect(await outputOf(waiting)).toBe("held");
});
