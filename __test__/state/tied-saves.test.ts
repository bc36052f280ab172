// A kernel with a tie is saved from a copy that lacks some of its threads and descriptors.
import { describe, expect } from "vitest";
import {
  CAN_BE_EXACT,
  CRASHES,
  evaluate,
  lines,
  manifestsOf,
  NO_FROZEN_COPIES,
  readLines,
  run,
  save,
  skipIf,
  TIED,
  test,
  WAYS,
  waitUntil,
} from "./support.js";

const READS_CSV = lines(
  "import polars as pl",
  "with open('rows.csv', 'w') as file: file.write('n,text\\n' + ''.join(f'{n},row {n}\\n' for n in range(500_000)))",
  "del file",
  "frame = pl.concat([pl.read_csv('rows.csv')] * 2, rechunk=False)",
  "assert frame.n_chunks() > 1",
);

const NEEDS_THREAD = lines(
  "import queue, sys, threading",
  "sys.questions, sys.answers = queue.Queue(), queue.Queue()",
  "def serve():",
  "    while True: sys.answers.put(sys.questions.get())",
  "threading.Thread(target=serve, daemon=True).start()",
  "class Remote:",
  "    def __reduce__(self):",
  "        sys.questions.put(7)",
  "        return int, (sys.answers.get(),)",
  "remote = Remote()",
);

test.for(WAYS)("a polars frame from a file comes back at an undo and after a crash, %s", async ([, way], { open }) => {
  const python = open({ ...way, history: true });
  await run(python, READS_CSV);
  await run(python, "frame = frame.head(1).rechunk()");
  expect((await python.undo()).failed).toBeUndefined();
  await run(python, "assert frame.shape == (1_000_000, 2)");
  await python.execute(CRASHES);
  const cell = await run(python, "frame['n'].sum()");
  expect([cell.restart?.lost, cell.result]).toEqual([[], "249999500000"]);
});

test("an image that has not been read yet is saved whole, again and again", async ({ open, resume }) => {
  const python = open(TIED);
  await run(python, "from PIL import Image\nImage.effect_noise((800, 800), 50).save('noise.png')");
  await run(python, "image = Image.open('noise.png')");
  expect([(await save(python)).skipped, (await save(python)).skipped]).toEqual([[], []]);
  const same = "image.tobytes() == Image.open('noise.png').tobytes()";
  expect([await evaluate(python, same), await evaluate(await resume(python), same)]).toEqual(["True", "True"]);
});

test("a save runs none of the cells' threads, even if pickling wakes one", async ({ dir, open }) => {
  skipIf(...NO_FROZEN_COPIES);
  const python = open();
  await run(
    python,
    lines(
      "import sys, threading, time",
      "sys.woken = threading.Event()",
      "def act(): sys.woken.wait(); print('ran', file=open('effect', 'w'), flush=True)",
      "threading.Thread(target=act, daemon=True).start()",
      "class Waker:",
      "    def __reduce__(self): sys.woken.set(); time.sleep(0.2); return int, ()",
      "waker = Waker()",
    ),
  );
  expect((await save(python)).saved).toContain("waker");
  expect(readLines(`${dir}/effect`)).toEqual([]);
});

describe.runIf(CAN_BE_EXACT)("the kernel itself saves a value whose pickling waits for a thread", () => {
  test("in the background, and from then on before a crash can lose it", async ({ open, store }) => {
    const python = open({ snapshot: { debounceMs: 0 } });
    await run(python, NEEDS_THREAD);
    // The copy's own snapshot comes first, and names the value as skipped.
    const isWhole = (path: string) => readLines(path).some((line) => line.includes('"skipped":[]'));
    await waitUntil(() => manifestsOf(store).some(isWhole), "the kernel's snapshot");
    await run(python, "later = 1");
    await python.execute(CRASHES);
    const cell = await run(python, "remote, later");
    expect([cell.restart?.lost, cell.result]).toEqual([[], "(7, 1)"]);
  });

  test("for a rollback", async ({ open }) => {
    const python = open();
    await run(python, NEEDS_THREAD);
    await save(python);
    await python.execute("del remote\n1 / 0", { rollbackOnError: true });
    expect(await evaluate(python, "remote")).toBe("7");
  });

  test("for a fork", async ({ python, fork }) => {
    await run(python, NEEDS_THREAD);
    expect(await evaluate(await fork(python), "remote")).toBe("7");
  });
});

test("the kernel itself saves when its copy cannot start a worker", async ({ open, resume }) => {
  const python = open(TIED);
  await run(
    python,
    lines(
      "import os, sys",
      "def fail_from_now_on(): sys.modules['_ipython_provisioner.sys.posix.clone']._SYSTEM_CALL = None",
      "os.register_at_fork(after_in_child=fail_from_now_on)",
    ),
  );
  await run(python, "x = 1");
  expect((await save(python)).saved).toContain("x");
  expect(await evaluate(await resume(python), "x")).toBe("1");
});
