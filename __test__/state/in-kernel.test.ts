// Where there is no frozen copy, the kernel saves between cells, and a bad value can end it.
import { join } from "node:path";
import { describe, expect, vi } from "vitest";
import {
  CRASHES,
  evaluate,
  hasFile,
  isBound,
  lines,
  manifestsOf,
  namesOf,
  py,
  readLines,
  reasonFor,
  rejection,
  run,
  save,
  sorted,
  test,
  WITHOUT_COPIES,
  waitUntil,
  whenPickled,
  writeFile,
} from "./support.js";

const IN_BACKGROUND = { ...WITHOUT_COPIES, snapshot: { debounceMs: 1500 } };
const WITH_HISTORY = { ...WITHOUT_COPIES, history: true };

/** Pickling `slow` goes on, piece by piece, for that many pieces or until there is a file `go`. */
const slowValue = (pieces: number): string => py`
  import os, time
  class Slow:
      def __reduce__(self):
          open("begun", "w").close()
          return list, (), None, self.pieces()
      def pieces(self):
          for _ in range(${String(pieces)}):
              if os.path.exists("go"): return
              time.sleep(0.02)
              yield bytes(70_000)
  slow = Slow()
`;
const ENDLESS = slowValue(1e6);

/** Each try at pickling it adds a line to the file `tries`. */
const counted = (statement: string): string =>
  whenPickled(`with open("tries", "a") as file: print(1, file=file)\n${statement}`);
const triesIn = (dir: string): number => readLines(join(dir, "tries")).length;
const EXITS = counted(CRASHES);
const IGNORES_INTERRUPTS = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(600)";

/** Its saved form is the pid of the process that pickled it. */
const WITNESS = "import os\nclass Witness:\n    def __reduce__(self): return int, (os.getpid(),)\nwitness = Witness()";

test("without copies the kernel itself saves", async ({ open, resume }) => {
  const python = open(WITHOUT_COPIES);
  await run(python, WITNESS);
  const pid = await evaluate(python, "os.getpid()");
  expect(await evaluate(await resume(python), "witness")).toBe(pid);
});

test("a value whose pickling needs a thread is saved by the kernel, which has that thread", async ({ open }) => {
  const python = open();
  await run(
    python,
    lines(
      "import queue, threading",
      "questions, answers = queue.Queue(), queue.Queue()",
      "def serve():",
      "    while True: answers.put(questions.get())",
      "threading.Thread(target=serve, daemon=True).start()",
      "class Remote:",
      "    def __reduce__(self):",
      "        questions.put(7)",
      "        return int, (answers.get(),)",
      "remote = Remote()",
    ),
  );
  expect((await save(python)).saved).toContain("remote");
});

describe.concurrent("a save in the background", { timeout: 120_000 }, () => {
  test("gives way to a cell, leaves its values free to change, and is made later", async ({
    expect,
    dir,
    open,
    store,
  }) => {
    const python = open(IN_BACKGROUND);
    await run(python, `data = bytearray(200_000)\n${ENDLESS}`);
    await waitUntil(() => hasFile(dir, "begun"));
    const cell = await run(python, "data.append(1)");
    expect([cell.stderr, manifestsOf(store)]).toEqual(["", []]);

    writeFile(dir, "go");
    await waitUntil(() => manifestsOf(store).length > 0);
    await python.kill();
    expect(await evaluate(python, "len(data)")).toBe("200001");
  });

  test("gives way to a dispose that wants no snapshot", async ({ expect, dir, open }) => {
    const python = open(WITH_HISTORY);
    await run(python, ENDLESS);
    await waitUntil(() => hasFile(dir, "begun"));
    await python.dispose({ snapshot: false });
    expect(await isBound(open(), "slow")).toBe(false);
  });

  test("that is cut off by a kill blames no value", async ({ expect, dir, open }) => {
    const python = open(WITH_HISTORY);
    await run(python, ENDLESS);
    await waitUntil(() => hasFile(dir, "begun"));
    await python.kill();
    writeFile(dir, "go");
    expect((await run(python, ENDLESS)).stderr).not.toContain("saving");
    expect((await save(python)).saved).toContain("slow");
  });

  test("goes before a cell once it has been put off for ten times debounceMs", async ({ expect, dir, open }) => {
    const python = open(IN_BACKGROUND);
    await run(python, ENDLESS);
    await waitUntil(() => hasFile(dir, "begun"));
    await Promise.all([run(python, "del slow; x = 1; time.sleep(15)"), python.execute(CRASHES)]);
    expect(await evaluate(python, "x")).toBe("1");
  });

  test("goes before every cell if debounceMs is 0", async ({ expect, open }) => {
    const python = open({ ...WITHOUT_COPIES, snapshot: { debounceMs: 0 } });
    await Promise.all([slowValue(3), "x = 1", "x = 2", CRASHES].map((code) => python.execute(code)));
    expect(await evaluate(python, "x")).toBe("2");
  });

  test("keeps every state of a history, though cells are waiting", async ({ expect, open }) => {
    const python = open(WITH_HISTORY);
    await Promise.all([slowValue(3), "x = 1", "x = 2", "x = 3"].map((code) => run(python, code)));
    expect((await python.checkpoints()).map(({ cell }) => cell)).toEqual([1, 2, 3, 4]);
    await python.undo(2);
    expect(await evaluate(python, "x")).toBe("1");
  });
});

// Some of these wait for the limits on a hang to pass, so they run side by side.
describe.concurrent("a value that the kernel itself pickles", { timeout: 120_000 }, () => {
  test.for([
    ["crashes Python", CRASHES, /^pickling it crashes Python \(exit code 3\)$/],
    ["hangs past interrupting", IGNORES_INTERRUPTS, /^pickling it hangs$/],
  ] as const)(
    "and that %s costs one kernel, and nothing else",
    async ([, code, why], { expect, dir, open, resume }) => {
      const python = open(WITH_HISTORY);
      await run(python, "old = [1]");
      const make = `bad = ${counted(code)}; holder = [bad]`;
      await run(python, `old.append(2); a = [3]; ${make}; z = {"a": a}`);

      const next = await run(python, "old, z, z['a'] is a");
      expect(next.result).toBe("([1, 2], {'a': [3]}, True)");
      expect([namesOf(next.restart?.lost), next.restart?.missingCells]).toEqual([["bad", "holder"], undefined]);
      expect(reasonFor(next.restart?.lost, "bad")).toMatch(why);
      expect(next.stderr).toContain("The previous one ended while it was saving `bad`: pickling it");

      await run(python, make);
      expect((await run(python, "z = 4")).restart).toBeUndefined();
      expect(namesOf((await resume(python)).lastRestore?.failed)).toEqual(["bad", "holder"]);
      expect(triesIn(dir)).toBe(1);
    },
  );

  test("and that hangs in Python is passed over, until a cell takes it out", async ({ expect, dir, open }) => {
    const python = open(WITHOUT_COPIES);
    await run(python, `a = 1; items = [${counted("import time; time.sleep(600)")}]`);
    const expected = { saved: ["a"], skipped: [{ name: "items", reason: expect.stringMatching(/hangs/) }] };
    expect([await save(python), await save(python)]).toMatchObject([expected, expected]);
    expect((await run(python, "items.clear()")).restart).toBeUndefined();
    expect([sorted((await save(python)).saved), triesIn(dir)]).toEqual([["a", "items"], 1]);
  });

  test("and that has been saved before is left out only once it has ended two kernels", async ({ expect, open }) => {
    const python = open(WITH_HISTORY);
    const make = `fickle = ${whenPickled(`import os\nif os.path.exists("crash"): os.remove("crash"); ${CRASHES}`)}`;
    const crash = 'open("crash", "w").close()';
    await run(python, make);
    await run(python, crash);
    expect((await run(python, make)).restart).toMatchObject({ asOfCell: 1, missingCells: 1 });
    expect((await save(python)).saved).toEqual(["fickle"]);

    await run(python, crash);
    await run(python, make);
    expect((await save(python)).skipped).toEqual([{ name: "fickle", reason: expect.stringMatching(/crashes/) }]);
  });

  test("is saved again once its class has been mended", async ({ expect, open }) => {
    const python = open(WITH_HISTORY);
    await run(python, `bad = ${EXITS}`);
    await run(python, `bad = ${whenPickled("pass")}`);
    expect((await save(python)).saved).toEqual(["bad"]);
  });

  test("does not cost a variable that the last snapshot has", async ({ expect, open }) => {
    const python = open(WITHOUT_COPIES);
    await run(python, "results = [1]");
    await save(python);
    await run(python, `bad = ${EXITS}; results.append(${whenPickled("pass")})`);
    expect(await rejection(save(python))).toMatchObject({ message: expect.stringMatching(/kernel ended/) });
    const next = await run(python, "results");
    expect([next.result, next.restart?.asOfCell]).toEqual(["[1]", 1]);
    expect(next.restart?.lost).toEqual([{ name: "bad", reason: expect.stringMatching(/crashes/) }]);
  });

  test("and that the start-up code makes ends only the first kernel", async ({ expect, dir, open }) => {
    const python = open({ history: true, bootstrapCode: lines(WITHOUT_COPIES.bootstrapCode, `bad = ${EXITS}`) });
    await run(python, "a = 1");
    expect([(await save(python)).saved, triesIn(dir)]).toEqual([["a"], 1]);
  });

  test("cannot keep cells from running by ending every save", async ({ expect, open }) => {
    // Under a name that no earlier kernel had, so that it is never recognised.
    const make = `globals()[f"bad_{__import__('uuid').uuid4().hex}"] = ${EXITS}`;
    const python = open({ history: true, bootstrapCode: lines(WITHOUT_COPIES.bootstrapCode, make) });
    const cell = await run(python, "1 + 1");
    expect([cell.result, cell.stderr]).toEqual(["2", expect.stringContaining("has ended the kernel again and again")]);
  });
});

test("a value that crashes the last save is named in a warning, and leaves the rest to resume", async ({
  open,
  resume,
}) => {
  const python = open(WITHOUT_COPIES);
  await run(python, `a = 1; bad = ${EXITS}; z = 2`);
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const next = await resume(python);
  const warnings = warn.mock.calls.map(([message]) => message);
  warn.mockRestore();
  expect(warnings).toEqual([expect.stringContaining("ended while it was saving `bad`")]);
  expect(next.lastRestore).toMatchObject({ restored: ["a", "z"], failed: [{ name: "bad" }] });
});

test("a start whose pickler is slow to import is waited for", async ({ dir, provision }) => {
  const slowDisk = py`
    import sys, time
    def delay(event, details):
        if event == "import" and details[0] == "pickle" and not hasattr(sys, "has_waited"):
            time.sleep(6)
            sys.has_waited = True
    sys.addaudithook(delay)`;
  writeFile(dir, "site/sitecustomize.py", slowDisk);
  const python = provision({ history: true, env: { PYTHONPATH: join(dir, "site") } });
  expect(await evaluate(python, "import sys\nsys.has_waited")).toBe("True");
});
