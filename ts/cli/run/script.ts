import type { SourceCell } from "./source.js";

const MARKER = /^#[ \t]*%%(?![%\w])/;
const NOT_CODE = /\[(markdown|md|raw)\]/i;
/** A line for the shell or a magic, whose quotes need not pair up. */
const ESCAPE = /^\s*(?:[\w, ]+=\s*)?(?:!(?!=)|%%?[A-Za-z])/;
/** A cell magic whose body is not Python. */
const FOREIGN_BODY = /^%%(?!time|capture)\w/;

/** Splits at `# %%`. Each cell is padded with empty lines, so that Python's line numbers are those of the file. */
export function scriptCells(text: string): SourceCell[] {
  const cells: SourceCell[] = [];
  let cell: SourceCell = { number: 1, code: "" };
  let body: "python" | "foreign" | "prose" = "python";
  let quote: string | undefined;
  let hasMarker = false;
  for (const [index, line] of text.split(/\r\n|\r|\n/).entries()) {
    if (!quote && MARKER.test(line)) {
      const follows = hasMarker || cell.code.trim() !== "";
      cells.push(cell);
      cell = { number: cell.number + (follows ? 1 : 0), code: "\n".repeat(index + 1) };
      body = NOT_CODE.test(line) ? "prose" : "python";
      hasMarker = true;
    } else if (body === "prose") {
      // Prose is either comments or one long string, and an apostrophe in it opens nothing.
      if (quote || /^[rR]?("""|''')/.test(line)) quote = openQuote(line, quote);
    } else {
      if (FOREIGN_BODY.test(line) && !cell.code.trim()) body = "foreign";
      if (body === "python" && (quote || !ESCAPE.test(line))) quote = openQuote(line, quote);
      cell.code += `${line}\n`;
    }
  }
  return [...cells, cell].map(({ number, code }) => ({ number, code: code.replace(/(?<=\n)\n$/, "") }));
}

/** The quote of the string that is still open after this line, given the one that was open before it. */
function openQuote(line: string, before: string | undefined): string | undefined {
  let quote = before;
  let at = 0;
  while (at < line.length) {
    const character = line.charAt(at);
    if (quote && line.startsWith(quote, at)) {
      at += quote.length;
      quote = undefined;
    } else if (quote) {
      at += character === "\\" ? 2 : 1;
    } else if (character === "#") {
      return undefined;
    } else if (character === '"' || character === "'") {
      quote = line.startsWith(character.repeat(3), at) ? character.repeat(3) : character;
      at += quote.length;
    } else {
      at += 1;
    }
  }
  const endsInBackslash = at > line.length;
  return quote?.length === 3 || endsInBackslash ? quote : undefined;
}
