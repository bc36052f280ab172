import { join } from "node:path";
import { formatForModel } from "ipython-provisioner";
import { describe, expect } from "vitest";
import {
  abortCell,
  IS_WINDOWS,
  NO_FAST_PIPES,
  NO_FROZEN_COPIES,
  py,
  run,
  SLEEPS,
  skipIf,
  startCell,
  TIED,
  test,
  writeFile,
} from "../support/index.js";
import { filesNamedIn, sharedKernel, textOf, withoutCellNumbers, withoutFrameCounts } from "./support.js";

describe("output", () => {
  const { python } = sharedKernel("import os, sys");

  test("success is the output and then the value", async () => {
    expect(await textOf(python, 'print("rows:", 3)\n{"mean": 2.5}')).toMatchInlineSnapshot(`
      "rows: 3
      {'mean': 2.5}"
    `);
  });

  test("a progress bar leaves its last drawing", async () => {
    const code = py`
      for done in range(101):
          print(f"\r\x1b[32m{done:3}%|{'#' * (done // 10):10}|\x1b[0m", end="", flush=True)
      print("\ntrained")`;
    expect(await textOf(python, code)).toMatchInlineSnapshot(`
      "100%|##########|
      trained"
    `);
  });

  test("a flood keeps its start and its end", async () => {
    skipIf(...NO_FAST_PIPES);
    const cell = await python.execute('for n in range(100_000): print("row", n)');
    const { text } = formatForModel(cell, { maxChars: 1000 });
    // The path's length decides how many rows fit.
    const steady = text
      .replace(/(row 2\n)(row \d+\n)+/, "$1⋮\n")
      .replace(/(row \d+\n)+(row 99998)/, "⋮\n$2")
      .replace(/\d+ (characters.*: ).+ /, "N $1FILE ");
    expect(steady).toMatchInlineSnapshot(`
      "row 0
      row 1
      row 2
      ⋮
      [... N characters truncated; full output: FILE ...]
      ⋮
      row 99998
      row 99999"
    `);
  });

  test("the answer on the last line of 7.7 MB is shown, and the file has all of it", async () => {
    const text = await textOf(python, py`print("\n".join(f"record {n:09}" for n in range(453_000)) + "\nanswer: 42")`);
    const whole = filesNamedIn(text);
    expect(text.length).toBeLessThanOrEqual(30_000);
    expect(text).toMatch(/^record 000000000\n.*\nanswer: 42$/s);
    expect(whole).toHaveLength(453_000 * 17 + 11);
    expect(Math.abs(Number(/(\d+) characters/.exec(text)?.[1]) + text.length - whole.length)).toBeLessThan(600);
  });

  test.for([
    ["nothing", "x = 1", "(no output)"],
    ["colours", py`print("\x1b[1;31mred\x1b[0m and \x1b[38;5;208morange\x1b[m")`, "red and orange"],
    ["a link", py`print("\x1b]8;;file:///a\x1b\\name\x1b]8;;\x1b\\")`, "name"],
    ["a code that is never closed", py`print("a\x1b]0;title\nb")`, "a\nb"],
    ["indentation, tabs and CRLF", py`print("\n  a\tb\r\nc")`, "  a\tb\nc"],
    ["a run of one line", 'for _ in range(500): print("retry")', "retry\n[previous line repeated 499 more times]"],
    ["a run that is shorter than its summary", py`print("0\n0\n0")`, "0\n0\n0"],
    ["displays among prints", 'print("a"); display([1]); print("b", end=""); display(2); 3', "a\n[1]\nb\n2\n3"],
    ["stderr", 'print("careful", file=sys.stderr)', "careful"],
    ["Markdown", 'type("M", (), {"_repr_markdown_": lambda self: "# Title"})()', "# Title"],
    ["wide characters", 'print("é😀漢")', "é😀漢"],
  ] as const)("%s", async ([, code, expected]) => {
    expect(await textOf(python, code)).toBe(expected);
  });

  test("lone surrogates, from Python or from the host, come out well-formed", async () => {
    const cell = await python.execute(py`print("a\ud800b"); raise ValueError("c\udc00d")`);
    const { text } = formatForModel({ ...cell, backgroundOutput: "e\ud83d" });
    expect(text).toMatch(/^a.+b\n\[background output \(unattributed\)\]\ne.\nValueError: c.+d\n/);
    expect(text).not.toMatch(/\p{Surrogate}/u);
  });

  test("bad arguments are named", async () => {
    const cell = await python.execute("1");
    expect(() => formatForModel(cell, { maxChars: 0 })).toThrow(/maxChars/);
    expect(() => formatForModel(Promise.resolve(cell) as never)).toThrow(/what `execute` resolved to/);
  });
});

describe("errors", () => {
  const { python, dir } = sharedKernel("import json, sys");
  const errorOf = async (code: string) =>
    withoutFrameCounts(withoutCellNumbers(await textOf(python, code, { reportChanges: false })));

  test("a cause follows the error", async () => {
    const code = py`
      try: json.loads("{")
      except ValueError as error: raise RuntimeError("bad config\nsee above") from error`;
    expect(await errorOf(code)).toMatchInlineSnapshot(`
      "RuntimeError: bad config
      see above
        cell N, line 2: except ValueError as error: raise RuntimeError("bad config\\nsee above") from error
      caused by: json.decoder.JSONDecodeError: Expecting property name enclosed in double quotes: line 1 column 2 (char 1)
        cell N, line 1: try: json.loads("{")   (N library frames hidden)"
    `);
  });

  test("so does what was being handled", async () => {
    expect(await errorOf('try: {}["a"]\nexcept KeyError: [][0]')).toMatchInlineSnapshot(`
      "IndexError: list index out of range
        cell N, line 2: except KeyError: [][0]
      while handling: KeyError: 'a'
        cell N, line 1: try: {}["a"]"
    `);
  });

  test("a group lists its members, also when it is a cause", async ({ skip }) => {
    if ((await python.execute("ExceptionGroup")).status !== "ok") skip();
    const group = 'raise ExceptionGroup("both", [ValueError(1), ExceptionGroup("inner", [KeyError(2)])])';
    expect(await errorOf(group)).toBe(
      py`
      ExceptionGroup: both (2 sub-exceptions)
        cell N, line 1: ${group}
      in the group: ValueError: 1
      in the group: ExceptionGroup: inner (1 sub-exception)
      in the group: KeyError: 2`,
    );
    expect(await errorOf(`try: ${group}\nexcept Exception as error: raise OSError("outer") from error`)).toMatch(
      /^OSError: outer\n.*\ncaused by: ExceptionGroup: both.*\n.*\nin the group: ValueError: 1\n/,
    );
  });

  test("a syntax error points at its column", async () => {
    const [heading, source = "", caret = ""] = (await textOf(python, "if True:\n    x = 1 +* 2")).split("\n");
    expect(heading).toBe("SyntaxError: invalid syntax");
    expect(source).toMatch(/^ {2}cell \d+, line 2: x = 1 \+\* 2$/);
    expect(source[caret.indexOf("^")]).toBe("*");
  });

  test("the frames of the user's own module are shown", async () => {
    writeFile(dir, "pricing.py", "import json\ndef load(text):\n    return json.loads(text)\n");
    expect(
      (await errorOf('import pricing\npricing.load("")')).replace(join(dir, "pricing"), "DIR/pricing"),
    ).toMatchInlineSnapshot(`
      "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)
        cell N, line 2: pricing.load("")
        DIR/pricing.py, line 3, in load: return json.loads(text)   (N library frames hidden)"
    `);
  });

  test("endless recursion takes a few lines", async () => {
    const text = await errorOf("def ping(): pong()\ndef pong(): ping()\nping()");
    expect(text).toMatch(/^RecursionError: .*\(\d{3} more frames\)/s);
    expect(text.split("\n").length).toBeLessThan(12);
  });

  test("a traceback that a message quotes is left as it is", async () => {
    const message = 'job failed\nTraceback (most recent call last):\n  File "job.py", line 3, in main\nKeyError: 1';
    await run(python, `message = ${JSON.stringify(message)}`);
    expect(await errorOf("raise OSError(message)")).toBe(
      `OSError: ${message}\n  cell N, line 1: raise OSError(message)`,
    );
  });
});

describe("stops", () => {
  test("a timeout says where the cell was", async ({ python }) => {
    await run(python, "import time", { reportChanges: true });
    const code = 'print("fetching")\ntime.sleep(600)';
    expect(await textOf(python, code, { timeoutMs: 1000 })).toMatchInlineSnapshot(`
      "fetching
      [timeout] The cell timed out after 1000 ms and was interrupted.
        cell 2, line 2: time.sleep(600)"
    `);
  });

  test("an abort says what the cell had changed", async ({ python }) => {
    await run(python, "import time\nrows = []");
    const cell = await abortCell(python, 'rows.append(1)\nprint("ready"); time.sleep(600)', { reportChanges: true });
    expect(formatForModel(cell).text).toMatchInlineSnapshot(`
      "ready
      [aborted] The cell was interrupted.
        cell 2, line 2: print("ready"); time.sleep(600)
      [state] The cell changed \`rows\` before it was stopped. Running it again repeats that change."
    `);
  });

  test("a cell that is aborted in the queue is said not to have run", async ({ python }) => {
    const [first, stop] = [await startCell(python, SLEEPS), new AbortController()];
    const queued = textOf(python, "1", { signal: stop.signal });
    stop.abort();
    first.abort();
    expect(await queued).toBe("[aborted] The cell did not run: it was stopped before it began.");
    expect(formatForModel(await first.done).text).toContain("[aborted] The cell was interrupted.");
  });

  test("imports are reported, but are no news in the text", async ({ python }) => {
    const code = "import time\nfrom collections import Counter\nseen = Counter()\n1 / 0";
    const cell = await python.execute(code, { reportChanges: true });
    expect(cell.changes).toEqual({ added: ["Counter", "seen", "time"], changed: [], removed: [], unknown: [] });
    expect(cell.imported).toEqual(["Counter", "time"]);
    expect(formatForModel(cell).text).toMatch(/\n\[state\] The cell created `seen` before it failed\.$/);
    expect(await textOf(python, "import json\n1 / 0")).not.toContain("[state]");
  });

  test("a crash says what comes back, and the next cell what did", async ({ provision }) => {
    skipIf(...NO_FROZEN_COPIES);
    const python = provision({ ...TIED, history: true });
    await run(python, "import os\ntotal = 7\nrows = (n for n in range(3))");
    expect(await textOf(python, 'print("parsing", flush=True)\nos._exit(3)')).toMatchInlineSnapshot(`
      "parsing
      KernelDied: The Python kernel died: it ended with exit code 3
      Its variables come back as they were after cell 1. Not saved: rows. The next cell starts a new kernel; this one is not run again."
    `);
    expect(await textOf(python, "total")).toMatchInlineSnapshot(`
      "<ipython_kernel_reset>
      The Python kernel crashed and was restarted before this cell ran.
      Restored: os, total
      Lost: rows (generator: TypeError: cannot pickle 'generator' object)
      Only variables and common settings were put back, because a socket was open.
      </ipython_kernel_reset>
      7"
    `);
  });

  test("a native crash shows the user's frames, outermost first", async ({ python }) => {
    skipIf(IS_WINDOWS, "Windows: ctypes turns a fault into an exception");
    const text = await textOf(python, "import ctypes\ndef peek(): ctypes.string_at(0)\npeek()");
    expect(withoutFrameCounts(text)).toMatchInlineSnapshot(`
      "KernelDied: The Python kernel died: it was ended by SIGSEGV
      It had no variables from earlier cells to lose. The next cell starts a new kernel; this one is not run again.
        cell 1, line 3
        cell 1, line 2, in peek   (N library frames hidden)"
    `);
  });

  test("a cell that was rolled back is not said to have changed anything", async ({ python }) => {
    skipIf(...NO_FROZEN_COPIES);
    await run(python, "rows = []");
    const cell = await python.execute("rows.append(1); 1 / 0", { reportChanges: true, rollbackOnError: true });
    expect(cell.changes?.changed).toEqual(["rows"]);
    expect(formatForModel(cell).text).toMatch(/\n\[state\] The cell was rolled back: .* undone\.$/);
  });
});
