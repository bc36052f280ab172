import { expect } from "vitest";
import { displaysOf, evaluate, py, run, test } from "../support/index.js";

const MIB = 2 ** 20;

const image = (mime: string, bytes: string) => py`
  class Picture:
      def _repr_mimebundle_(self, **options): return {"${mime}": ${bytes}}
  display(Picture())
`;

test.for(["image/png", "image/jpeg", "image/gif", "image/webp"])(
  "%s is an attachment too",
  async (mime, { python }) => {
    const cell = await run(python, image(mime, "b'abc'"));
    expect(cell.attachments).toEqual([{ mimeType: mime, data: "YWJj" }]);
    expect(displaysOf(cell)[0]?.[mime]).toBe("YWJj");
  },
);

test.for(["image/svg+xml", "application/pdf"])("%s is no attachment", async (mime, { python }) => {
  const cell = await run(python, image(mime, "b'abc'"));
  expect([cell.attachments, Object.keys(displaysOf(cell)[0] ?? {}).includes(mime)]).toEqual([undefined, true]);
});

test("an image of exactly 10,000,000 base64 characters is kept", async ({ python }) => {
  const cell = await run(python, image("image/png", "bytes(7_500_000)"));
  expect([cell.attachments?.[0]?.data.length, cell.stderr]).toEqual([10_000_000, ""]);
});

test.for([7_500_001, 70_000_000])(
  "an image of %i bytes is dropped, with one line on stderr",
  async (size, { python }) => {
    const cell = await run(python, image("image/png", `bytes(${size})`));
    expect(cell.attachments).toBeUndefined();
    expect(displaysOf(cell).map(Object.keys)).toEqual([["text/plain"]]);
    expect(cell.stderr.trim()).toMatch(/^.*image.*$/);
  },
);

test.for<[string, string]>([
  ["HTML", "'text/html': 'x' * 2**20"],
  ["images", "'image/png': bytes(2**20)"],
  ["JSON", "'application/json': ['x' * 2**20]"],
])("a loop of %s is kept up to the cell's budget, and streamed past it", async ([, entry], { python }) => {
  let heard = 0;
  const cell = await run(python, `for _ in range(40): display({${entry}}, raw=True)`, { onDisplay: () => heard++ });
  expect(heard).toBe(40);
  const kept = JSON.stringify(displaysOf(cell)).length;
  expect(kept).toBeGreaterThan(28 * MIB);
  expect(kept).toBeLessThan(33 * MIB);
  expect(cell.stderr.trim()).toMatch(/^.*32 MiB.*$/);
});

test("each cell has a display budget of its own", async ({ python }) => {
  const code = "for _ in range(20): display({'text/html': 'x' * 2**20}, raw=True)";
  await run(python, code);
  const cell = await run(python, code);
  expect([displaysOf(cell).length, cell.stderr]).toEqual([20, ""]);
});

test("an endless loop of displays can be aborted", async ({ python }) => {
  const stop = new AbortController();
  let heard = 0;
  const onDisplay = () => ++heard === 500 && stop.abort();
  const cell = await python.execute("keep = 7\nwhile True: display('x' * 10_000)", { signal: stop.signal, onDisplay });
  expect([cell.status, cell.stillRunning]).toEqual(["aborted", undefined]);
  expect(await evaluate(python, "keep")).toBe("7");
});

test("a display too large for any frame keeps both ends of its text, and the kernel lives", async ({ python }) => {
  const cell = await run(python, "keep = 7\ndisplay(['a' + 'y' * 70_000_000 + 'z'])");
  const text = `${displaysOf(cell)[0]?.["text/plain"]}`;
  expect([text.slice(0, 4), text.slice(-4), text.includes("truncated")]).toEqual(["['ay", "yz']", true]);
  expect(await evaluate(python, "keep")).toBe("7");
});
