import { describe, expect } from "vitest";
import { hasFile, lines, OUTPUT_IN_TRANSIT, run, test, waitForFile, waitUntil, writeFile } from "../support/index.js";

/** `later` and `later_async` wait for the file `go`, print, and create the file `done`. */
const HELPERS = lines(
  "import asyncio, concurrent.futures, os, subprocess, sys, threading, time",
  "def later(write=lambda: print('late')):",
  `    ${waitForFile("go")}`,
  "    write()",
  '    open("done", "w").close()',
  "async def later_async():",
  '    while not os.path.exists("go"): await asyncio.sleep(0.01)',
  "    later()",
);

const PYTHON_WRITERS: [string, string][] = [
  ["a thread", "threading.Thread(target=later).start()"],
  ["a timer", "threading.Timer(0, later).start()"],
  ["a thread on stderr", "threading.Thread(target=later, args=[lambda: print('late', file=sys.stderr)]).start()"],
  ["a thread's own thread", "threading.Thread(target=later, args=[lambda: in_thread(print, 'late')]).start()"],
  ["pool work", "pool = concurrent.futures.ThreadPoolExecutor()\npool.submit(later)"],
  ["a task", "task = asyncio.create_task(later_async())"],
  ["a task from an awaiting cell", "task = asyncio.create_task(later_async())\nawait asyncio.sleep(0)"],
];

const IN_THREAD =
  "def in_thread(f, *args):\n    t = threading.Thread(target=f, args=args)\n    t.start()\n    t.join()";

const CHILD = lines(waitForFile("go"), '__import__("os").write(1, b"late\\n")', 'open("done", "w")');

describe("between cells", () => {
  test.for<[string, string]>([
    ...PYTHON_WRITERS,
    ["a write to fd 1", "threading.Thread(target=later, args=[lambda: os.write(1, b'late\\n')]).start()"],
    ["a subprocess", `p = subprocess.Popen([__import__("sys").executable, "-Suc", ${JSON.stringify(CHILD)}])`],
  ])("what %s prints arrives once, as background output", async ([, code], { dir, python, skip }) => {
    if (!PYTHON_WRITERS.some(([, writer]) => writer === code)) skip(...OUTPUT_IN_TRANSIT);
    await run(python, lines(HELPERS, IN_THREAD, code));
    writeFile(dir, "go");
    await waitUntil(() => hasFile(dir, "done"));
    expect(await run(python, "5")).toMatchObject({ result: "5", stdout: "", stderr: "", backgroundOutput: "late\n" });
    expect((await run(python, "5")).backgroundOutput).toBeUndefined();
  });

  test("a writer is not held up for want of a reader, and its text is cut to the limit", async ({ dir, python }) => {
    await run(
      python,
      `${HELPERS}\nthreading.Thread(target=later, args=[lambda: print("A" + "x" * 10**7 + "Z")]).start()`,
    );
    writeFile(dir, "go");
    await waitUntil(() => hasFile(dir, "done"));
    const cell = await run(python, "5");
    expect(cell.backgroundOutput?.length).toBeLessThanOrEqual(65_536);
    expect(cell.backgroundOutput).toMatch(/^Ax.*xZ\n$/s);
    expect(cell.backgroundOutput).toContain(`${cell.fullOutputPath}`);
  });

  test("a cell's own maxOutputChars holds its background output too", async ({ dir, python }) => {
    await run(python, `${HELPERS}\nthreading.Thread(target=later, args=[lambda: print("x" * 20_000)]).start()`);
    writeFile(dir, "go");
    await waitUntil(() => hasFile(dir, "done"));
    expect((await run(python, "5", { maxOutputChars: 1000 })).backgroundOutput?.length).toBeLessThanOrEqual(1000);
  });

  test("listing names does not consume it", async ({ dir, python }) => {
    await run(python, `${HELPERS}\nthreading.Thread(target=later).start()`);
    writeFile(dir, "go");
    await waitUntil(() => hasFile(dir, "done"));
    await python.listNamespaceNames();
    expect((await run(python, "5")).backgroundOutput).toBe("late\n");
  });
});

describe("during a later cell", () => {
  test.for(PYTHON_WRITERS)("what %s prints is not that cell's", async ([, code], { python }) => {
    await run(python, lines(HELPERS, IN_THREAD, code));
    let streamed = "";
    const onStream = (chunk: string) => {
      streamed += chunk;
    };
    const waits = 'open("go", "w").close()\nwhile not os.path.exists("done"): await asyncio.sleep(0.01)\nprint("mine")';
    const cell = await run(python, waits, { onStream });
    expect(cell).toMatchObject({ stdout: "mine\n", stderr: "", backgroundOutput: "late\n" });
    expect(streamed).toBe("mine\n");
  });

  test.for<[string, string, string]>([
    [
      "an earlier cell's thread pool",
      "pool = concurrent.futures.ThreadPoolExecutor(1)\npool.submit(int).result()",
      'pool.submit(print, "mine").result()',
    ],
    ["the event loop's pool", "await asyncio.to_thread(int)", 'await asyncio.to_thread(print, "mine")'],
    [
      "a thread that an earlier cell only made",
      't = threading.Thread(target=print, args=["mine"])',
      "t.start()\nt.join()",
    ],
  ])("work that it gives to %s is its own", async ([, earlier, later], { python }) => {
    await run(python, lines(HELPERS, earlier));
    const cell = await run(python, later);
    expect([cell.stdout, cell.backgroundOutput]).toEqual(["mine\n", undefined]);
  });

  test("threads that print without pause neither leak into it nor break its reply", async ({ python }) => {
    const chatter = lines(
      "import threading, time",
      "def chatter():",
      '    while not time.sleep(0.0002): print("noise" * 200)',
      "for _ in range(3): threading.Thread(target=chatter, daemon=True).start()",
    );
    await run(python, chatter);
    for (let n = 0; n < 100; n++) {
      const cell = await run(python, `print(${n})\n${n}`);
      expect([cell.stdout, cell.result]).toEqual([`${n}\n`, `${n}`]);
    }
  });
});
