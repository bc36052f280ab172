// Frameworks show only the latest partial result, and keep every one. So a preview is the end of the output so far, and
// the gap between two grows by a hundredth each time: a flood of ten minutes makes about 400, and one of a day 900.
import { clearTimeout, setTimeout } from "node:timers";
import { stripVTControlCharacters } from "node:util";
import { textIn } from "../common/blocks.js";
import type { IpythonToolUpdate } from "./ipython-types.js";

const USUAL_CHARS = 4000;
const FIRST_GAP_MS = 100;
const GAP_GROWTH = 1.01;

/** The progress of a call that has not ended: a stage of the kernel's start, or the end of the cell's output. */
export interface Preview {
  status: "starting" | "running";
  text: string;
}

/** Gathers one call's updates into previews of bounded size and number. */
export class Previews {
  readonly #show: (preview: Preview) => void;
  readonly #chars: number;
  #tail = "";
  #unshown = false;
  #gapMs = FIRST_GAP_MS;
  #gap: NodeJS.Timeout | undefined;

  constructor(show: (preview: Preview) => void, chars = USUAL_CHARS) {
    this.#show = show;
    this.#chars = chars;
  }

  /** To be passed as the tool's `onUpdate`. */
  readonly onUpdate = ({ content, details }: IpythonToolUpdate): void => {
    const text = textIn(content);
    if (details.status === "starting") this.#show({ status: "starting", text });
    else this.add(text);
  };

  /** Shows a chunk of output at once, or when the gap after the last preview is over. */
  add(chunk: string): void {
    this.#tail += chunk;
    // Trim only at twice the size, so that a small chunk does not cost a copy of the whole.
    if (this.#tail.length > 2 * this.#chars) this.#tail = this.#tail.slice(-this.#chars);
    this.#unshown = true;
    if (!this.#gap) this.#flush();
  }

  /** Drops what is not yet shown, since the result has it. */
  end(): void {
    clearTimeout(this.#gap);
  }

  #flush(): void {
    this.#gap = undefined;
    if (!this.#unshown) return;
    this.#unshown = false;
    this.#gap = setTimeout(() => this.#flush(), this.#gapMs);
    this.#gapMs *= GAP_GROWTH;
    this.#show({ status: "running", text: readable(this.#tail.slice(-this.#chars)) });
  }
}

function readable(tail: string): string {
  // The cut may have split a surrogate pair.
  const lines = stripVTControlCharacters(tail.replace(/^\p{Cs}/u, "")).split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}
