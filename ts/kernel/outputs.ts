import type { Cut, Part } from "../native/generated/kernel.js";

/** Content by MIME type. Binary content is base64, and JSON content is parsed. */
export interface MimeBundle {
  /** The form that every bundle has: usually the `repr`. */
  "text/plain": string;
  [mimeType: string]: unknown;
}

/** What `display()` or a figure put out. */
export interface DisplayOutput {
  /** Distinguishes it from the other kinds of `CellOutput`. */
  type: "display";
  /** The object in each form that it offers. */
  data: MimeBundle;
  /** @internal Of its plain text. */
  cut?: Cut;
}

/** An image that a cell displayed, or a file that a skill attached. */
export interface KernelAttachment {
  /** Such as `image/png`. */
  mimeType: string;
  /** Base64. */
  data: string;
  /** The file that it came from, if a skill named one. */
  path?: string;
}

/** What a helper did. `op` is `read`, `write`, `cd` or `env`. */
export interface KernelStatusEvent {
  /** Which helper it was. The other fields depend on that. */
  op: string;
  [detail: string]: unknown;
}

/** What `log()`, `phase()` and the local helpers report while a cell runs. */
export type KernelEvent =
  { type: "log"; message: string } | { type: "phase"; title: string } | { type: "status"; event: KernelStatusEvent };

export const imageTypes = new Set(["image/png", "image/jpeg", "image/gif", "image/webp"]);

export function toBundle(parts: Part[]): MimeBundle {
  const entries = parts.map(({ mime, content, isJson }) => [mime, isJson ? JSON.parse(content) : content]);
  return Object.fromEntries(entries);
}

export function toDisplay(parts: Part[]): DisplayOutput {
  const cut = parts.find((part) => part.cut)?.cut;
  return { type: "display", data: toBundle(parts), ...(cut && { cut }) };
}

/** One picture, however many forms of it the bundle has. */
export function imageIn(bundle: MimeBundle): KernelAttachment | undefined {
  const mimeType = [...imageTypes].find((type) => typeof bundle[type] === "string");
  return mimeType === undefined ? undefined : { mimeType, data: bundle[mimeType] as string };
}

export function imagesIn(parts: Part[]): KernelAttachment[] {
  return parts
    .filter(({ mime }) => imageTypes.has(mime))
    .map(({ mime, content }) => ({ mimeType: mime, data: content }));
}
