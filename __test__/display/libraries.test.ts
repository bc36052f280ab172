import { afterAll, expect } from "vitest";
import {
  createProvisioner,
  displaysOf,
  evaluate,
  makeTempDir,
  removeDir,
  resultOf,
  run,
  test,
} from "../support/index.js";

// The imports are the slow part, so the tests share a kernel.
const folder = makeTempDir();
const shared = createProvisioner(folder);

afterAll(async () => {
  await shared.dispose();
  removeDir(folder);
});

test.for<[string, string]>([
  ["pandas", "import pandas as pd\nframe = pd.DataFrame({'price': [1.5, None]})"],
  ["polars", "import polars as pl\nframe = pl.DataFrame({'price': [1.5, None]})"],
])("a %s frame has text for a model and HTML for a person", async ([, setup]) => {
  const cell = await run(shared, `${setup}\ndisplay(frame)\nframe`);
  const bundle = {
    "text/plain": expect.stringMatching(/price.*1\.5/s),
    "text/html": expect.stringContaining("<table"),
  };
  expect([...displaysOf(cell), resultOf(cell)]).toEqual([bundle, bundle]);
});

test("a numpy array shows its repr", async () => {
  const cell = await run(shared, "import numpy as np\ndisplay(np.arange(3))");
  expect(displaysOf(cell)).toEqual([{ "text/plain": "array([0, 1, 2])" }]);
});

test("numpy values inside a dict become JSON", async () => {
  const cell = await run(shared, "import numpy as np\ndisplay({'n': np.int64(2), 'a': np.array([1, np.nan])})");
  expect(displaysOf(cell)[0]?.["application/json"]).toEqual({ n: 2, a: [1, null] });
});

test("a scikit-learn estimator gives its own bundle", async () => {
  const cell = await run(shared, "from sklearn.dummy import DummyRegressor\nDummyRegressor()");
  expect(resultOf(cell)).toEqual({ "text/plain": "DummyRegressor()", "text/html": expect.stringContaining("<div") });
});

test.for<[string, string]>([
  ["as the final expression", "Image.new('RGB', (7, 5))"],
  ["from display", "display(Image.new('RGBA', (7, 5)))"],
  ["from its show()", "Image.new('L', (7, 5)).show()"],
  ["opened from a JPEG file", "Image.new('RGB', (7, 5)).save('a.jpg')\nImage.open('a.jpg')"],
  ["in a mode that PNG lacks", "Image.new('CMYK', (7, 5))"],
])("a Pillow image %s is one attachment of its size", async ([, code]) => {
  const { attachments } = await run(shared, `from PIL import Image\n${code}`);
  expect(attachments).toHaveLength(1);
  const opened = `Image.open(io.BytesIO(base64.b64decode('${attachments?.[0]?.data}')))`;
  expect(await evaluate(shared, `import base64, io\nimage = ${opened}\nimage.size, image.get_format_mimetype()`)).toBe(
    `((7, 5), '${attachments?.[0]?.mimeType}')`,
  );
});

test.for<[string, object]>([
  ["d.display(d.HTML('<b>x</b>'))", { "text/html": "<b>x</b>" }],
  ["d.display(d.Markdown('# x'))", { "text/markdown": "# x" }],
  ["d.display(d.JSON({'a': 1}))", { "application/json": { a: 1 } }],
  ["d.display(d.Image(b'\\x89PNG\\r\\n\\x1a\\n'))", { "image/png": "iVBORw0KGgo=" }],
  ["d.display(d.Image(b'GIF89a', format='gif'))", { "image/gif": "R0lGODlh" }],
  ["display(d.Latex('$x$'))", { "text/latex": "$x$" }],
  ["d.display({'text/html': '<p>'}, raw=True)", { "text/html": "<p>" }],
  ["d.display_html('<p>', raw=True)", { "text/html": "<p>" }],
  ["d.publish_display_data({'text/html': '<p>'})", { "text/html": "<p>" }],
  ["d.clear_output(wait=True); d.display(1)", { "text/plain": "1" }],
])("IPython's %s reaches the result, with text", async ([code, expected]) => {
  const cell = await run(shared, `import IPython.display as d\n${code}`);
  expect(displaysOf(cell)).toEqual([{ "text/plain": expect.any(String), ...expected }]);
  expect(cell.stdout + cell.stderr).toBe("");
});

test("IPython's display handles can be updated", async () => {
  const cell = await run(
    shared,
    "import IPython.display as d\nhandle = d.display(1, display_id=True)\nhandle.update(2)",
  );
  expect(displaysOf(cell)).toEqual([{ "text/plain": "2" }]);
});

test.for(["F", "HSV"])("a Pillow image of mode %s, which PNG cannot hold, still displays", async (mode, { python }) => {
  const cell = await run(python, `from PIL import Image\nImage.new("${mode}", (4, 4))`);
  expect(cell.attachments).toMatchObject([{ mimeType: "image/png" }]);
});
