import { readFileSync } from "node:fs";
import { extname } from "node:path";
import { CommandError } from "../errors.js";
import { notebookCells } from "./notebook.js";
import { scriptCells } from "./script.js";

export interface SourceCell {
  /** Its place in the file, from 1. Cells that are not run count too, as they do in an editor. */
  number: number;
  code: string;
  /** Whether it is a script with no cell marker, whose final value is therefore not printed. */
  isWholeScript?: boolean;
}

export interface Source {
  /** As it was given on the command line. */
  path: string;
  /** A script's lines are numbered through the file, and a notebook's within each cell. */
  kind: "script" | "notebook";
  bytes: Buffer;
  /** The code cells that are not blank. Missing for a script that declares its encoding, until that is decoded. */
  cells: SourceCell[] | undefined;
  refuse: Refuse;
}

export type Refuse = (cause: string, hint: string) => CommandError;

/** A comment on one of the first two lines, as PEP 263 has it. */
const DECLARES_ENCODING = /^(?:[ \t\f]*(?:#.*)?(?:\r\n?|\n))?[ \t\f]*#.*?coding[:=][ \t]*(?!utf-?8\s)[-\w.]+/;

export function readSource(path: string): Source {
  const refuse: Refuse = (cause, hint) => new CommandError(`Cannot run \`${path}\`: ${cause}`, hint);
  const bytes = readBytes(path, refuse);
  const kind = extname(path).toLowerCase() === ".ipynb" ? "notebook" : "script";
  const source: Source = { path, kind, bytes, cells: undefined, refuse };
  if (kind === "script" && DECLARES_ENCODING.test(bytes.toString("latin1"))) return source;
  return { ...source, cells: cellsOf(source, fromUtf8(bytes, refuse)) };
}

export function cellsOf({ kind, refuse }: Source, text: string): SourceCell[] {
  // A notebook's JSON can be valid Python, which would then do nothing and succeed.
  if (kind === "script" && /^\s*\{\s*"(cells|metadata|nbformat)"\s*:/.test(text)) {
    throw refuse("it holds a notebook, but is not named as one", "give it a name that ends in `.ipynb`");
  }
  const cells = kind === "notebook" ? notebookCells(text, refuse) : scriptCells(text);
  return cells.filter(({ code }) => code.trim());
}

function readBytes(path: string, refuse: Refuse): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") throw refuse("there is no such file", `check the path, which starts at ${process.cwd()}`);
    if (code === "EISDIR") throw refuse("it is a folder", "name a `.py` or `.ipynb` file in it");
    throw refuse(message, "check the path and its permissions");
  }
}

function fromUtf8(bytes: Buffer, refuse: Refuse): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw refuse("it is not UTF-8 text", "save it again with the encoding UTF-8");
  }
}
