import { AsyncLocalStorage } from "node:async_hooks";
import { closeSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { lines, pythonLine, run, SWALLOWS_INTERRUPTS, test, waitForFile, writeFile } from "../support/index.js";

describe("onStream", () => {
  test.for<[string, string, string]>([
    ["a line that is not flushed", 'sys.stdout.write("early\\n")', "stdout early\n"],
    ["an unfinished line", 'print("early", end="")', "stdout early"],
    ["an unfinished line on stderr", 'sys.stderr.write("early")', "stderr early"],
    ["a subprocess", `os.system(${pythonLine("print(end='early')")})`, "stdout early"],
  ])("hears %s while the cell is still running", async ([, code, expected], { dir, python }) => {
    const heard: string[] = [];
    const onStream = (chunk: string, name: string) => {
      heard.push(`${name} ${chunk}`);
      writeFile(dir, "heard");
    };
    await run(python, lines("import os, sys", code, waitForFile("heard")), { onStream });
    expect(heard).toEqual([expected]);
  });

  test("is called 5,000 times, in order, before the promise settles", { timeout: 180_000 }, async ({ dir, python }) => {
    // Chunks may be merged, so the cell waits for each callback's acknowledgement before it writes the next.
    await run(python, 'import os\nos.mkfifo("acks")\nacks = os.open("acks", os.O_RDWR)');
    const acks = openSync(join(dir, "acks"), "w");
    const heard: string[] = [];
    const onStream = (chunk: string) => {
      heard.push(chunk);
      writeSync(acks, ".");
    };
    await run(python, 'for n in range(5000):\n    if n: os.read(acks, 1)\n    os.write(1, b"%d" % n)', { onStream });
    closeSync(acks);
    expect(heard).toEqual(Array.from({ length: 5000 }, (_, n) => `${n}`));
  });

  test.for<[string, string]>([
    ["succeeds", "pass"],
    ["raises", "1 / 0"],
    ["dies", "os._exit(1)"],
  ])("has heard a burst of 5,000 lines when a cell that %s settles", async ([, ending], { python }) => {
    const heard = { stdout: "", stderr: "" };
    const burst = lines("import os, sys", "for n in range(5000):", "    print(n)", "    print(n, file=sys.stderr)");
    await python.execute(lines(burst, ending), {
      onStream: (chunk, name) => {
        heard[name] += chunk;
      },
    });
    const expected = Array.from({ length: 5000 }, (_, n) => `${n}\n`).join("");
    expect(heard).toEqual({ stdout: expected, stderr: expected });
  });

  test("loses nothing when it is slow", async ({ python }) => {
    let length = 0;
    const onStream = (chunk: string) => {
      length += chunk.length;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    };
    await run(python, 'for _ in range(300): print("x" * 9999)', { onStream });
    expect(length).toBe(3_000_000);
  });

  test("is not called after the promise of a stuck cell has settled", async ({ dir, python }) => {
    const stop = new AbortController();
    let heard = "";
    const onStream = (chunk: string) => {
      heard += chunk;
      stop.abort();
    };
    const cell = await python.execute(`${SWALLOWS_INTERRUPTS}\nprint("late")`, { signal: stop.signal, onStream });
    expect(cell.stillRunning).toBe(true);
    writeFile(dir, "release");
    await run(python, "1");
    expect(heard).not.toContain("late");
  });

  test("runs in the async context of its own call", async ({ python }) => {
    const storage = new AsyncLocalStorage<string>();
    const heard = new Set<string | undefined>();
    const call = (name: string) =>
      storage.run(name, () => run(python, "print(1)", { onStream: () => heard.add(storage.getStore()) }));
    await Promise.all([call("first"), call("second")]);
    expect([...heard]).toEqual(["first", "second"]);
  });

  test("may send another cell", async ({ python }) => {
    let inner: ReturnType<typeof run> | undefined;
    const onStream = () => {
      inner ??= run(python, "x + 1");
    };
    await run(python, "print()\nx = 1", { onStream });
    expect((await inner)?.result).toBe("2");
  });
});

describe("a callback that fails is reported once and harms nothing", () => {
  const PRINTS = JSON.stringify("import time\nfor n in range(3):\n    print(n)\n    time.sleep(0.06)");

  test.for<[string, string]>([
    ["onStream throws", `python.execute(${PRINTS}, { onStream() { throw new Error("broken view"); } })`],
    ["onStream throws a string", `python.execute(${PRINTS}, { onStream() { throw "broken view"; } })`],
    ["onStream rejects", `python.execute(${PRINTS}, { async onStream() { throw new Error("broken view"); } })`],
    ["onProgress throws", `(await python.ensure(() => { throw new Error("broken view"); })).execute(${PRINTS})`],
  ])("when %s", async ([, call], { startHost }) => {
    const host = startHost(`
      const warnings = [];
      process.on("warning", (warning) => warnings.push(warning.message + warning.detail));
      const python = provision();
      const { status, stdout } = await ${call};
      report({ status, stdout, next: (await python.execute("n")).result, warnings });
    `);
    const warnings = [expect.stringContaining("broken view")];
    expect(await host.next()).toEqual({ status: "ok", stdout: "0\n1\n2\n", next: "2", warnings });
    expect((await host.exit).code).toBe(0);
  });
});
