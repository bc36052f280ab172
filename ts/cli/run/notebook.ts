import type { Refuse, SourceCell } from "./source.js";

const SAVE_AGAIN = "open it in Jupyter and save it again";

/** A property of a value that may be anything. */
const field = (value: unknown, ...path: string[]): unknown =>
  path.reduce((parent, key) => (parent as Record<string, unknown> | null | undefined)?.[key], value);

/** The code cells of a notebook in format 4. */
export function notebookCells(text: string, refuse: Refuse): SourceCell[] {
  const notebook = parse(text, refuse);
  const [format, cells] = [field(notebook, "nbformat"), field(notebook, "cells")];
  if (typeof format === "number" && format !== 4) {
    throw refuse(`it is in nbformat ${format}, and only 4 is read`, "convert it: `jupyter nbconvert --to notebook`");
  }
  if (!Array.isArray(cells)) {
    throw refuse("it is JSON, but not a notebook: it has no list of `cells`", "check that this is the right file");
  }
  const language =
    field(notebook, "metadata", "kernelspec", "language") || field(notebook, "metadata", "language_info", "name");
  if (typeof language === "string" && !/^i?python/i.test(language)) {
    throw refuse(`its language is ${language}, not Python`, "run it with Jupyter and a kernel for that language");
  }
  return cells.flatMap((cell: unknown, index) => {
    const [number, type, source] = [index + 1, field(cell, "cell_type"), field(cell, "source")];
    if (typeof type !== "string") throw refuse(`cell ${number} has no \`cell_type\``, SAVE_AGAIN);
    if (type !== "code") return [];
    const parts = [source].flat();
    if (!parts.every((part) => typeof part === "string")) {
      throw refuse(`the \`source\` of cell ${number} is not text`, SAVE_AGAIN);
    }
    return [{ number, code: parts.join("") }];
  });
}

function parse(text: string, refuse: Refuse): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    const cause = text.trim() ? `it is not JSON (${(error as Error).message})` : "it is empty";
    throw refuse(cause, "look for a merge conflict or a cut-off download; if it is a script, name it `.py`");
  }
}
