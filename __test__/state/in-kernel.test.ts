import { expect } from "vitest";
import { evaluate, lines, run, save, test, WITHOUT_COPIES } from "./support.js";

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
