import { argumentsOf } from "../common/arguments.js";
import { guard } from "../common/callbacks.js";
import * as check from "../common/checks.js";
import { MAX_CHARS } from "../common/defaults.js";
import { type ExecuteResult, PythonKernelManager, pythonKernels } from "../index.js";
import { hasRun, hasSucceeded } from "../kernel/result.js";
import { clampTimeout } from "../manager/managed-kernel.js";
import { describeKernel } from "./description.js";
import { Evictions } from "./evictions.js";
import { Introductions } from "./introduction.js";
import type {
  NotebookToolContext,
  NotebookToolDefinition,
  NotebookToolInput,
  NotebookToolOptions,
  NotebookToolResult,
} from "./notebook-types.js";
import { noteSurvival, withPreface } from "./notices.js";
import { Previews } from "./previews.js";
import loadZod from "./zod.cjs";

/** Of a longer text opencode keeps only the start, and the error is at the end. */
const OPENCODE_FORMAT = { sections: true, maxLines: 2000, maxBytes: 50 * 1024 };

const checkOptions = check.optionsOf<NotebookToolOptions>({
  manager: check.expecting("a PythonKernelManager", (value) => value instanceof PythonKernelManager),
});

const readArguments = argumentsOf<NotebookToolInput>({ timeout: check.numberFrom(0, "milliseconds") });

/** The `notebook` tool, in opencode's shape: one kernel for each conversation. Nothing starts until its first call. */
export function createNotebookTool(options: NotebookToolOptions = {}): NotebookToolDefinition {
  checkOptions(options, "options");
  const { manager = pythonKernels } = options;
  const { timeoutMs, maxTimeoutMs = Number.POSITIVE_INFINITY } = manager.options;
  const [least, usualTimeout, most] = [0, timeoutMs || undefined, maxTimeoutMs].map((ms) =>
    Math.min(clampTimeout(ms), maxTimeoutMs),
  );
  const evictions = new Evictions();
  const introductions = new Introductions();
  const about = {
    code: "The Python code to run.",
    timeout: `Milliseconds before the cell is interrupted, from ${least} to ${most}. The default is ${usualTimeout}.`,
  };
  let args: NotebookToolDefinition["args"] | undefined;

  async function execute(input: NotebookToolInput, ctx: NotebookToolContext): Promise<NotebookToolResult> {
    const { code, timeout = usualTimeout } = readArguments(input);
    await ctx.ask({ permission: "bash", patterns: ["python (notebook)"], always: ["python*"], metadata: {} });

    const report = guard("ctx.metadata", (output: string, ok: boolean) => ctx.metadata({ metadata: { output, ok } }));
    const previews = new Previews(({ text }) => report?.(text, true), MAX_CHARS);
    const conversation = manager.conversation(ctx.sessionID, { cwd: ctx.directory || undefined });
    const cell = await conversation.client
      .execute(code, {
        signal: ctx.abort,
        timeoutMs: clampTimeout(timeout),
        reportChanges: true,
        reportFiles: true,
        onStream: (chunk) => previews.add(chunk),
      })
      .finally(() => previews.end());

    const { provisioner } = conversation;
    const notice = provisioner && hasRun(cell) ? evictions.review(ctx.sessionID, provisioner) : undefined;
    noteSurvival(cell, conversation.client.isRunning);
    const client = cell.stillRunning ? undefined : conversation.client;
    const result = await toResult(cell, notice, await introductions.of(ctx.sessionID).take(client));
    report?.(result.output, result.metadata.ok);
    return result;
  }

  return {
    id: "notebook",
    description: `${describeKernel(manager.options)}\n\nWhere installed, np, pd, scipy and plt need no import.`,
    parameters: {
      type: "object",
      properties: {
        code: { type: "string", description: about.code },
        timeout: { type: "number", description: about.timeout },
      },
      required: ["code"],
    },
    get args() {
      args ??= zodArguments(about);
      return args;
    },
    execute,
  };
}

/** The `notebook` tool over the shared manager, `pythonKernels`. */
export const NotebookTool: NotebookToolDefinition = createNotebookTool();

/** Zod takes longer to load than a kernel does to start, and only opencode has a use for it. */
function zodArguments(about: Record<keyof NotebookToolInput, string>): NotebookToolDefinition["args"] {
  const { z } = loadZod();
  return { code: z.string().describe(about.code), timeout: z.number().optional().describe(about.timeout) };
}

async function toResult(
  cell: ExecuteResult,
  notice: string | undefined,
  introduction: string | undefined,
): Promise<NotebookToolResult> {
  const { text: output, images } = await withPreface([notice], cell, OPENCODE_FORMAT, introduction);
  const ok = hasSucceeded(cell);
  const result: NotebookToolResult = {
    title: ok ? "Python cell" : "Python cell (error)",
    output,
    metadata: { ok, output, executionCount: cell.executionCount, hasImages: images.length },
  };
  if (images.length > 0) {
    result.attachments = images.map(({ mimeType: mime, data }) => ({
      type: "file",
      mime,
      url: `data:${mime};base64,${data}`,
    }));
    result.metadata.artifact = { kind: "image", data: { images: result.attachments.map(({ url }) => url) } };
  }
  return result;
}
