import { clearTimeout, setTimeout } from "node:timers";
import { stripVTControlCharacters } from "node:util";

const keptChars = 30_000;
const pauseMs = 100;

/** A line that was drawn again and again, as it was last drawn. */
function lastDrawn(line: string): string {
  return line.split("\r").findLast(Boolean) ?? "";
}

/**
 * The end of a running cell's output, for a harness that stores and redraws the whole text at each update. However
 * much the cell prints, an update is bounded in size, and there are ten a second at most.
 */
export class LiveOutput {
  readonly #show: (text: string) => void;
  #tail = "";
  #hasNews = false;
  #pause: NodeJS.Timeout | undefined;

  constructor(show: (text: string) => void) {
    this.#show = show;
  }

  /** Shows the chunk at once, or when the pause after the last update is over. */
  add(chunk: string): void {
    this.#tail += chunk;
    // Cut with room to spare, so that a small chunk does not cost a copy of the whole.
    if (this.#tail.length > 2 * keptChars) this.#tail = this.#tail.slice(-keptChars);
    this.#hasNews = true;
    if (!this.#pause) this.#update();
  }

  /** Drops an update that is still due, which would overwrite the final text. */
  close(): void {
    clearTimeout(this.#pause);
  }

  #update(): void {
    this.#pause = undefined;
    if (!this.#hasNews) return;
    this.#hasNews = false;
    this.#pause = setTimeout(() => this.#update(), pauseMs);
    const tail = this.#tail.slice(-keptChars).replace(/^\p{Cs}/u, "");
    this.#show(stripVTControlCharacters(tail).split("\n").map(lastDrawn).join("\n"));
  }
}
