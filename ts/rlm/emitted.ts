// What skills give to `rlm.emit` for a field of the result. It arrives as displays of these MIME types.

import { isObject } from "../common/checks.js";
import type { Data } from "../native/generated/kernel.js";

/** An edit that a skill made to a file. */
export interface KernelDiffDisplay {
  /** The file, as the skill named it. */
  path: string;
  /** The text that was replaced. */
  oldStr: string;
  /** The text that stands in its place. */
  newStr: string;
  /** Where in the file that text begins, if the skill said. */
  startLine?: number;
}

/** A message that a skill sent to another agent. */
export interface KernelSentAgentMessage {
  /** Names the message, as the harness's reply to the skill did. */
  id: string;
  /** The text that was sent. */
  message: string;
  /** Whether the receiver has it yet. */
  deliveryStatus: "delivered" | "queued";
  /** What the receiver is to the sender. */
  receiverRole?: "parent" | "sibling" | "child";
  /** The session that it was sent to. */
  target: { activeSessionId: string; sessionId: string; sessionName?: string };
}

export type Emitted =
  | { diff: KernelDiffDisplay }
  | { attachment: { mimeType: string; data: string; path?: string } }
  | { message: KernelSentAgentMessage }
  | { problem: string };

const MAX_ATTACHMENT_CHARS = 10_000_000;

type Fields = Record<string, unknown>;

const isText = (value: unknown): value is string => typeof value === "string";

function readDiff({ path, old_str: oldStr, new_str: newStr, start_line: line }: Fields): Emitted {
  if (!isText(path) || !isText(oldStr) || !isText(newStr)) {
    return { problem: "it needs the strings `path`, `old_str` and `new_str`" };
  }
  if (line === undefined || line === null) return { diff: { path, oldStr, newStr } };
  if (typeof line !== "number" || !Number.isInteger(line) || line < 0) {
    return { problem: "its `start_line` is not a whole number" };
  }
  return { diff: { path, oldStr, newStr, startLine: line } };
}

function readAttachment({ mime_type: mimeType, data, path }: Fields): Emitted {
  if (!isText(mimeType) || !isText(data) || !isText(path ?? "")) {
    return { problem: "it needs the strings `mime_type` and `data`, and any `path` must be one too" };
  }
  if (data.length > MAX_ATTACHMENT_CHARS) {
    return { problem: `its ${data.length} base64 characters are past the limit of 10,000,000` };
  }
  return { attachment: { mimeType, data, ...(isText(path) && { path }) } };
}

/** The harness gets the message as it was sent, with any other fields. */
function readMessage(fields: Fields): Emitted {
  return [fields.id, fields.message, fields.deliveryStatus].every(isText) && "target" in fields
    ? { message: fields as unknown as KernelSentAgentMessage }
    : { problem: "it needs the strings `id`, `message` and `deliveryStatus`, and a `target`" };
}

const AGENT_MESSAGE = "application/vnd.prime-agent.agent-message+json";

const READERS: Record<string, (fields: Fields) => Emitted> = {
  "application/vnd.prime-agent.diff+json": readDiff,
  "application/vnd.prime-agent.attachment+json": readAttachment,
  [AGENT_MESSAGE]: readMessage,
};

/** The MIME types that the engine is to pass on as data, rather than show. */
export const DATA_TYPES = Object.keys(READERS);

export function readEmitted({ mime, json }: Data): Emitted {
  const fields: unknown = JSON.parse(json);
  return READERS[mime]?.(isObject(fields) ? fields : {}) ?? { problem: "its type is unknown" };
}

/** Picks the agent messages out of the data that a cell emits after it has ended. */
export function lateMessagesTo(listener: (message: KernelSentAgentMessage) => void): (data: Data) => void {
  return (data) => {
    const emitted = data.mime === AGENT_MESSAGE && readEmitted(data);
    if (emitted && "message" in emitted) listener(emitted.message);
  };
}
