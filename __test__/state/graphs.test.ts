// Random object graphs with aliases and cycles. STATE_TEST_SEEDS=500 tries more of them.
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { lines, type Runner, run, showing, test } from "./support.js";

const SEEDS = Array.from({ length: Number(process.env.STATE_TEST_SEEDS ?? 5) }, (_, seed) => seed);
const STEPS = 6;

const HERE = fileURLToPath(new URL(".", import.meta.url));

const options = {
  ...showing(HERE),
  history: { keep: 100 },
  env: { PYTHONPATH: HERE, PYTHONDONTWRITEBYTECODE: "1" },
};

const DEFINITIONS = lines(
  "import graphs",
  "class Node:\n    def __init__(self, **fields): vars(self).update(fields)",
  "def enclose(value): return lambda: value",
);

async function graphAfter(python: Runner, code = "") {
  const cell = await run(python, lines(code, "graphs.describe()"), { maxOutputChars: 10_000_000 });
  return { cell: cell.executionCount, graph: JSON.parse(cell.stdout) };
}

test.for(SEEDS)(
  "graph %i keeps its values and sharing through undo, fork and resume",
  async (seed, { open, resume }) => {
    const python = open(options);
    const kernel = await python.ensure();
    await run(kernel, DEFINITIONS);

    let present = await graphAfter(kernel, `graphs.change(${seed}, 25)`);
    const past = [present];
    for (let step = 0; step < STEPS; step++) {
      const change = `graphs.change("${seed}.${step}", ${1 + step})`;
      const changed = await graphAfter(kernel, change);
      await kernel.undo();
      expect((await graphAfter(kernel)).graph, `undo of step ${step}`).toEqual(present.graph);
      present = await graphAfter(kernel, change);
      expect(present.graph, `step ${step} done again`).toEqual(changed.graph);
      past.push(present);
    }
    expect(present.graph).not.toEqual(past[0]?.graph);

    for (const { cell, graph } of [...past.filter((_, step) => step % 2 === seed % 2), present]) {
      await kernel.checkout(cell);
      expect((await graphAfter(kernel)).graph, `checkout of cell ${cell}`).toEqual(graph);
    }

    await using child = await python.fork();
    expect((await graphAfter(child)).graph, "fork").toEqual(present.graph);
    expect((await graphAfter(await resume(python, options))).graph, "resume").toEqual(present.graph);
  },
);
