// These tests mostly wait for the limits on a hang to pass, so they run side by side.
import { join } from "node:path";
import { describe } from "vitest";
import {
  evaluate,
  NO_FROZEN_COPIES,
  namesOf,
  py,
  readLines,
  run,
  SEGFAULT,
  save,
  sorted,
  test,
  whenLoaded,
  whenPickled,
} from "./support.js";

const SLEEPS = "import time; time.sleep(600)";
const SPINS_IN_C = "sum(range(10**13))";

describe.concurrent("a value", { timeout: 120_000 }, () => {
  test.for([
    ["hangs", SLEEPS, /hang/],
    ["hangs in C", SPINS_IN_C, /hang/],
    ["crashes Python", SEGFAULT, /crash|SIGSEGV/],
    ["exits", "raise SystemExit", /exit/i],
    ["raises", 'raise ValueError("not today")', /not today/],
    ["panics", 'raise type("PanicException", (BaseException,), {})("in Rust")', /PanicException: in Rust/],
  ] as const)(
    "whose pickling %s is named, and costs nothing else",
    async ([, code, why], { expect, open, resume, skip }) => {
      // `in-kernel.test.ts` has what these two do to a kernel that saves itself.
      if (code === SPINS_IN_C || code === SEGFAULT) skip(...NO_FROZEN_COPIES);
      const first = open();
      await run(first, `a = 1; awkward = ${whenPickled(code)}; z = 2`);
      const pid = first.manager?.pid;
      expect((await save(first)).skipped).toEqual([{ name: "awkward", reason: expect.stringMatching(why) }]);
      await run(first, "z = 3");
      expect(first.manager?.pid).toBe(pid);

      const second = await resume(first);
      expect(namesOf(second.lastRestore?.failed)).toEqual(["awkward"]);
      expect(await evaluate(second, "a, z")).toBe("(1, 3)");
    },
  );

  test("that lacks what nearly every object has costs nothing else", async ({ expect, open }) => {
    const python = open();
    await run(
      python,
      py`
        import sys, types
        homeless = eval("type('Homeless', (), {})()", {})
        nameless = types.ModuleType("nameless")
        del nameless.__name__
        misplaced = lambda: None
        misplaced.__module__ = []
        sys.modules[0] = sys
        z = 2
      `,
    );
    const { saved, skipped } = await save(python);
    expect([sorted(saved), namesOf(skipped)]).toEqual([
      ["sys", "types", "z"],
      ["homeless", "misplaced", "nameless"],
    ]);
  });

  test("whose pickling hangs does not keep dispose from saving the rest", async ({ expect, open, resume }) => {
    const first = open();
    await run(first, `a = 1; awkward = ${whenPickled(SLEEPS)}`);
    expect((await resume(first)).lastRestore).toMatchObject({ restored: ["a"], failed: [{ name: "awkward" }] });
  });

  test("whose pickling prints adds nothing to a cell's output", async ({ expect, open, skip }) => {
    skip(...NO_FROZEN_COPIES);
    const python = open();
    await run(python, `chatty = ${whenPickled('print("pickling", flush=True)')}`);
    expect((await save(python)).saved).toEqual(["chatty"]);
    const cell = await run(python, "1");
    expect([cell.stdout, cell.backgroundOutput]).toEqual(["", undefined]);
  });

  test.for([
    ["crashes Python", SEGFAULT, /crash|SIGSEGV/],
    ["ends the process", "import os; os._exit(3)", /crash|exit/],
    ["exits", "raise SystemExit", /exit/i],
    ["hangs", SLEEPS, /hang/],
  ] as const)(
    "whose loading %s is named, and costs nothing else",
    async ([, code, why], { expect, dir, open, resume }) => {
      const first = open();
      await run(
        first,
        `a = 1; awkward = ${whenLoaded(`print(1, file=open("loads", "a"), flush=True)\n${code}`)}; z = 2`,
      );
      const second = await resume(first);
      expect(second.lastRestore?.failed).toEqual([{ name: "awkward", reason: expect.stringMatching(why) }]);
      expect(await evaluate(second, "a, z")).toBe("(1, 2)");
      expect(readLines(join(dir, "loads"))).toHaveLength(1);
    },
  );

  test("whose loading crashes Python does not hide another that does", async ({ expect, open, resume }) => {
    const first = open();
    await run(first, `a = 1; b = ${whenLoaded(SEGFAULT)}; c = 2; d = ${whenLoaded(SEGFAULT)}; e = 3`);
    const { lastRestore } = await resume(first);
    expect(sorted(lastRestore?.restored)).toEqual(["a", "c", "e"]);
    expect(namesOf(lastRestore?.failed)).toEqual(["b", "d"]);
  });

  test("that is nested without practical end is named, and costs nothing else", async ({ expect, open }) => {
    const python = open();
    await run(python, "deep = []\nfor level in range(200_000): deep = [deep]");
    expect(await save(python)).toMatchObject({ saved: ["level"], skipped: [{ name: "deep" }] });
  });

  test("that raises at every touch is named, and costs nothing else", async ({ expect, open }) => {
    const python = open();
    await run(
      python,
      "class Touchy:\n    def __getattribute__(self, name): raise RuntimeError(name)\ntouchy = Touchy()",
    );
    expect(await save(python)).toMatchObject({ saved: ["Touchy"], skipped: [{ name: "touchy" }] });
  });
});
