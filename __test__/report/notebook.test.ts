import type { Notebook } from "ipython-provisioner";
import { expect } from "vitest";
import { abortCell, py, run, SLEEPS, startCell, test, writeFile } from "../support/index.js";
import { sharedKernel } from "./support.js";

// nbformat only warns of some faults, such as an id that is used twice, and mends them.
const judge = sharedKernel('import json, nbformat, warnings; warnings.simplefilter("error")');

async function validated(notebook: Notebook): Promise<Notebook["cells"]> {
  writeFile(judge.dir, "book.ipynb", JSON.stringify(notebook));
  await run(judge.python, 'with open("book.ipynb", "rb") as file: nbformat.validate(json.load(file))');
  return notebook.cells;
}

const kindsOf = (cells: Notebook["cells"]) =>
  cells.map(({ outputs }) => outputs.map((each) => each.output_type).join());

test("a provisioner that has run nothing gives an empty notebook, and starts no kernel", async ({ python }) => {
  expect(await validated(await python.exportNotebook())).toEqual([]);
  expect(python.hasRunningKernel).toBe(false);
});

test("every kind of output is valid", async ({ python }) => {
  const sources = [
    "",
    py`import sys; print("é😀\ud800\0"); 1 + 1`,
    'print("careful", file=sys.stderr)',
    'from PIL import Image; Image.new("L", (1, 1))',
    'display({"application/json": {"a": [1]}, "application/x+json": [2], "text/html": "<b>", "x/y": {"b": 1}}, raw=True)',
    'type("Odd", (), {"_repr_json_": lambda self: {"n": float("nan")}, "_repr_svg_": lambda self: "<svg/>"})()',
    "1 / 0",
    "1 +",
  ];
  for (const source of sources) await python.execute(source);
  await abortCell(python, SLEEPS);
  const cells = await validated(await python.exportNotebook());
  expect(cells.map(({ source }) => source)).toEqual([...sources, SLEEPS]);
  expect(kindsOf(cells)).toMatchInlineSnapshot(`
    [
      "",
      "stream,execute_result",
      "stream",
      "execute_result",
      "display_data",
      "execute_result",
      "error",
      "error",
      "stream,error",
    ]
  `);
  expect(cells[3]?.outputs[0]?.data).toHaveProperty(["image/png"]);
  expect(cells[4]?.outputs[0]?.data).toMatchObject({ "application/json": { a: [1] }, "text/html": "<b>" });
});

test("cells are kept across a crash, without the bootstrap and those that never ran", async ({ provision }) => {
  const python = provision({ bootstrapCode: "import os" });
  await python.execute("os._exit(1)");
  await python.execute("never", { signal: AbortSignal.abort() });
  await python.execute("7");
  expect(await validated(await python.exportNotebook())).toMatchObject([
    { execution_count: 1, outputs: [{ ename: "KernelDied" }] },
    { execution_count: 2, outputs: [{ name: "stderr" }, { data: { "text/plain": "7" } }] },
  ]);
});

test("cells that have moved to a file come back in order, at each export", async ({ python }) => {
  const printed: string[] = [];
  for (let cell = 0; cell < 9; cell++) {
    printed.push((await run(python, `print(${cell}, "é" * 50_000)`)).stdout);
    const { cells } = await python.exportNotebook();
    expect(cells.map(({ outputs }) => outputs[0]?.text).join() === printed.join()).toBe(true);
  }
  await validated(await python.exportNotebook());
});

test("an export does not wait for the running cell, and is refused after dispose", async ({ python }) => {
  await run(python, "1");
  const running = await startCell(python, SLEEPS);
  expect((await python.exportNotebook()).cells).toHaveLength(1);
  running.abort();
  await python.dispose();
  await expect(python.exportNotebook()).rejects.toThrow("Kernel has been shut down");
});
