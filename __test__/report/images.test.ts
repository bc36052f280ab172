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

  def noise(mode, side):
      return Image.frombytes(mode, (side, side), random.Random(1).randbytes(side**2 * len(mode)))

  def show(data, mime="image/png"):
      display({mime: base64.b64encode(data).decode(), "text/plain": "<picture>"}, raw=True)`);

const shown = async (code: string) => formatForModel(await run(python, code));

/** Evaluates `expression` of the decoded `picture`. */
function inspect(image: ImageBlock | undefined, expression: string) {
  writeFile(dir, "image.txt", image?.data);
  const picture = 'Image.open(io.BytesIO(base64.b64decode(open("image.txt").read())))';
  return fetchValue(python, `(lambda picture: (${expression}))(${picture})`);
}

test.for(["png", "jpeg"])("a small %s goes as it is, under its true type", async (format) => {
  const cell = await run(python, `print("a"); show(encoded(Image.new("RGB", (9, 9)), "${format}")); print("b")`);
  expect(formatForModel(cell)).toEqual({
    text: "a\n[image 1]\nb",
    images: [{ type: "image", mimeType: `image/${format}`, data: cell.attachments?.[0]?.data }],
  });
});

test.for(["gif", "webp"])("a %s, which some APIs refuse, becomes a PNG", async (format) => {
  const [image] = (await shown(`show(encoded(Image.new("RGB", (9, 7)), "${format}"), "image/${format}")`)).images;
  expect([image?.mimeType, await inspect(image, "picture.format, *picture.size")]).toEqual([
    "image/png",
    ["PNG", 9, 7],
  ]);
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

test("three noisy pictures and a flood of text come under 1 MB, and a small chart beside them is untouched", async () => {
  const cell = await run(
    python,
    py`
      for mode in ("RGB", "RGBA", "RGB"): show(encoded(noise(mode, 1024)))
      show(encoded(Image.new("RGB", (640, 480), "red")))
      print("語" * 50_000)`,
  );
  const result = formatForModel(cell);
  expect(Buffer.byteLength(JSON.stringify(result))).toBeLessThan(1_000_000);
  expect(result.images.map(({ mimeType }) => mimeType.slice(6))).toEqual(["jpeg", "jpeg", "jpeg", "png"]);
  expect(result.images[3]?.data).toBe(cell.attachments?.[3]?.data);
  for (const image of result.images.slice(0, 3)) {
    expect(await inspect(image, "picture.format, bool(picture.load()), picture.width > 400")).toEqual([
      "JPEG",
      true,
      true,
    ]);
  }
});

test("maxImageBytes sets the room of all images", async () => {
  const cell = await run(python, 'show(encoded(noise("RGB", 500)))');
  const within = (maxImageBytes: number) => formatForModel(cell, { maxImageBytes });
  expect(within(2e6).images[0]?.data === cell.attachments?.[0]?.data).toBe(true);
  expect(within(5000).images[0]?.data.length).toBeLessThanOrEqual(5000);
  expect(within(100)).toEqual({ text: "[image not shown: the result has no room left for it]", images: [] });
});

test.for([
  ["dark", 0, 255],
  ["light", 225, 0],
] as const)("what is transparent beside a %s drawing gets a backdrop that shows it", async ([, base, backdrop]) => {
  const cell = await run(
    python,
    py`
      drawing = Image.new("RGBA", (400, 400))
      drawing.paste(noise("RGB", 200).point(lambda value: ${String(base)} + value % 30))
      show(encoded(drawing))`,
  );
  const [image] = formatForModel(cell, { maxImageBytes: 40_000 }).images;
  expect(await inspect(image, "picture.format, picture.getpixel((300, 300))[0]")).toEqual(["JPEG", backdrop]);
});

test("a photograph that is shrunk stays the right way up", async () => {
  const { images } = await shown(py`
    (exif := Image.Exif())[274] = 6
    Image.new("RGB", (2500, 50)).save(file := io.BytesIO(), "jpeg", exif=exif)
    show(file.getvalue(), "image/jpeg")`);
  expect(await inspect(images[0], "picture.size")).toEqual([40, 2000]);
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
