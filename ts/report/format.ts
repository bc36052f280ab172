import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as check from "../checks.js";
import { MAX_CHARS } from "../defaults.js";
import { loadAddon } from "../engine/addon.js";
import type { Engine } from "../engine/engine.js";
import { type ExecuteResult, hasRun } from "../kernel/result.js";
import { type ImageBlock, imageBlock } from "../output/blocks.js";
import { imageIn, imageTypes, type KernelAttachment, type MimeBundle } from "../output/rich.js";

/** Options of `formatForModel`. */
export interface FormatOptions {
  /** The most that the whole text may take: 30,000 by default. */
  maxChars?: number | undefined;
}

/** What to show a model. The text marks the place of each image. */
export interface FormattedResult {
  /** The output in order, then any error and notices, within `maxChars`. It says where the whole is, if cut. */
  text: string;
  /** Few and small enough for the model APIs. */
  images: ImageBlock[];
}

/** `Item` in `src/report/mod.rs`. */
interface Item {
  kind: "stdout" | "stderr" | "value" | "background";
  text: string;
  image?: KernelAttachment | undefined;
}

/** @internal Whose folder takes the full text of a result, so that the file goes when the provisioner does. */
export const engineOf = new WeakMap<ExecuteResult, Engine>();

let strayFolder: string | undefined;

/** For results that have no living provisioner. */
function folderOfThisProcess(): string {
  if (!strayFolder) {
    const folder = join(tmpdir(), `ipython-provisioner-${randomUUID()}`);
    process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
    strayFolder = folder;
  }
  return strayFolder;
}

const checkOptions = check.optionsOf<FormatOptions>({ maxChars: check.numberFrom(1, "characters") });
const checkResult = check.expecting(
  "what `execute` resolved to",
  (result) => check.isObject(result) && typeof result.status === "string" && Array.isArray(result.outputs),
);

/** Puts a result into few words and images. Its status, its error and notices of lost state are never what is cut. */
export function formatForModel(result: ExecuteResult, options: FormatOptions = {}): FormattedResult {
  return format(result, options, false);
}

/** The same, with the marks `[stderr]`, `[ERROR]` and `[figure]`. */
export function formatInSections(result: ExecuteResult, options: FormatOptions = {}): FormattedResult {
  return format(result, options, true);
}

function format(result: ExecuteResult, options: FormatOptions, sections: boolean): FormattedResult {
  checkResult(result, "result");
  checkOptions(options, "options");
  const { status, error, notices, fullOutputPath, timedOut, stillRunning, rolledBack, restart } = result;
  const changes = result.changes && { ...result.changes, imported: result.imported ?? [] };
  const fields = { status, notices, fullOutputPath, timedOut, stillRunning, rolledBack, restart, changes };
  // `Cell` in `src/report/mod.rs`.
  const cell = {
    ...Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)),
    neverRan: !hasRun(result),
    items: itemsOf(result),
    error: error && { ...error, traceback: error.traceback.join("\n") },
  };
  const style = { maxChars: Math.min(Math.floor(options.maxChars ?? MAX_CHARS), 2 ** 30), sections };
  const engine = engineOf.get(result);
  const destination = engine && !engine.isDisposed ? engine.native : folderOfThisProcess();
  const { text, images } = loadAddon().formatCell(cell, style, destination) as {
    text: string;
    images: KernelAttachment[];
  };
  return { text, images: images.map(imageBlock) };
}

function itemsOf({ outputs, attachments = [], backgroundOutput }: ExecuteResult): Item[] {
  const shown = outputs.filter((output) => output.type !== "error");
  const items = shown.map((output): Item => {
    if (output.type === "stream") return { kind: output.name, text: output.data["text/plain"] };
    return { kind: "value", text: textOf(output.data), image: imageIn(output.data) };
  });
  const displayed = new Set(shown.flatMap(({ data }) => Object.values(data)));
  for (const image of attachments) {
    if (isImage(image) && !displayed.has(image.data)) items.push({ kind: "value", text: "", image });
  }
  if (backgroundOutput) items.push({ kind: "background", text: backgroundOutput });
  return items;
}

/** The plain form of a Markdown or JSON object is only `<its class>`. */
function textOf(bundle: MimeBundle): string {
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
