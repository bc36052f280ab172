/** A text in the shape that model APIs and MCP take. */
export interface TextBlock {
  type: "text";
  text: string;
}

/** An image in the shape that model APIs and MCP take. */
export interface ImageBlock {
  type: "image";
  /** Base64. */
  data: string;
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
