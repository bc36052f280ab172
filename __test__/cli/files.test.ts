import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { lines, test, writeFile } from "../support/index.js";
import { command, notebook } from "./support.js";

const CELLS = ['größe = """é\n日本"""', "print(ascii(größe))\nlen(größe)", "x = 1\n1 / 0"];
const SCRIPT = CELLS.map((cell) => `# %%\n${cell}\n`).join("");
const crlf = (text: string) => text.replaceAll("\n", "\r\n");

test.for([
  ["plain.py", SCRIPT, 9],
  ["crlf.py", crlf(SCRIPT), 9],
  ["mark.py", `\ufeff${SCRIPT}`, 9],
  ["données 日本.py", SCRIPT, 9],
  ["plain.ipynb", notebook(...CELLS), 2],
  ["crlf.ipynb", crlf(notebook(...CELLS.map(crlf))), 2],
  ["mark.ipynb", `\ufeff${notebook(...CELLS)}`, 2],
  ["données 日本.IPYNB", notebook(...CELLS.map((source) => ({ cell_type: "code", source }))), 2],
] as const)("%s gives the same result", async ([name, text, line], { dir }) => {
  writeFile(dir, name, text);
  const { status, stdout, stderr } = await command(dir, ["run", name]);
  expect([status, stdout, stderr.split("\n").at(-2)]).toEqual([
    1,
    "'\\xe9\\n\\u65e5\\u672c'\n4\n",
    `${name}, cell 3, line ${line}: failed with ZeroDivisionError`,
  ]);
});

// Only a cell's last value is printed, so the output shows where the file was split.
test.for([
  [
    "a marker in a long string",
    lines("# %%", '"""a', "# %%", "b''' \\\"\"\"", '# %%"""'),
    `'a\\n# %%\\nb\\'\\'\\' """\\n# %%'\n`,
  ],
  ["a marker in a continued string", lines("# %%", "'a\\", "# %%'"), "'a# %%'\n"],
  ["quotes in a comment or a short string", lines(`1 # """`, "# %%", `len("'''")`, "# %%", "2"), "1\n3\n2\n"],
  ["quotes in a shell line", lines(`!: "'"'''' # '''`, `!: \\"""`, "1", "# %%", "2"), "1\n2\n"],
  ["quotes in a cell magic", lines("%%writefile t", '"""', "# %%", "open('t').read()"), `Writing t\n'"""\\n'\n`],
  ["comments that only look like markers", lines("# %%", "1", "  # %%", "2", "# %%time", "3 # %%", "4"), "4\n"],
  ["markdown", lines("# %% [markdown]", "It's prose", "# %% Title [md]", '"""', "# %%", '"""', "# %%", "1"), "1\n"],
  ["nothing", "", ""],
] as const)("a script with %s is split rightly", async ([, script, stdout], { dir }) => {
  writeFile(dir, "a.py", script);
  expect(await command(dir, ["run", "a.py"])).toEqual({ status: 0, stdout, stderr: "" });
});

test.for([
  ["missing.py", undefined, "there is no such file"],
  ["folder.py", undefined, "it is a folder"],
  ["latin.py", Buffer.from("'é'", "latin1"), "it is not UTF-8 text"],
  ["wide.ipynb", Buffer.from(`\ufeff${notebook("1")}`, "utf16le"), "it is not UTF-8 text"],
  ["empty.ipynb", "", "it is empty"],
  ["cut.ipynb", notebook("1").slice(0, 40), "it is not JSON ("],
  ["null.ipynb", "null", "it is JSON, but not a notebook"],
  ["old.ipynb", '{"nbformat": 3, "worksheets": []}', "it is in nbformat 3"],
  ["julia.ipynb", notebook("1").replace('"python"', '"julia"'), "its language is julia, not Python"],
  ["untyped.ipynb", notebook("1", {}), "cell 2 has no `cell_type`"],
  ["sourceless.ipynb", notebook("1", { cell_type: "code" }), "the `source` of cell 2 is not text"],
  ["notebook.json", notebook("1"), "it holds a notebook, but is not named as one"],
] as const)("%s is refused with its cause, before any cell runs", async ([name, content, cause], { dir }) => {
  mkdirSync(join(dir, "folder.py"));
  if (content !== undefined) writeFileSync(join(dir, name), content);
  const { status, stdout, stderr } = await command(dir, ["run", name]);
  expect([status, stdout]).toEqual([1, ""]);
  expect(stderr).toContain(`Cannot run \`${name}\`: ${cause}`);
  expect(stderr).toMatch(/\n\nhint: .+\n$/);
});
