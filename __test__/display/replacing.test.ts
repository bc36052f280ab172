import { formatForModel } from "ipython-provisioner";
import { expect } from "vitest";
import { lines, run, test } from "../support/index.js";

const IMPORTS = "from IPython.display import clear_output, display, update_display\nimport sys";

test("clear_output and updates replace what they should", async ({ python }) => {
  await run(python, `${IMPORTS}\nearlier = display('old', display_id=True)`);
  for (const [code, expected] of [
    ["print(1); print(2, file=sys.stderr); display(3); clear_output(); print(4)", ["4\n"]],
    ["print(1); clear_output()", []],
    ["for n in range(3): print(n); display(n); clear_output(wait=True)", ["2\n", "2"]],
    ["print(1); display(2, clear=True)", ["2"]],
    ["h = display(1, display_id=True); print('x'); display(2); h.update(3)", ["3", "x\n", "2"]],
    ["display(1, display_id='a'); display(2, display_id='a'); update_display(3, display_id='a')", ["3", "3"]],
    ["for n in range(3): earlier.update(n)", ["2"]],
    [
      "h = display(0, display_id=True)\nfor n in range(40): h.update({'text/plain': str(n), 'a/b': 'x' * 2**20}, raw=True)",
      ["39"],
    ],
    ["for n in range(40): clear_output(True); display({'text/plain': str(n), 'a/b': 'x' * 2**20}, raw=True)", ["39"]],
  ] as const) {
    const { outputs, stderr } = await run(python, code);
    expect([outputs.map((output) => "data" in output && output.data["text/plain"]), stderr], code).toEqual([
      expected,
      "",
    ]);
  }
});

test("a model gets only the last drawing of a figure that is redrawn", async ({ python }) => {
  const cell = await run(
    python,
    lines(
      IMPORTS,
      "import matplotlib.pyplot as plt",
      "for n in range(2): clear_output(wait=True); print('epoch', n); plt.plot([0, n]); plt.show()",
      "handle = display(plt.subplots()[0], display_id=True)",
      "handle.update(plt.subplots(2)[0])",
    ),
  );
  const { text, images } = await formatForModel(cell);
  expect([text.match(/epoch \d/g), images.length, cell.attachments?.length]).toEqual([["epoch 1"], 2, 2]);
});

test("nested progress bars leave their last drawings", async ({ python }) => {
  const bars = (leave: string) =>
    lines(
      "from tqdm import tqdm",
      "for a in tqdm(range(3), desc='outer', mininterval=0):",
      `    for b in tqdm(range(4), desc='middle', leave=${leave}, mininterval=0):`,
      "        for c in tqdm(range(20), desc='inner', leave=False, mininterval=0): pass",
      "    print(a)",
    );
  const cell = await run(python, bars("False"));
  expect([cell.stdout, cell.stderr]).toEqual(["0\n1\n2\n", expect.stringMatching(/^outer: 100%[^\n]*\n$/)]);
  const { stderr } = await run(python, bars("True"));
  expect(stderr.match(/^\w+: +\d+%/gm)).toEqual([...Array(3).fill("middle: 100%"), "outer: 100%"]);
});
