// What the `ipython` tool tells a model, and how it answers a call, on any client.
import { argumentsOf } from "../common/arguments.js";
import { textBlock } from "../common/blocks.js";
import { guard } from "../common/callbacks.js";
import * as check from "../common/checks.js";
import { TOOL_TIMEOUT_MS } from "../common/defaults.js";
import { messageFor } from "../common/explanation.js";
import type { ExecuteResult, IpythonKernelProvisioner } from "../index.js";
import type { ToolClient } from "../kernel/client.js";
import { clientOf, optionsOf } from "../kernel/provisioner.js";
import { hasSucceeded, neverRan } from "../kernel/result.js";
import { followsFiles } from "../kernel/state-options.js";
import { logFailure } from "../native/log.js";
import { formatForTool } from "../report/format.js";
import { recoveryBlocks, rlmCellOptions, rlmDetails } from "../rlm/tool.js";
import { whenUnblocked } from "./busy.js";
import { describeKernel, describeTimeout } from "./description.js";
import { Introduction } from "./introduction.js";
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

export type IpythonCalls = Pick<IpythonToolDefinition, "description" | "parameters" | "execute">;

/** What calls are made on. */
export interface CallTarget extends Pick<ToolClient, "options" | "isRunning" | "execute" | "undo" | "kill" | "invoke"> {
  ensure(onStage: (stage: string) => void, signal: AbortSignal | undefined): Promise<unknown>;
}

/** It goes through the provisioner's own methods, which a harness may have wrapped, and does not load the addon yet. */
export const targetOf = (provisioner: IpythonKernelProvisioner): CallTarget => ({
  options: optionsOf(provisioner),
  get isRunning() {
    return provisioner.hasRunningKernel;
  },
  ensure: (onStage, signal) => provisioner.ensure(onStage, signal),
  execute: (code, options) => provisioner.execute(code, options),
  undo: (cells) => provisioner.undo(cells),
  kill: () => provisioner.kill(),
  invoke: (name, argument, how) => clientOf(provisioner).invoke(name, argument, how),
});

export function ipythonCalls(
  client: CallTarget,
  options: IpythonToolOptions,
  introduction = new Introduction(),
  sendsImages = true,
): IpythonCalls {
  const kernelOptions = client.options;
  const defaultTimeoutMs = options.timeoutMs ?? kernelOptions.timeoutMs ?? TOOL_TIMEOUT_MS;
  const maxTimeoutMs = Math.min(
    ...[options, kernelOptions].map((each) => each.maxTimeoutMs ?? Number.POSITIVE_INFINITY),
  );

  const execute: IpythonToolDefinition["execute"] = async (toolCallId, params, signal, onUpdate, ctx) => {
    const { code, timeout, undo: cells = 0 } = readInput(params);
    const [timeoutMs, undo] = [timeout === undefined ? defaultTimeoutMs : timeout * 1000, Number(cells)];
    const rlmOptions = rlmCellOptions(options, toolCallId);
    const update = guard("onUpdate", onUpdate);
    const sendUpdate = (text: string, status: IpythonToolDetails["status"]) =>
      update?.({ content: [textBlock(text)], details: { status } });
    const ui = ctx?.hasUI ? ctx.ui : undefined;

    const startIfNeeded = async () => {
      if (!client.isRunning) await start(client, (stage) => sendUpdate(stage, "starting"), signal, ctx);
    };
    // The kill of a busy kernel leads to a start too, whose stages are shown like any other's.
    const whenReady = <Value>(work: () => Promise<Value>) =>
      whenUnblocked(client, () => startIfNeeded().then(work), signal, ui);

    await startIfNeeded();
    if (signal?.aborted) return toToolResult(neverRan(), "", undefined, options);
    const goBack = () => client.undo(undo).then(describeUndo, rethrowForModel);
    const undone = undo > 0 ? await whenReady(goBack) : "";
    // Do not run an empty cell: it would count as a cell in the next undo.
    if (undone && code.trim() === "")
      return { content: [textBlock(undone)], details: { status: "ok" }, isError: false };

    const cellOptions = {
      signal,
      timeoutMs,
      maxTimeoutMs: options.maxTimeoutMs,
      killAfterMs: options.killAfterMs,
      maxOutputChars: options.maxOutputChars,
      reportChanges: true,
      reportFiles: true,
      onStream: update && ((chunk: string) => sendUpdate(chunk, "ok")),
      ...rlmOptions,
    };
    // Not awaited yet, so that cells keep the order of their calls.
    const opening = introduction.take(client);
    const cell = await whenReady(() => client.execute(code, cellOptions));
    return toToolResult(cell, undone, await opening, options);
  };

  const parameters = parametersFor(describeTimeout(defaultTimeoutMs, maxTimeoutMs), kernelOptions.history);
  return { description: describeKernel(kernelOptions, sendsImages), parameters, execute };
}

/** A model can set none of the provisioner's options, so remedies that need one are left out. */
function rethrowForModel(error: Error): never {
  error.message = messageFor(error, {});
  throw error;
}

function parametersFor(timeouts: string, history: IpythonToolOptions["history"]): IpythonTool["parameters"] {
  const undo = {
    type: "integer",
    description: `First undo what this many of the latest cells did to the variables${followsFiles(history) ? " and files" : ""}. \`code\` may then be empty.`,
  };
  const timeout = `Seconds until the cell is interrupted: ${timeouts}.`;
  return {
    type: "object",
    properties: {
      code: { type: "string", description: "The Python to run." },
      timeout: { type: "number", description: timeout },
      ...(history && { undo }),
    },
    required: ["code"],
  };
}

/** Checks a model's arguments, and drops those that it meant to leave out. */
export const readInput = (params: unknown): IpythonToolInput =>
  readArguments(params, check.isObject(params) && params.undo ? "" : undefined);

async function start(
  client: CallTarget,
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
    await client.ensure((stage) => {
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
