import type { ExecuteResult } from "ipython-provisioner";
import { afterAll, beforeAll, beforeEach, expect } from "vitest";
import {
  abortCell,
  createProvisioner,
  displaysOf,
  evaluate,
  hasFile,
  lines,
  makeTempDir,
  removeDir,
  run,
  SLEEPS,
  test,
} from "../support/index.js";

// Importing matplotlib takes most of a second, so the tests share a kernel.
const folder = makeTempDir();
const shared = createProvisioner(folder);

beforeAll(() => run(shared, "import matplotlib.pyplot as plt\nplt.rcParams['figure.figsize'] = 2, 1.5").then(), 90_000);
beforeEach(() => run(shared, "plt.close('all')").then());
afterAll(async () => {
  await shared.dispose();
  removeDir(folder);
});

const figuresOf = (cell: ExecuteResult) => displaysOf(cell).flatMap((data) => (data["image/png"] as string) ?? []);
const widthOf = (png: string) => Buffer.from(png, "base64").readUInt32BE(16);

test.for<[string, string]>([
  ["at plt.show()", "plt.plot([1, 2])\nplt.show()"],
  ["at the end of the cell", "plt.plot([1, 2])"],
  ["after a trailing semicolon", "plt.plot([1, 2]);"],
  ["when shown twice", "plt.plot([1, 2])\nplt.show()\nplt.show(block=False)"],
  ["as the final expression", "fig, ax = plt.subplots()\nfig"],
  ["from display", "fig, ax = plt.subplots()\ndisplay(fig)"],
  ["when shown by pyplot and then by itself", "fig, ax = plt.subplots()\nplt.show()\nfig.show()"],
  ["from fig.show()", "fig, ax = plt.subplots()\nfig.show()"],
  ["when shown and then last in the cell", "fig, ax = plt.subplots()\nplt.show()\nfig"],
  ["without pyplot", "from matplotlib.figure import Figure\nfig = Figure((1, 1))\nfig.subplots()\nfig"],
  ["after %matplotlib inline", "%matplotlib inline\nplt.plot([1, 2])"],
  [
    "after the cell picks a backend",
    "plt.switch_backend('svg')\nplt.plot([1, 2])\nplt.show()\nplt.switch_backend('agg')",
  ],
  ["from a cell that awaits", "plt.plot([1, 2])\nawait asyncio.sleep(0)"],
  ["under %%time", "%%time\nplt.plot([1, 2])"],
])("a figure comes out once %s, and is closed", async ([, code]) => {
  const cell = await run(shared, code);
  expect(figuresOf(cell)).toHaveLength(1);
  expect(cell.attachments).toEqual([{ mimeType: "image/png", data: figuresOf(cell)[0] }]);
  expect(displaysOf(cell)[0]?.["text/plain"]).toMatch(/^<Figure size/);
  expect(cell.stderr).toBe("");
  const next = await run(shared, "plt.get_fignums()");
  expect([next.result, next.attachments]).toEqual(["[]", undefined]);
});

test("the picture holds what was drawn", async () => {
  const [png] = figuresOf(await run(shared, "plt.axes().set_facecolor('#ff0000')"));
  const open = `Image.open(io.BytesIO(base64.b64decode('${png}')))`;
  const middle = "image.format, image.convert('RGB').getpixel((image.width // 2, image.height // 2))";
  expect(await evaluate(shared, `import base64, io\nfrom PIL import Image\nimage = ${open}\n${middle}`)).toBe(
    "('PNG', (255, 0, 0))",
  );
});

test("%%capture keeps a figure even if its cell fails", async () => {
  expect(figuresOf(await shared.execute("%%capture held\nplt.plot([1])\n1 / 0"))).toEqual([]);
  expect(await evaluate(shared, "len(held.outputs)")).toBe("1");
});

test("plt.show() puts a figure out between the lines printed around it", async () => {
  const cell = await run(shared, "print('before')\nplt.plot([1])\nplt.show()\nprint('after')");
  expect(cell.outputs.map(({ type }) => type)).toEqual(["stream", "display", "stream"]);
});

test("several figures come out in the order they were made", async () => {
  const widths = figuresOf(await run(shared, "for width in (1, 2, 3): plt.subplots(figsize=(width, 1))")).map(widthOf);
  expect(new Set(widths).size).toBe(3);
  expect(widths).toEqual(widths.toSorted((a, b) => a - b));
});

test("a figure that the cell saves and closes does not come out", async () => {
  const cell = await run(shared, "plt.plot([1])\nplt.savefig('kept.png')\nplt.close()");
  expect([cell.attachments, hasFile(folder, "kept.png")]).toEqual([undefined, true]);
});

test("a closed figure can be changed and shown by a later cell", async () => {
  const [before] = figuresOf(await run(shared, "fig, ax = plt.subplots()"));
  const after = figuresOf(await run(shared, "ax.set_title('later')\nfig"));
  expect(after).toHaveLength(1);
  expect(after[0]).not.toBe(before);
});

test("a cell that raises still puts out its figure", async () => {
  const cell = await shared.execute("plt.plot([1])\n1 / 0");
  expect([cell.error?.ename, figuresOf(cell).length]).toEqual(["ZeroDivisionError", 1]);
});

test("a figure that cannot be drawn is reported, and the others come out", async () => {
  const cell = await run(shared, "plt.figure()\nplt.title('$\\\\nonsense$')\nplt.figure()\nplt.plot([1])");
  expect(cell.stderr).toContain("could not be drawn");
  expect(figuresOf(cell)).toHaveLength(1);
});

test("an aborted cell's figure does not turn up in the next", async () => {
  await abortCell(shared, `plt.plot([1])\n${SLEEPS}`);
  expect((await run(shared, "1")).attachments).toBeUndefined();
});

test("%%capture holds back a figure until it is shown", async () => {
  expect((await run(shared, "%%capture held\nplt.plot([1])")).attachments).toBeUndefined();
  expect(figuresOf(await run(shared, "held.show()"))).toHaveLength(1);
});

test("a pandas plot comes out with no setup, even where a windowed backend is configured", async ({ provision }) => {
  const python = provision({ env: { MPLBACKEND: "TkAgg", DISPLAY: "" } });
  const cell = await run(python, "import pandas as pd\npd.Series([1, 3, 2]).plot()");
  expect([figuresOf(cell).length, cell.stderr]).toEqual([1, ""]);
});

test("plt.show() in a thread leaves alone the figure that another is still drawing", async ({ python }) => {
  const cell = await run(
    python,
    lines(
      "import threading, matplotlib.pyplot as plt",
      "begun, shown = threading.Event(), threading.Event()",
      "def slow():",
      "    figure, _ = plt.subplots()",
      "    begun.set(), shown.wait()",
      "    figure.add_subplot(), plt.show()",
      "def quick():",
      "    begun.wait(), plt.subplots(), plt.show(), shown.set()",
      "parallel([slow, quick]);",
    ),
  );
  expect(cell.outputs).toMatchObject([
    { data: { "text/plain": expect.stringContaining("1 Axes") } },
    { data: { "text/plain": expect.stringContaining("2 Axes") } },
  ]);
});

test.for(["plt.figure()", "plt.figure().show()", "display(plt.figure())", "plt.gcf(); plt.show()"])(
  "%s sends no blank figure",
  async (code) => {
    expect((await run(shared, code)).attachments).toBeUndefined();
  },
);

test.for<[string, string[], boolean]>([
  ["after show", ["plt.show(); plt.savefig('p.png')"], true],
  ["after show and a layout", ["plt.show(); plt.tight_layout(); plt.gcf().savefig('p.png')"], true],
  ["in later cells", ["", "plt.savefig('other.png')", "plt.savefig('p.png')"], true],
  ["after close", ["plt.show(); plt.close(); plt.savefig('p.png')"], false],
  ["after clf", ["plt.show(); plt.clf(); plt.savefig('p.png')"], false],
  ["of a new figure", ["plt.show(); plt.figure(); plt.savefig('p.png')"], false],
  ["of a new plot", ["plt.show(); plt.plot([1]); plt.savefig('p.png'); plt.close()"], false],
])("savefig %s writes what plain Python would", async ([, [first, ...rest], isRed]) => {
  let images = 0;
  for (const code of [`plt.axes().set_facecolor('red')\n${first}`, ...rest]) {
    images += figuresOf(await run(shared, code)).length;
  }
  const middle = await evaluate(shared, "plt.imread('p.png')[75, 100, :3].tolist()");
  expect([images, middle]).toEqual([1, isRed ? "[1.0, 0.0, 0.0]" : "[1.0, 1.0, 1.0]"]);
});
