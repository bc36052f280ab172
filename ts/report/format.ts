import { type ImageBlock, imageBlock } from "../common/blocks.js";
import * as check from "../common/checks.js";
import { MAX_CHARS } from "../common/defaults.js";
import { destinationOf } from "../kernel/output-folders.js";
import { imageIn, imageTypes, type KernelAttachment, type MimeBundle } from "../kernel/outputs.js";
import { type ExecuteResult, hasRun, hasSucceeded } from "../kernel/result.js";
import { loadAddon } from "../native/addon.js";
import type { Cell, Item, Report, Style } from "../native/generated/kernel.js";
import type { Input } from "../native/input.js";

/** With the text and a cell's recovery reads, a result stays under the 1 MB that some clients refuse to pass. */
const MAX_IMAGE_BYTES = 800_000;
const UNLIMITED = 2 ** 30;

/** Options of `formatForModel`. */
export interface FormatOptions {
  /** The most that the whole text may take: 30,000 by default. */
  maxChars?: number | undefined;
  /** The most that all images may take together, as base64: 800,000 by default. */
  maxImageBytes?: number | undefined;
}

/** @internal Further options, for the tools. */
export interface ToolFormatOptions extends FormatOptions {
  /** Whether to use the marks `[stderr]`, `[ERROR]` and `[figure]`. */
  sections?: boolean;
  /** The most that the text may take as UTF-8. */
  maxBytes?: number;
  /** The most lines that the text may have. */
  maxLines?: number;
}

/** What to show a model. The text marks the place of each image. */
export interface FormattedResult {
  /** The output in order, then any error and notices, within `maxChars`. It says where the whole is, if cut. */
  text: string;
  /** Few and small enough for the model APIs. */
  images: ImageBlock[];
}

export const formatChecks = {
  maxChars: check.numberFrom(1, "characters"),
  maxImageBytes: check.numberFrom(1, "bytes"),
};
const checkOptions = check.optionsOf<FormatOptions>(formatChecks);
const checkResult = check.expecting(
  "what `execute` resolved to",
  (result) => check.isObject(result) && typeof result.status === "string" && Array.isArray(result.outputs),
);

/** Puts a result into few words and images. Its status, its error and notices of lost state are never what is cut. */
export function formatForModel(result: ExecuteResult, options: FormatOptions = {}): FormattedResult {
  checkResult(result, "result");
  checkOptions(options, "options");
  const { maxChars, maxImageBytes } = options;
  return fromNative(loadAddon().formatCell(...toNative(result, { maxChars, maxImageBytes })));
}

/**
 * @internal As `formatForModel`, but in the host's thread pool, since shrinking images would hold up its event loop.
 */
export async function formatForTool(result: ExecuteResult, options: ToolFormatOptions = {}): Promise<FormattedResult> {
  return fromNative(await loadAddon().formatCellInPool(...toNative(result, options)));
}

function fromNative(report: unknown): FormattedResult {
  const { text, images } = report as Report;
  return { text, images: images.map(imageBlock) };
}

function toNative(result: ExecuteResult, options: ToolFormatOptions) {
  const { status, error } = hasSucceeded(result) ? { status: "ok" as const, error: undefined } : result;
  const { notices, noticeKinds, tracebackCut, timedOut, stillRunning, rolledBack, restart } = result;
  const changes = result.changes && { ...result.changes, imported: result.imported ?? [] };
  const fields: Input<Cell> = {
    status,
    notices,
    noticeKinds,
    tracebackCut,
    timedOut,
    stillRunning,
    rolledBack,
    inexactReason: result.inexactReason,
    restart,
    changes,
    files: result.files,
    rolledBackFiles: result.rolledBackFiles,
  };
  const cell: Input<Cell> = {
    ...Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)),
    neverRan: !hasRun(result),
    items: itemsOf(result),
    error: error && { ...error, traceback: error.traceback.join("\n") },
  };
  const { maxChars = MAX_CHARS, maxBytes = UNLIMITED, maxLines = UNLIMITED, maxImageBytes = MAX_IMAGE_BYTES } = options;
  const whole = (limit: number) => Math.min(Math.floor(limit), UNLIMITED);
  const style: Style = {
    room: { chars: whole(maxChars), bytes: maxBytes, newlines: maxLines - 1 },
    maxImageBytes: whole(maxImageBytes),
    sections: options.sections ?? false,
  };
  return [cell, style, destinationOf(result.outputFolder)] as const;
}

function itemsOf({ outputs, attachments = [], backgroundOutput, backgroundCut }: ExecuteResult): Input<Item>[] {
  const shown = outputs.filter((output) => output.type !== "error");
  const items = shown.map((output): Input<Item> => {
    if (output.type === "stream") return { kind: output.name, text: output.data["text/plain"], cut: output.cut };
    return { kind: "value", text: textOf(output.data), cut: output.cut, image: imageIn(output.data) };
  });
  const displayed = new Set(shown.flatMap(({ data }) => Object.values(data)));
  for (const image of attachments) {
    if (isImage(image) && !displayed.has(image.data)) items.push({ kind: "value", text: "", image });
  }
  if (backgroundOutput) items.push({ kind: "background", text: backgroundOutput, cut: backgroundCut });
  return items;
}

/** @internal A bundle's most useful text. The plain form of a Markdown or JSON object is only `<its class>`. */
export function textOf(bundle: MimeBundle): string {
  const plain = bundle["text/plain"];
  if (!/^<[^\n]*>$/.test(plain)) return plain;
  const better = bundle["text/markdown"] ?? bundle["application/json"] ?? bundle["text/latex"] ?? bundle["text/html"];
  return typeof better === "string" ? better : (JSON.stringify(better) ?? plain);
}

const isImage = ({ mimeType }: KernelAttachment): boolean => imageTypes.has(mimeType);

/** The images among a result's `attachments`, as they are. */
export function imageBlocksFromAttachments(attachments: readonly KernelAttachment[] = []): ImageBlock[] {
  return attachments.filter(isImage).map(imageBlock);
}
