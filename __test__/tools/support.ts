import { lines } from "../support/index.js";

/** One pixel, in base64. */
export const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** Displays that pixel, without the cost of importing matplotlib. */
export const SHOWS_IMAGE = `__import__("rlm").emit({"text/plain": "<pixel>", "image/png": "${PNG}"})`;

export const CRASHES = lines("import os", 'print("halfway", flush=True)', "os._exit(3)");

/** Takes out the line with which a tool's first reply names its interpreter. */
export const withoutIntroduction = (text: string): string =>
  text.replace(/^\[Python 3\.\S+ at .+, in .+]\n|\n\[Python 3\.\S+ at .+, in .+]$/m, "");

/** The first block of a result or an update, without that line. */
export const textOf = ({ content }: { content: { type: string; text?: string }[] }): string =>
  withoutIntroduction(content[0]?.text ?? "");
