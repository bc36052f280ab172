// One call of `codemode` in pi-durable, which enters it again after a restart.
//
// The harness fires one signal for both an abort and its own shutdown, so the signal only suspends the run. An abort
// also sets the task's `abortRequested`, and only that ends the run. A finished run's result moves into the harness's
// storage before the run is forgotten, so at every moment one of the two can answer.

import { randomUUID } from "node:crypto";
import type { ToolExecutionApi } from "@earendil-works/pi-durable";
import { readInput } from "../../code-mode/guide.js";
import type { CodeMode, CodemodeBlock, CodemodeToolInput } from "../../code-mode/index.js";
import { logFailure, logging } from "../../native/log.js";
import { type Context, nestedTools } from "./durable-tools.js";

/** `CodemodeResult` in the harness's terms. */
type Answer = {
  output: CodemodeBlock[];
  isError: boolean;
  details: { calls: Record<string, string | number>[]; fullOutputPath?: string };
};

/** What every call of one tool shares. */
export interface Setup {
  codeMode: CodeMode;
  harnessTools: boolean;
  conversationPrefix: string;
}

const RUN = "ipython-provisioner.run";
const ANSWER = "ipython-provisioner.answer";

/** Runs or resumes the script of this call. */
export async function executeCall(
  setup: Setup,
  input: CodemodeToolInput,
  api: ToolExecutionApi,
  context: Context,
): Promise<Answer> {
  // A model may use a call id twice, and task ids start again in each storage.
  const runId = await api.memo<string>(RUN, randomUUID(), context);
  let answer = await api.memo<Answer>(ANSWER, context);
  try {
    if (!answer) {
      answer = await runScript(setup, runId, readInput(input), api, context);
      // The text names the run's files, which forgetting it would delete.
      if (answer.details.fullOutputPath || answer.output.some(({ type }) => type === "image")) return answer;
      await api.memo(ANSWER, answer, context);
    }
  } catch (error) {
    if (await wasAborted(api, context)) await setup.codeMode.forget(runId);
    throw error;
  }
  // A run that is left behind costs only space, which is no reason to withhold its result.
  await setup.codeMode.forget(runId).catch(logging("forget a finished run"));
  return answer;
}

async function runScript(
  { codeMode, harnessTools, conversationPrefix }: Setup,
  runId: string,
  { code, language }: CodemodeToolInput,
  api: ToolExecutionApi,
  context: Context,
): Promise<Answer> {
  const stop = new AbortController();
  const suspend = context.abortSignal ? AbortSignal.any([stop.signal, context.abortSignal]) : stop.signal;
  const tools = harnessTools ? await nestedTools(api, context, (error) => stop.abort(error)) : [];
  const conversationId = `${conversationPrefix}${api.conversationId}`;
  try {
    const options = { runId, conversationId, language, tools, suspend };
    const { content, isError, details } = await codeMode.run(code, options);
    return { output: content, isError, details: { ...details, calls: details.calls.map((call) => ({ ...call })) } };
  } catch (error) {
    throw suspend.aborted ? suspend.reason : error;
  }
}

async function wasAborted(api: ToolExecutionApi, context: Context): Promise<boolean> {
  const uncancelled: Context = {
    abortSignal: undefined,
    telemetry: context.telemetry,
    value: (key) => context.value(key),
  };
  try {
    return (await api.getTask(api.taskId, uncancelled))?.abortRequested === true;
  } catch (error) {
    // A harness that is closing rejects reads. The run is kept, so that it can be resumed.
    logFailure("ask pi-durable whether a task was aborted", error);
    return false;
  }
}
