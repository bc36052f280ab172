import type { SourceCell } from "./source.js";

const MARKER = /^#[ \t]*%%(?![%\w])/;
const NOT_CODE = /\[(markdown|md|raw)\]/i;
/** A line for the shell or a magic, whose quotes need not pair up. */
const ESCAPE = /^\s*(?:[\w, ]+=\s*)?(?:!(?!=)|%%?[A-Za-z])/;
/** A cell magic whose body is not Python. */
const FOREIGN_BODY = /^%%(?!time|capture)\w/;
const HAS_CODE = /^\s*[^\s#]/;
/** A line that belongs to the compound statement above it. */
const CONTINUES_BLOCK = /^\f*[ \t]|^(?:else|elif|except|finally)(?![\p{ID_Continue}])/u;
const ONLY_DOCSTRING = /^(?:\s|#.*\n)*[rRuU]?("""|''')(?:(?!\1)[\s\S])*\1(?:\s|#.*\n)*$/;

/** What is still open at the end of a line. */
interface Open {
  quote: string | undefined;
  brackets: number;
}

/**
 * Splits at each `# %%` that stands between two top-level statements. Each cell is padded with empty lines, so that
 * Python's line numbers are those of the file.
 */
export function scriptCells(text: string): SourceCell[] {
  const lines = text.split(/\r\n|\r|\n/);
  const cells: SourceCell[] = [];
  let cell: SourceCell = { number: 1, code: "" };
  let body: "python" | "foreign" | "prose" = "python";
  let open: Open = { quote: undefined, brackets: 0 };
  let followsDecorator = false;
  for (const [index, line] of lines.entries()) {
    const isOutside = !open.quote && open.brackets === 0;
    if (isOutside && MARKER.test(line) && (body !== "python" || !(followsDecorator || isInBlock(lines, index)))) {
      const follows = cells.length > 0 || cell.code.trim() !== "";
      // As a cell's value, the file's docstring would be printed, and would not become `__doc__`.
      if (cells.length === 0 && ONLY_DOCSTRING.test(cell.code)) cell.code += "pass\n";
      cells.push(cell);
      cell = { number: cell.number + (follows ? 1 : 0), code: "\n".repeat(index + 1) };
      body = NOT_CODE.test(line) ? "prose" : "python";
    } else if (body === "prose") {
      // Prose is either comments or one long string, and an apostrophe in it opens nothing.
      if (open.quote || /^[rR]?("""|''')/.test(line)) open = { ...openAfter(line, open), brackets: 0 };
    } else {
      if (FOREIGN_BODY.test(line) && !cell.code.trim()) body = "foreign";
      if (isOutside && HAS_CODE.test(line)) followsDecorator = line.startsWith("@");
      if (body === "python" && !(isOutside && ESCAPE.test(line))) open = openAfter(line, open);
      cell.code += `${line}\n`;
    }
  }
  const all = [...cells, cell].map(({ number, code }) => ({ number, code: code.replace(/(?<=\n)\n$/, "") }));
  return cells.length > 0 ? all : all.map((only) => ({ ...only, isWholeScript: true }));
}

function isInBlock(lines: string[], marker: number): boolean {
  for (let index = marker + 1; index < lines.length; index++) {
    const line = lines[index] ?? "";
    if (HAS_CODE.test(line)) return CONTINUES_BLOCK.test(line);
  }
  return false;
}

/** What is open after this line, given what was open before it. */
function openAfter(line: string, { quote, brackets }: Open): Open {
  let at = 0;
  while (at < line.length) {
    const character = line.charAt(at);
    if (quote && line.startsWith(quote, at)) {
      at += quote.length;
      quote = undefined;
    } else if (quote) {
      at += character === "\\" ? 2 : 1;
    } else if (character === "#") {
      break;
    } else if (character === '"' || character === "'") {
      quote = line.startsWith(character.repeat(3), at) ? character.repeat(3) : character;
      at += quote.length;
    } else {
      if ("([{".includes(character)) brackets += 1;
      if (")]}".includes(character)) brackets = Math.max(brackets - 1, 0);
      at += 1;
    }
  }
  const endsInBackslash = at > line.length;
  return { quote: quote?.length === 3 || endsInBackslash ? quote : undefined, brackets };
}
