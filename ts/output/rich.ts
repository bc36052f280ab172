/** Content by MIME type. Binary content is base64, and JSON content is parsed. */
export interface MimeBundle {
  "text/plain": string;
  [mimeType: string]: unknown;
}

/** What `display()` or a figure put out. */
export interface DisplayOutput {
  type: "display";
  data: MimeBundle;
}

/** An image that a cell displayed, or a file that a skill attached. */
export interface KernelAttachment {
  mimeType: string;
  /** Base64. */
  data: string;
  path?: string;
}

/** An edit that a skill made to a file. */
export interface KernelDiffDisplay {
  path: string;
  oldStr: string;
  newStr: string;
  startLine?: number;
}

/** A message that a skill sent to another agent. */
export interface KernelSentAgentMessage {
  id: string;
  message: string;
  deliveryStatus: "delivered" | "queued";
  receiverRole?: "parent" | "sibling" | "child";
  target: { activeSessionId: string; sessionId: string; sessionName?: string };
}

/** What a helper did. `op` is `read`, `write`, `cd` or `env`. */
export interface KernelStatusEvent {
  op: string;
  [detail: string]: unknown;
}

/** What `log()`, `phase()` and the local helpers report while a cell runs. */
export type KernelEvent =
  { type: "log"; message: string } | { type: "phase"; title: string } | { type: "status"; event: KernelStatusEvent };

/** `Part` in `src/output/display.rs`. */
export interface NativePart {
  mime: string;
  content: string;
  isJson: boolean;
}

export const imageTypes = new Set(["image/png", "image/jpeg", "image/gif", "image/webp"]);

export function toBundle(parts: NativePart[]): MimeBundle {
  const entries = parts.map(({ mime, content, isJson }) => [mime, isJson ? JSON.parse(content) : content]);
  return Object.fromEntries(entries);
}

/** One picture, however many forms of it the bundle has. */
export function imageIn(bundle: MimeBundle): KernelAttachment | undefined {
  const mimeType = [...imageTypes].find((type) => typeof bundle[type] === "string");
  return mimeType === undefined ? undefined : { mimeType, data: bundle[mimeType] as string };
}

export function imagesIn(parts: NativePart[]): KernelAttachment[] {
  return parts
    .filter(({ mime }) => imageTypes.has(mime))
    .map(({ mime, content }) => ({ mimeType: mime, data: content }));
}
