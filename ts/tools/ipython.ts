import { argumentsOf } from "../common/arguments.js";
import { textBlock } from "../common/blocks.js";
import { guard } from "../common/callbacks.js";
import * as check from "../common/checks.js";
import { TOOL_TIMEOUT_MS } from "../common/defaults.js";
import { messageFor } from "../common/explanation.js";
import type { ExecuteResult, IpythonKernelProvisioner } from "../index.js";
import { optionsOf } from "../kernel/provisioner.js";
import { hasSucceeded, neverRan } from "../kernel/result.js";
import { logFailure } from "../native/log.js";
import { formatForTool } from "../report/format.js";
import { recoveryBlocks, rlmCellOptions, rlmDetails } from "../rlm/tool.js";
import { whenUnblocked } from "./busy.js";
import { describeKernel } from "./description.js";
import { Introduction } from "./introduction.js";
import { provisionerFor } from "./ipython-options.js";
import type {
  IpythonTool,
  IpythonToolContext,
  IpythonToolDefinition,
  IpythonToolDetails,
  IpythonToolInput,
  IpythonToolOptions,
  IpythonToolResult,
} from "./ipython-types.js";
import { roomBeside } from "./notices.js";
import { describeUndo } from "./undo.js";

const readArguments = argumentsOf<IpythonToolInput>({
  timeout: check.numberFrom(0, "seconds"),
  undo: (value, name) => typeof value === "boolean" || check.wholeFrom(0)(value, name),
});

/** The `ipython` tool. It starts nothing until its first call. */
export function createIpythonToolDefinition(cwd: string, options: IpythonToolOptions = {}): IpythonToolDefinition {
  const provisioner = provisionerFor(cwd, options);
  const kernelOptions = optionsOf(provisioner);
  const defaultTimeoutMs = options.timeoutMs ?? kernelOptions.timeoutMs ?? TOOL_TIMEOUT_MS;
  const introduction = new Introduction();
  const dispose = async () => (options.provisioner ? undefined : provisioner.dispose());

  const execute: IpythonToolDefinition["execute"] = async (toolCallId, params, signal, onUpdate, ctx) => {
    const { code, timeoutMs = defaultTimeoutMs, undo } = readInput(params);
    const rlmOptions = rlmCellOptions(options, toolCallId);
    const update = guard("onUpdate", onUpdate);
    const sendUpdate = (text: string, status: IpythonToolDetails["status"]) =>
      update?.({ content: [textBlock(text)], details: { status } });
    const ui = ctx?.hasUI ? ctx.ui : undefined;

    const startIfNeeded = async () => {
      if (!provisioner.hasRunningKernel)
        await start(provisioner, (stage) => sendUpdate(stage, "starting"), signal, ctx);
    };
    // The kill of a busy kernel leads to a start too, whose stages are shown like any other's.
    const whenReady = <Value>(work: () => Promise<Value>) =>
      whenUnblocked(provisioner, () => startIfNeeded().then(work), signal, ui);

    await startIfNeeded();
    if (signal?.aborted) return toToolResult(neverRan(), "", undefined, options);
    const goBack = async () => (await provisioner.ensure()).undo(undo).then(describeUndo, rethrowForModel);
    const undone = undo > 0 ? await whenReady(goBack) : "";
    // Do not run an empty cell: it would count as a cell in the next undo.
    if (undone && code.trim() === "")
      return { content: [textBlock(undone)], details: { status: "ok" }, isError: false };

    const cellOptions = {
      signal,
      timeoutMs,
      killAfterMs: options.killAfterMs,
      maxOutputChars: options.maxOutputChars,
      reportChanges: true,
      onStream: update && ((chunk: string) => sendUpdate(chunk, "ok")),
      ...rlmOptions,
    };
    // Not awaited yet, so that cells keep the order of their calls.
    const opening = introduction.take(provisioner.manager);
    const cell = await whenReady(() => provisioner.execute(code, cellOptions));
    return toToolResult(cell, undone, await opening, options);
  };

  return {
    name: "ipython",
    label: "ipython",
    description: describeKernel(kernelOptions),
    promptSnippet: "Run Python in a persistent kernel that keeps its variables between calls",
    executionMode: "sequential",
    parameters: parametersFor(defaultTimeoutMs, Boolean(kernelOptions.history)),
    execute,
    provisioner,
    dispose,
    [Symbol.asyncDispose]: dispose,
  };
}

/** The same tool, for harnesses that pass no context, or something else in its place. */
export function createIpythonTool(cwd: string, options?: IpythonToolOptions): IpythonTool {
  const definition = createIpythonToolDefinition(cwd, options);
  return { ...definition, execute: (id, params, signal, onUpdate) => definition.execute(id, params, signal, onUpdate) };
}

/** A model can set none of the provisioner's options, so remedies that need one are left out. */
function rethrowForModel(error: Error): never {
  error.message = messageFor(error, {});
  throw error;
}

function parametersFor(timeoutMs: number, hasHistory: boolean): IpythonTool["parameters"] {
  const undo = {
    type: "integer",
    description: "First undo what this many of the latest cells did to the variables. `code` may then be empty.",
  };
  const timeout = `Seconds until the cell is interrupted: ${timeoutMs / 1000} by default, 0 for no limit.`;
  return {
    type: "object",
    properties: {
      code: { type: "string", description: "The Python to run." },
      timeout: { type: "number", description: timeout },
      ...(hasHistory && { undo }),
    },
    required: ["code"],
  };
}

function readInput(params: IpythonToolInput): { code: string; timeoutMs: number | undefined; undo: number } {
  const { code, timeout, undo = 0 } = readArguments(params, params?.undo ? "" : undefined);
  return { code, timeoutMs: timeout && timeout * 1000, undo: Number(undo) };
}

async function start(
  provisioner: IpythonKernelProvisioner,
  onStage: (stage: string) => void,
  signal: AbortSignal | undefined,
  ctx: IpythonToolContext | undefined,
): Promise<void> {
  const show = (message?: string) => {
    try {
      ctx?.ui?.setWorkingMessage?.(message);
    } catch (error) {
      // A harness's context throws once its conversation has been replaced, which must not fail the start.
      logFailure("show the stage of a start", error);
    }
  };
  try {
    await provisioner.ensure((stage) => {
      show(stage);
      onStage(stage);
    }, signal);
  } catch (error) {
    if (!signal?.aborted) throw error;
  } finally {
    show();
  }
}

async function toToolResult(
  cell: ExecuteResult,
  undone: string,
  opening: string | undefined,
  { maxChars, maxImageBytes }: IpythonToolOptions,
): Promise<IpythonToolResult> {
  const { text, images } = await formatForTool(cell, {
    maxChars: roomBeside([opening, undone].map((line) => (line ? `${line}\n` : "")).join(""), maxChars),
    maxImageBytes,
  });
  const { status, durationMs, error, stdout, stderr, result, backgroundOutput, attachments } = cell;
  const details = {
    status,
    durationMs,
    error,
    stdout,
    stderr,
    result,
    backgroundOutput,
    attachments,
    executionCount: cell.executionCount,
    errorEname: error?.ename,
    kernelRestarted: cell.restart !== undefined,
    ...rlmDetails(cell),
  };
  const lines = cell.restart ? [opening, text, undone] : [opening, undone, text];
  return {
    content: [textBlock(lines.filter(Boolean).join("\n")), ...images, ...recoveryBlocks(cell)],
    details,
    isError: !hasSucceeded(cell),
  };
}
