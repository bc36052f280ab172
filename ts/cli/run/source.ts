import { readFileSync } from "node:fs";
import { extname } from "node:path";
import { CommandError } from "../errors.js";
import { notebookCells } from "./notebook.js";
import { scriptCells } from "./script.js";

export interface SourceCell {
  /** Its place in the file, from 1. Cells that are not run count too, as they do in an editor. */
  number: number;
  code: string;
}

export interface Source {
  /** As it was given on the command line. */
  path: string;
  /** A script's lines are numbered through the file, and a notebook's within each cell. */
  kind: "script" | "notebook";
  /** The code cells that are not blank. */
  cells: SourceCell[];
}

export type Refuse = (cause: string, hint: string) => CommandError;

export function readSource(path: string): Source {
  const refuse: Refuse = (cause, hint) => new CommandError(`Cannot run \`${path}\`: ${cause}`, hint);
  const text = readText(path, refuse);
  const kind = extname(path).toLowerCase() === ".ipynb" ? "notebook" : "script";
  // A notebook's JSON can be valid Python, which would then do nothing and succeed.
  if (kind === "script" && /^\s*\{\s*"(cells|metadata|nbformat)"\s*:/.test(text)) {
    throw refuse("it holds a notebook, but is not named as one", "give it a name that ends in `.ipynb`");
  }
  const cells = kind === "notebook" ? notebookCells(text, refuse) : scriptCells(text);
  return { path, kind, cells: cells.filter(({ code }) => code.trim()) };
}

function readText(path: string, refuse: Refuse): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") throw refuse("there is no such file", `check the path, which starts at ${process.cwd()}`);
    if (code === "EISDIR") throw refuse("it is a folder", "name a `.py` or `.ipynb` file in it");
    throw refuse(message, "check the path and its permissions");
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw refuse("it is not UTF-8 text", "save it again with the encoding UTF-8");
  }
}
