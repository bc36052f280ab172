import { formatForModel, type ImageBlock } from "ipython-provisioner";
import { expect, test } from "vitest";
import { fetchValue, py, run, writeFile } from "../support/index.js";
import { sharedKernel } from "./support.js";

const { python, dir } = sharedKernel(py`
  import base64, io, random
  from PIL import Image

  def encoded(picture, format="png"):
      picture.save(file := io.BytesIO(), format, compress_level=1)
      return file.getvalue()

  def show(data, mime="image/png"):
      display({mime: base64.b64encode(data).decode(), "text/plain": "<picture>"}, raw=True)`);

const shown = async (code: string) => formatForModel(await run(python, code));

/** Evaluates `expression` of the decoded `picture`. */
function inspect(image: ImageBlock | undefined, expression: string) {
  writeFile(dir, "image.txt", image?.data);
  const picture = 'Image.open(io.BytesIO(base64.b64decode(open("image.txt").read())))';
  return fetchValue(python, `(lambda picture: (${expression}))(${picture})`);
}

test.for(["png", "jpeg", "gif", "webp"])("a small %s goes as it is, under its true type", async (format) => {
  const cell = await run(python, `print("a"); show(encoded(Image.new("RGB", (9, 9)), "${format}")); print("b")`);
  expect(formatForModel(cell)).toEqual({
    text: "a\n[image 1]\nb",
    images: [{ type: "image", mimeType: `image/${format}`, data: cell.attachments?.[0]?.data }],
  });
});

test("of too many images the last are kept", async () => {
  const { text, images } = await shown('for width in range(1, 10): show(encoded(Image.new("L", (width, 1))))');
  expect(text).toMatch(/^\[image 1\]\n.*\[image 6\]\n\[Only the last 6 of 9 images are shown\.\]$/s);
  expect(images).toHaveLength(6);
  expect(await inspect(images[0], "picture.width")).toBe(4);
});

test("a wide image is shrunk, and keeps its proportions and its content", async () => {
  const { images } = await shown(py`
    wide = Image.new("RGB", (5000, 500), "red")
    wide.paste("blue", (2500, 0, 5000, 500))
    show(encoded(wide))`);
  const facts = await inspect(images[0], "*picture.size, *picture.getpixel((990, 9)), *picture.getpixel((1010, 9))");
  expect(facts).toEqual([2000, 200, 255, 0, 0, 0, 0, 255]);
});

test("a sliver is still a pixel high", async () => {
  const { images } = await shown('show(encoded(Image.new("L", (9000, 1))))');
  expect(await inspect(images[0], "picture.size")).toEqual([2000, 1]);
});

test.for([
  ["RGB", "JPEG"],
  ["RGBA", "PNG"],
] as const)("heavy %s noise comes under 5 MB as %s", async ([mode, format]) => {
  const noise = `Image.frombytes("${mode}", (1200, 1200), random.Random(1).randbytes(1200**2 * ${mode.length}))`;
  const [image] = (await shown(`show(encoded(${noise}))`)).images;
  expect(image?.data.length).toBeLessThan(5_000_000);
  expect(image?.mimeType).toBe(`image/${format.toLowerCase()}`);
  expect(await inspect(image, "picture.format, picture.mode, bool(picture.load())")).toEqual([format, mode, true]);
});

test.for([
  ["is no image", 'b"plain text"'],
  ["ends early", "encoded(Image.effect_noise((99, 99), 50))[:2000]"],
])("what %s is named and left out", async ([, bytes]) => {
  const { text, images } = await shown(`show(${bytes}); show(encoded(Image.new("L", (1, 1))))`);
  expect(text).toMatch(/^\[image not shown: .+\]\n\[image 1\]$/);
  expect(images).toHaveLength(1);
});

test("an image as the final expression is given once", async () => {
  expect(await shown('Image.new("RGB", (9, 9))')).toMatchObject({ text: "[image 1]", images: [{ type: "image" }] });
});
