import { join } from "node:path";
import { expect } from "vitest";
import {
  isPythonFrom,
  NO_JOB_LIMITS,
  NO_POSIX_MODULE,
  NO_RESOURCE_LIMITS,
  plainLines,
  readLines,
  skipIf,
  writeFile,
} from "../support/index.js";
import { Kit } from "./kit.js";
import { bodyOf, failureOf, outputOf, shareCodeMode, test } from "./support.js";

const language = "python";
const shared = shareCodeMode({ tools: new Kit().tools, env: { GIVEN: "yes" } });
const run = (code: string) => shared.run(code, { language });

test.for([
  ["gathers calls", 'await asyncio.gather(tools.read(text="a"), tools.read({"text": "b"}))', '["a","b"]'],
  ["may call asyncio.run", 'async def main(): return await tools.read(text="a")\nasyncio.run(main())', "a"],
  [
    "times a call out",
    'try: await asyncio.wait_for(tools.read(text="held"), 0.01)\nexcept asyncio.TimeoutError: text("late")',
    "late",
  ],
  [
    "sleeps on its own clock",
    "import time; t = time.time(); await asyncio.sleep(0.05); time.time() - t > 0.049",
    "true",
  ],
  ["uses to_thread", "await asyncio.to_thread(abs, -1)", "1"],
  ["shows what JSON cannot as its repr", "{1}", "{1}"],
  [
    "is __main__, with the variables that it was given",
    'import os; [__name__, os.environ["GIVEN"]]',
    '["__main__","yes"]',
  ],
  ["may call sys.exit", "import sys; text(1); sys.exit(0)", "1"],
  ["hears its children", 'import os; _ = os.system("echo hi")', "<console_output>\nhi\n</console_output>"],
  [
    "runs a subprocess of asyncio in a step",
    'async def f(): return await (await asyncio.create_subprocess_shell("exit 3")).wait()\nawait step(f)',
    "3",
  ],
  [
    "leaves libraries the real clock",
    `import datetime, time
library = {}
exec("import datetime, time\\ndef read(): return time.time(), datetime.datetime.now()", library)
before, own = library["read"](), (time.time(), datetime.datetime.now())
while any(a == b for a, b in zip(before, library["read"]())): pass
own == (time.time(), datetime.datetime.now())`,
    "true",
  ],
])("a script %s", async ([, code = "", output]) => {
  expect(plainLines(await outputOf(run(code)))).toBe(output);
});

test.for([
  ["tools.read()", "TypeError: The script ends in a call of tools.read() that lacks its `await`"],
  ['await tools.read("a")', "TypeError: tools.read() takes its arguments by keyword, or as one dict"],
  ["await tools.read(text={1})", "TypeError: Object of type set is not JSON serializable"],
  ["import sys; sys.exit(3)", "SystemExit: 3"],
  ["await step(1)", "TypeError: step() takes a function, not int: write step(lambda: ...)"],
  ["await step(lambda: {1})", "TypeError: Object of type set is not JSON serializable"],
  [
    "await step(tools.read)",
    "RuntimeError: A step cannot call tools, globals or other steps: a replay would skip that",
  ],
  ['await step(store, "a", 1)', "RuntimeError: A step cannot call store(): a replay would skip that"],
  ["await step(text, 1)", "RuntimeError: A step cannot call text(): a replay would skip that"],
  ['await step(image, "")', "RuntimeError: A step cannot call image(): a replay would skip that"],
  [
    'await asyncio.create_subprocess_shell("true")',
    "RuntimeError: A script's event loop has no sockets or subprocesses: do this inside `await step(fn)`",
  ],
])("%s fails clearly", async ([code = "", message]) => {
  expect(await failureOf(run(code))).toBe(message);
});

test("a failed import shows only the script's frame", async () => {
  expect(bodyOf(await run("import no_such_thing"))).toBe(
    `ModuleNotFoundError: No module named 'no_such_thing'\n  File "<script>", line 1, in <module>\n    import no_such_thing`,
  );
});

test("a stray return shows its line", async () => {
  expect(bodyOf(await run("return 1"))).toContain('"<script>", line 1\n    return 1\n');
});

test("a very deep stack keeps its two ends", async () => {
  const code = "import sys; sys.setrecursionlimit(9000)\ndef f(n):\n  if n: f(n - 1)\n  1 / 0\nf(2500)";
  expect(bodyOf(await run(code))).toMatch(
    /^ZeroDivisionError.*\n.*line 5, in <module>\n(.|\n)*line 4, in f\n {4}1 \/ 0/,
  );
});

test("a group of exceptions names its members", async () => {
  const code = `import sys
if sys.version_info < (3, 11): from exceptiongroup import ExceptionGroup
raise ExceptionGroup("both", [ValueError("a"), OSError("b")])`;
  expect(bodyOf(await run(code))).toMatch(/^ExceptionGroup: both \(2 sub-exceptions\)\nValueError: a\nOSError: b\n/);
});

test("a script imports from its working directory", async ({ codeMode, dir }) => {
  writeFile(dir, "near.py", "value = 7");
  expect(await outputOf(codeMode.run("import near; near.value", { language }))).toBe("7");
});

test("a step happens once, and a direct effect again in a replay", async ({ codeMode, interrupt, dir }) => {
  const code = `
def note(word):
    with open("effects", "a") as file: file.write(word + "\\n")
    print(word)
    return word
def fail():
    note("failing")
    raise KeyError("k")
note("direct")
got = await step(note, "step")
try: await step(fail)
except KeyError as error: got += str(error)
await tools.read(text="held")
got`;
  await interrupt(code, language);
  expect(await outputOf(codeMode.resume("run"))).toBe(
    "step'k'\n<console_output>\ndirect\nstep\nfailing\n</console_output>",
  );
  expect(readLines(join(dir, "effects"))).toEqual(["direct", "step", "failing", "direct"]);
});

test("a step's exception keeps its class and its plain attributes, in a replay too", async ({
  codeMode,
  interrupt,
}) => {
  const code = `
import json, subprocess
class Refused(KeyError):
    def __init__(self, *, code): self.code, self.reader = code, iter([])
class Fussy(ValueError):
    def __new__(cls, first, second): return super().__new__(cls)
def throw(error): raise error
seen = []
try: await step(subprocess.run, ">&2 echo no&& exit 2", shell=True, check=True, capture_output=True)
except subprocess.CalledProcessError as error: seen += [error.returncode, error.stderr.splitlines() == [b"no"]]
try: await step(json.loads, "[1")
except json.JSONDecodeError as error: seen.append(error.pos)
try: await step(open, "absent")
except FileNotFoundError as error: seen += [error.errno, error.filename]
try: await step(throw, Refused(code=7))
except Refused as error: seen += [error.code, hasattr(error, "reader")]
try: await step(throw, Fussy(1, 2))
except ValueError as error: seen += [type(error).__name__, error.args]
try: await step(lambda: __import__("statistics").mean([]))
except ValueError as error: seen.append(type(error).__name__)
await tools.write(text=str(seen))
await tools.read(text="held")
seen`;
  await interrupt(code, language);
  const seen = [2, true, 2, 2, "absent", 7, false, "Fussy", [1, 2], "StatisticsError"];
  expect(JSON.parse(await outputOf(codeMode.resume("run")))).toEqual(seen);
});

test.for([
  [
    "a class that only the step imported",
    "",
    '__import__("configparser").ConfigParser().get("a", "b")',
    'repr(error), isinstance(error, __import__("configparser").NoSectionError)',
    ["No section: 'a'", true],
  ],
  [
    "a frozen dataclass whose field is no plain data",
    "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass Late(Exception): days: object",
    "throw(Late(range(2)))",
    "repr(error), isinstance(error, Late)",
    ["Late(days=range(0, 2))", true],
  ],
  [
    "a class with a hook for subclasses",
    "class Coded(Exception):\n    def __init_subclass__(cls, *, code): cls.code = code\nclass Gone(Coded, code=410): pass",
    "throw(Gone())",
    "isinstance(error, Gone), error.code",
    [true, 410],
  ],
  [
    "a class whose name now means another",
    "class Odd(Exception): pass\nodd = Odd()\nclass Odd(ValueError): pass",
    "throw(odd)",
    "[isinstance(error, ValueError)]",
    [false],
  ],
  [
    "a message that cannot be made",
    "class Mute(Exception):\n    def __str__(self): raise TypeError",
    "throw(Mute())",
    "[str(error)]",
    ["<exception str() failed>"],
  ],
  ["built-in fields", "", 'compile("\\n)", "f.py", "exec")', "error.lineno, error.filename", [2, "f.py"]],
  [
    "more attributes than a result may hold",
    "big = ValueError(); big.small = 1; big.loop = []; big.loop += [big.loop]\nvars(big).update({f'a{n}': 'x' * 10**6 for n in range(40)})",
    "throw(big)",
    'isinstance(error, ValueError), error.small, hasattr(error, "loop")',
    [true, 1, false],
  ],
] as const)(
  "a step's exception replays alike with %s",
  async ([, setup, effect, look, seen], { codeMode, interrupt }) => {
    const code = `
${setup}
def throw(error): raise error
try: await step(lambda: ${effect})
except Exception as error: seen = ${look}
await tools.write(text=str(seen))
await tools.read(text="held")
seen`;
    await interrupt(code, language);
    expect(JSON.parse(await outputOf(codeMode.resume("run")))).toEqual(seen);
  },
);

test("a step's exception that is recorded as a name and a message is raised", async ({
  codeMode,
  interrupt,
  store,
}) => {
  const code = `
try: await step(lambda: {}["k"])
except KeyError as error: seen = str(error)
await tools.read(text="held")
seen`;
  await interrupt(code, language);
  const value = JSON.stringify({ printed: "", raised: ["KeyError", "'short'"] });
  Object.assign(store.records("result")[0] ?? {}, { value });
  expect(await outputOf(codeMode.resume("run"))).toBe("'short'");
});

test("every way to ask `time` for the time gives the script's", async ({ codeMode, interrupt, store }) => {
  skipIf(...NO_POSIX_MODULE);
  const code = `
import time
seen = [time.asctime(), time.ctime(), time.clock_gettime(time.CLOCK_REALTIME), time.clock_gettime_ns(time.CLOCK_MONOTONIC)]
await tools.read(text="held")
seen`;
  await interrupt(code, language);
  store.editStart({ at: 3_600_000 });
  const text = "Thu Jan  1 01:00:00 1970";
  expect(JSON.parse(await outputOf(codeMode.resume("run")))).toEqual([text, text, 3600, 0]);
});

test("sleeps and the order of sets replay alike", async ({ codeMode, interrupt, kit }) => {
  const code = `
import time
order = list({"a", "b", "c", "d", "e", "f"})
async def nap(seconds):
    await asyncio.sleep(seconds)
    order.append((seconds, time.monotonic()))
await asyncio.wait([asyncio.ensure_future(nap(n / 100)) for n in (3, 1, 2)])
await tools.write(text=str(order))
await tools.read(text="held")
str(order)`;
  let first: string | undefined;
  await interrupt(code, language, () => kit.launched("held").then(() => (first = kit.launches[0]?.text)));
  expect(await outputOf(codeMode.resume("run"))).toBe(first);
});

test("what libraries and threads reserve does not count as heap, and the limit still holds", async ({ open }) => {
  skipIf(...NO_JOB_LIMITS);
  const code = `
import numpy, pandas, threading
gate = threading.Event()
threads = [threading.Thread(target=gate.wait) for _ in range(40)]
for thread in threads: thread.start()
text(int(pandas.DataFrame(numpy.ones((300, 300)) @ numpy.ones((300, 300))).sum().sum()))
_ = bytearray(200 << 20)`;
  const result = await open({ memoryLimitBytes: 128 << 20 }).run(code, { language });
  expect(bodyOf(result)).toMatch(/^27000000\nMemoryError: out of memory: the script's heap is limited to 128 MiB\n/);
});

test.runIf(isPythonFrom(13))("the limit holds with the allocator of free-threaded Python", async ({ open }) => {
  skipIf(...NO_JOB_LIMITS);
  const codeMode = open({ memoryLimitBytes: 128 << 20, env: { PYTHONMALLOC: "mimalloc" } });
  const code = `
import os
text([len(bytearray(64 << 20)), *(name for name in os.environ if "MIMALLOC" in name)])
_ = bytearray(200 << 20)`;
  expect(bodyOf(await codeMode.run(code, { language }))).toMatch(/^\[67108864\]\nMemoryError: out of memory/);
});

test("a program that a script starts does not inherit its limit", async () => {
  skipIf(...NO_RESOURCE_LIMITS);
  const code = `
import os, subprocess
subprocess.run("ulimit -d", shell=True)
os.system("ulimit -d")
if not os.fork(): os.execv("/bin/sh", ["sh", "-c", "ulimit -d"])
_ = os.wait()`;
  expect(await outputOf(run(code))).toBe("<console_output>\nunlimited\nunlimited\nunlimited\n</console_output>");
});

test("a missing interpreter rejects, records nothing, and leaves JavaScript working", async ({ open, dir }) => {
  const codeMode = open({ python: join(dir, "none") });
  await expect(codeMode.run("1", { language, runId: "run" })).rejects.toThrow(/^Python not found at .*hint:/s);
  expect(await codeMode.pending()).toEqual([]);
  expect(await outputOf(codeMode.run("return 1"))).toBe("1");
});
