import type { CallToolResult } from "@modelcontextprotocol/server";
import type { FormattedResult } from "../index.js";

/** What a call answers. */
export interface Reply extends FormattedResult {
  isError: boolean;
}

export const say = (text: string): Reply => ({ text, images: [], isError: false });

export const refuse = (text: string): Reply => ({ text, images: [], isError: true });

/** One reply after another. Only the last is about the call itself, so it decides `isError`. */
export function joinReplies(...replies: Reply[]): Reply {
  return {
    text: replies.map(({ text }) => text.trimEnd()).join("\n"),
    images: replies.flatMap(({ images }) => images),
    isError: replies.at(-1)?.isError ?? false,
  };
}

export function toToolResult({ text, images, isError }: Reply): CallToolResult {
  return { content: [{ type: "text", text }, ...images.map((image) => ({ ...image }))], isError };
}
