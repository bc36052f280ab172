import { expect } from "vitest";
import { evaluate, IS_WINDOWS, lines, run, skipIf, test, waitForFile, writeFile } from "../support/index.js";

test.for<[string, string, string]>([
  ["invalid bytes", "x\\xff\\xfey", "x\ufffd\ufffdy"],
  ["a character that is cut short", "x\\xe2\\x82y", "x\ufffdy"],
  ["a character that the cell never finishes", "x\\xf0\\x9f", "x\ufffd"],
  ["null bytes and escapes", "a\\0\\x1b[1mb", "a\0\x1b[1mb"],
  ["a byte order mark", "\\xef\\xbb\\xbfx", "\ufeffx"],
])("output with %s is decoded", async ([, bytes, expected], { python }) => {
  expect((await run(python, `import os\nos.write(1, b"${bytes}")`)).stdout).toBe(expected);
  expect((await run(python, 'print("next")')).stdout).toBe("next\n");
});

test("a character split across writes stays whole", async ({ dir, python }) => {
  const code = lines("import os", 'os.write(1, b"a\\xf0\\x9f")', waitForFile("go"), 'os.write(1, b"\\x98\\x80")');
  const chunks: string[] = [];
  const onStream = (chunk: string) => {
    chunks.push(chunk);
    writeFile(dir, "go");
  };
  expect((await run(python, code, { onStream })).stdout).toBe("a😀");
  expect(chunks).toEqual(["a", "😀"]);
});

test("characters stay whole across the reads of a long stream", async ({ python }) => {
  let streamed = "";
  const onStream = (chunk: string) => {
    streamed += chunk;
  };
  await run(python, 'print("é€😀" * 300_000, end="")', { onStream });
  expect(streamed === "é€😀".repeat(300_000)).toBe(true);
});

test.for<[string, string]>([
  ["an undecodable file name", 'os.fsdecode(b"caf\\xe9")'],
  ["half of a surrogate pair", '"caf\\ud83d"'],
])("%s can be printed, shown and raised", async ([, text], { python }) => {
  skipIf(IS_WINDOWS && text.includes("fsdecode"), "Windows: file names are not bytes");
  const readable = /^<caf(\ufffd+|\?|\\\w+)>$/;
  await run(python, `import os, sys\ntext = "<" + ${text} + ">"`);
  const printed = await run(python, 'print(text, end="")\nprint(text, end="", file=sys.stderr)');
  expect(printed.stdout).toMatch(readable);
  expect(printed.stderr).toMatch(readable);
  expect(await evaluate(python, "class Name:\n    def __repr__(self): return text\nName()")).toMatch(readable);
  expect((await python.execute("raise ValueError(text)")).error?.evalue).toMatch(readable);
});

test("source and results keep every script", async ({ python }) => {
  expect(await evaluate(python, '变量 = "é 日本 😀"\n变量')).toBe("'é 日本 😀'");
  expect(await python.listNamespaceNames()).toEqual(["变量"]);
});

test("half of a surrogate pair in the source harms nothing", async ({ python }) => {
  await run(python, "keep = 7");
  await python.execute('text = "\ud83d"');
  expect(await evaluate(python, "keep")).toBe("7");
});

test("half of a surrogate pair in a variable's name harms nothing", async ({ python }) => {
  await run(python, 'globals()["bad\\ud83d"] = keep = 7');
  expect(await python.listNamespaceNames()).toContain("keep");
});
