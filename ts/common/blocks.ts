/** A text in the shape that model APIs and MCP take. */
export interface TextBlock {
  /** Distinguishes it from an `ImageBlock`. */
  type: "text";
  /** Plain text, not markup. */
  text: string;
}

/** An image in the shape that model APIs and MCP take. */
export interface ImageBlock {
  /** Distinguishes it from a `TextBlock`. */
  type: "image";
  /** Base64. */
  data: string;
  /** That of a PNG, JPEG, GIF or WebP. */
  mimeType: string;
}

export const textBlock = (text: string): TextBlock => ({ type: "text", text });

export const imageBlock = ({ data, mimeType }: Omit<ImageBlock, "type">): ImageBlock => ({
  type: "image",
  data,
  mimeType,
});

/** The texts among `blocks`, each on a line of its own. */
export const textIn = (blocks: readonly (TextBlock | ImageBlock)[]): string =>
  blocks.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n");
