import { expect } from "vitest";
import { evaluate, lines, run, save, test } from "./support.js";

/** As on a system where the kernel cannot be cloned. */
const WITHOUT_COPIES = {
  bootstrapCode: '__import__("_ipython_provisioner.sys.posix.clone", fromlist=["clone"])._SYSTEM_CALL = None',
};

/** Its saved form is the pid of the process that pickled it. */
const WITNESS = "import os\nclass Witness:\n    def __reduce__(self): return int, (os.getpid(),)\nwitness = Witness()";

test("without copies the kernel itself saves", async ({ open, resume }) => {
  const python = open(WITHOUT_COPIES);
  await run(python, WITNESS);
  const pid = await evaluate(python, "os.getpid()");
  expect(await evaluate(await resume(python), "witness")).toBe(pid);
});

test("without copies a cell is undone and rolled back", async ({ provision }) => {
  const kernel = await provision({ ...WITHOUT_COPIES, history: true }).ensure();
  await run(kernel, "rows = [1]");
  await run(kernel, "rows.append(2)");
  expect((await kernel.execute("rows.clear()\n1 / 0", { rollbackOnError: true })).rolledBack).toBe(true);
  expect((await kernel.undo(2)).restored).toEqual(["rows"]);
  expect(await evaluate(kernel, "rows")).toBe("[1]");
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
