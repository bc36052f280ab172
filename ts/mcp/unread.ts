import type { CellOutput } from "../index.js";

type Output = Exclude<CellOutput, { type: "error" }>;

/** The room of the head, and of the tail, in characters. Both are far more than one reply shows. */
const ROOM = 1 << 18;
const MIN_WEIGHT = 16;
/** How many characters of an image or another rich form weigh as much as one of text. */
const RICH_CHARS = 64;

function weightOf({ data }: Output): number {
  const sizes = Object.values(data).map((form) => (typeof form === "string" ? form : JSON.stringify(form)).length);
  const size = sizes.reduce((sum, each) => sum + each, 0);
  return MIN_WEIGHT + Math.max(data["text/plain"].length, Math.ceil(size / RICH_CHARS));
}

/** What a cell has put out since the last reply. In a flood it keeps both ends, and counts what fell between. */
export class Unread {
  #head: Output[] = [];
  #headWeight = 0;
  #tail: { output: Output; weight: number }[] = [];
  #tailWeight = 0;
  #missingChars = 0;
  /** Whether anything has ever fallen out. */
  hasOverflowed = false;

  add(output: Output): void {
    const weight = weightOf(output);
    if (this.#headWeight < ROOM) {
      this.#head.push(output);
      this.#headWeight += weight;
      return;
    }
    this.#tail.push({ output, weight });
    this.#tailWeight += weight;
    if (this.#tailWeight > 2 * ROOM) this.#trim();
  }

  take(): CellOutput[] {
    const marker = `\n[... ${this.#missingChars} characters truncated; see the file that the cell's last reply names ...]\n`;
    const gap: Output[] = this.#missingChars
      ? [{ type: "stream", name: "stdout", data: { "text/plain": marker } }]
      : [];
    const outputs = [...this.#head, ...gap, ...this.#tail.map(({ output }) => output)];
    [this.#head, this.#tail] = [[], []];
    this.#headWeight = this.#tailWeight = this.#missingChars = 0;
    return outputs;
  }

  #trim(): void {
    let dropped = 0;
    for (const { output, weight } of this.#tail) {
      if (this.#tailWeight - weight < ROOM) break;
      this.#tailWeight -= weight;
      this.#missingChars += output.data["text/plain"].length;
      this.hasOverflowed = true;
      dropped += 1;
    }
    this.#tail.splice(0, dropped);
  }
}
