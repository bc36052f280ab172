import type { CallToolResult } from "@modelcontextprotocol/server";
import { imageBlock } from "../../common/blocks.js";
import type { FormattedResult } from "../../index.js";
import { loadAddon } from "../../native/addon.js";
import type { Image } from "../../native/generated/kernel.js";

/** Some clients refuse a result over 1 MB. The rest is for the JSON around it. */
const MAX_REPLY_BYTES = 990_000;

/** The reply to one MCP call. */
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

/** Shrinks the images to fit. A cell's own reply is small enough, but several that are joined may not be. */
export async function withinLimit(reply: Reply): Promise<Reply> {
  const room = Math.max(0, MAX_REPLY_BYTES - Buffer.byteLength(JSON.stringify(reply.text)));
  if (reply.images.reduce((sum, { data }) => sum + data.length, 0) <= room) return reply;
  const images = (await loadAddon().fitImages(reply.images, room)) as Image[];
  return { ...reply, images: images.map(imageBlock) };
}

export function toToolResult({ text, images, isError }: Reply): CallToolResult {
  return { content: [{ type: "text", text }, ...images.map((image) => ({ ...image }))], isError };
}
