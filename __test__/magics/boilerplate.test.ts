import { expect } from "vitest";
import {
  displaysOf,
  evaluate,
  failure,
  lines,
  NO_POSIX_SHELL,
  run,
  skipIf,
  test,
  tracebackOf,
  writeFile,
} from "../support/index.js";

/** Makes the kernel's Python one that has every library but IPython. */
const HIDE_IPYTHON = lines(
  "import importlib.machinery, sys",
  "class Finder(importlib.machinery.PathFinder):",
  "    @classmethod",
  "    def find_spec(cls, name, *args): return None if name == 'IPython' else super().find_spec(name, *args)",
  "sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = Finder",
);

const notebook = (...cells: string[]) =>
  JSON.stringify({
    nbformat: 4,
    cells: [
      { cell_type: "markdown", source: "# Hi" },
      ...cells.map((source) => ({ cell_type: "code", source: [source] })),
    ],
  });

test("the magics that set IPython up do not cost the cell", async ({ python }) => {
  const setup = [
    "%load_ext autoreload",
    "%reload_ext autoreload",
    "%autoreload 2",
    "%aimport os.path, -json",
    "%xmode Plain",
  ];
  const cell = await run(python, lines(...setup, "%config InlineBackend.figure_format = 'retina'", "os.curdir"));
  expect([cell.result, cell.stdout + cell.stderr]).toEqual(["'.'", ""]);
  expect(await run(python, "%load_ext sql\n1")).toMatchObject({
    result: "1",
    stderr: expect.stringContaining("sql was not"),
  });
});

test.for(["", "from IPython import get_ipython"])(
  "an exported notebook runs its magics after %j",
  async (head, { python }) => {
    const cell = await run(
      python,
      lines(
        head,
        "get_ipython().run_line_magic('matplotlib', 'inline')",
        "def greet(name): get_ipython().system('echo {name}')",
        "greet('hi')",
        "get_ipython().run_cell_magic('bash', '', 'echo shell\\n')",
        "get_ipython().run_cell_magic('capture', 'held', 'x = await asyncio.sleep(0, 2)\\n!echo $x\\n')",
        "get_ipython().getoutput('echo a; echo b'), held.stdout",
      ),
    );
    expect([cell.stdout, cell.result]).toEqual(["hi\nshell\n", "(['a', 'b'], '2\\n')"]);
    const failed = await python.execute("get_ipython().run_cell_magic('time', '', 'y = 1\\ny / 0')");
    expect(tracebackOf(failed)).toMatch(/line 2.*\n +y \/ 0/);
  },
);

test("IPython.display works without IPython, and libraries see none", async ({ python, dir }) => {
  await run(python, HIDE_IPYTHON);
  writeFile(dir, "a.gif", "GIF89a");
  writeFile(dir, "s.py", "from IPython.display import Latex\ndisplay(Latex('$x$'))\nget_ipython().system('cd .')");
  for (const [code, expected] of [
    ["from IPython.display import display, HTML\ndisplay(HTML('<b>x</b>'))", { "text/html": "<b>x</b>" }],
    [
      "from IPython.core.display import *\nprint(1); clear_output(); display(Markdown('# x'))",
      { "text/markdown": "# x" },
    ],
    ["import IPython.display as d\ndisplay(d.Image('a.gif', width=9))", { "image/gif": "R0lGODlh" }],
    ["import IPython.display\nIPython.display.display_html('<p>', raw=True)", { "text/html": "<p>" }],
    [
      "from IPython import display as d\nd.display(1, display_id=True).update(d.JSON([1]))",
      { "application/json": [1] },
    ],
    ["%run s.py", { "text/latex": "$x$" }],
  ] as const) {
    const cell = await run(python, code);
    expect([displaysOf(cell), cell.stdout], code).toEqual([[{ "text/plain": expect.any(String), ...expected }], ""]);
  }
  expect(await failure(python, "Image('missing.png')")).toMatch(/^FileNotFoundError/);
  expect(await failure(python, "from IPython import embed")).toMatch(/^ModuleNotFoundError.*IPython/);

  const probes = lines(
    "import matplotlib.pyplot as plt, pandas.io.formats.console, plotly.io, rich.console, tqdm.auto",
    "plt.plot([1]); plt.close()",
    "bool(pandas.io.formats.console.in_ipython_frontend() or rich.console.Console().is_jupyter),\\",
    "'notebook' in str(tqdm.auto.tqdm.__mro__), 'mimetype' in plotly.io.renderers.default, 'IPython' in sys.modules",
  );
  expect(await run(python, probes)).toMatchObject({ result: "(False, False, False, False)", stderr: "" });
});

test("what was imported in IPython's place survives a resume", async ({ provision, dir }) => {
  const options = { snapshotDir: `${dir}/state` };
  const first = provision(options);
  await run(first, "import sys\nsys.modules['IPython'] = None");
  await run(first, "import IPython\nfrom IPython.display import HTML\npage, shell = HTML('<p>'), get_ipython()");
  await first.dispose();
  const cell = await run(provision(options), "IPython.display.display(page, HTML('<i>')); shell.getoutput('echo a')");
  expect([displaysOf(cell).map((data) => data["text/html"]), cell.result]).toEqual([["<p>", "<i>"], "['a']"]);
});

test("%run takes a notebook, with its magics and awaits", async ({ python, dir }) => {
  skipIf(...NO_POSIX_SHELL);
  writeFile(
    dir,
    "lib.ipynb",
    `\ufeff${notebook("x = start + 1\nx", "%%bash\necho é", "y = await asyncio.sleep(0, x)")}`,
  );
  expect(await run(python, "start = 4\n%run lib.ipynb\nx, y")).toMatchObject({ stdout: "é\n", result: "(5, 5)" });
  writeFile(dir, "bad.ipynb", notebook("z = 1\n1 / 0", "z = 2"));
  expect(tracebackOf(await python.execute("%run bad.ipynb"))).toMatch(/bad\.ipynb, cell 2>", line 2.*\n +1 \/ 0/);
  expect(await evaluate(python, "z")).toBe("1");
  for (const [text, cause] of [
    ["{", "it is not JSON"],
    ["[]", "not a notebook"],
    ['{"nbformat": 3}', "nbformat 3"],
    ['{"metadata": {"kernelspec": {"language": "R"}}, "cells": []}', "its language is R"],
  ] as const) {
    writeFile(dir, "odd.ipynb", text);
    expect(await failure(python, "%run odd.ipynb")).toContain(cause);
  }
});
