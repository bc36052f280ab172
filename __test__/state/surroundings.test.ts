import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import {
  evaluate,
  filesUnder,
  lines,
  plainLines,
  pyPath,
  pythonLine,
  removeDir,
  run,
  test,
  writeFile,
} from "./support.js";

test("the working directory comes back", async ({ dir, open, resume }) => {
  const first = open();
  await run(first, 'import os\nos.mkdir("sub"); os.chdir("sub")');
  expect(await evaluate(await resume(first), "os.getcwd()")).toBe(pyPath(dir, "sub"));
});

test("a working directory that is gone is named, and costs no variable", async ({ dir, open, resume }) => {
  const first = open();
  await run(first, 'import os\nos.mkdir("sub"); os.chdir("sub"); x = 1');
  await first.dispose();
  removeDir(join(dir, "sub"));
  const second = await resume(first);
  expect(second.lastRestore?.failed).toMatchObject([{ reason: expect.stringContaining(join(dir, "sub")) }]);
  expect(await evaluate(second, "os.getcwd(), x")).toBe(`(${pyPath(dir)}, 1)`);
});

test("sys.path comes back before the values that are imported through it", async ({ dir, open, resume }) => {
  writeFile(dir, "lib/shapes.py", "class Square: sides = 4");
  const first = open();
  await run(
    first,
    `import sys\nsys.path.insert(0, ${pyPath(dir, "lib")})\nfrom shapes import Square\nsquare = Square()`,
  );
  expect(await evaluate(await resume(first), "square.sides, sys.path[0]")).toBe(`(4, ${pyPath(dir, "lib")})`);
});

test("the cells' changes to the environment are laid over the new host's, resume after resume", async ({
  open,
  resume,
}) => {
  const first = open({ env: { CHANGED: "host", REMOVED: "host", UNTOUCHED: "old" } });
  await run(first, 'import os\nos.environ.update(ADDED="cell", CHANGED="cell"); del os.environ["REMOVED"]');
  const options = { env: { CHANGED: "host", REMOVED: "host", UNTOUCHED: "new" } };
  const second = await resume(first, options);
  await run(second, "x = 1");
  const third = await resume(second, options);
  const echo = pythonLine("import os; print(*map(os.getenv, ['ADDED', 'CHANGED', 'REMOVED', 'UNTOUCHED']))");
  expect(plainLines((await run(third, `os.system(${echo})`)).stdout)).toBe("cell cell None new\n");
});

test("the host's own environment is not written to the store", async ({ store, open }) => {
  const python = open({ env: { API_TOKEN: "from-the-host" } });
  await run(python, 'from os import environ\nenviron["MINE"] = "from-a-" + "cell"');
  await python.dispose();
  const stored = filesUnder(store).map((path) => readFileSync(path, "latin1"));
  expect(stored.join()).toContain("from-a-cell");
  expect(stored.join()).not.toContain("from-the-host");
});

test("random and numpy.random go on from where they were", async ({ open, resume }) => {
  const first = open();
  await run(first, "import numpy, random\nrandom.seed(1); numpy.random.seed(1); random.random(); numpy.random.rand()");
  await run(
    await resume(first),
    lines(
      "reference = random.Random(1); reference.random()",
      "assert random.random() == reference.random()",
      "assert numpy.random.rand() == numpy.random.RandomState(1).rand(2)[1]",
    ),
  );
});

test("a random state that does not come back is named", async ({ open, resume }) => {
  const first = open();
  await run(first, "import numpy\nnumpy.random.set_bit_generator(numpy.random.PCG64(1))");
  expect((await resume(first)).lastRestore?.failed).toEqual([
    { name: "<numpy.random>", reason: expect.stringContaining("MT19937") },
  ]);
});

test("keeping state does not disturb a seeded random", async ({ open }) => {
  const python = open({ history: true });
  await run(python, "import random\nrandom.seed(1)");
  expect(await evaluate(python, "random.random() == random.Random(1).random()")).toBe("True");
});

test("untouched helpers are not saved, and a variable named like one wins over it", async ({ open, resume }) => {
  const first = open();
  await run(first, 'display = "mine"');
  const second = await resume(first);
  expect(second.lastRestore).toMatchObject({ restored: ["display"], failed: [] });
  expect(await evaluate(second, "display, callable(bash)")).toBe("('mine', True)");
});

test("the last result, `_`, is not reported as a variable", async ({ open, resume }) => {
  const first = open();
  await run(first, "x = 1\n(n for n in [x])");
  expect((await resume(first)).lastRestore).toMatchObject({ restored: ["x"], failed: [] });
});
