// What `rlm` adds to the `ipython` tool.
import { type TextBlock, textBlock } from "../common/blocks.js";
import * as check from "../common/checks.js";
import type { RlmCellOptions, RlmCellResult } from "./cell.js";
import type { KernelDiffDisplay, KernelSentAgentMessage } from "./emitted.js";
import type { NativeRecoveryRunner } from "./recovery.js";

/** The options of the `ipython` tool for agent messages and recovery reads. */
export interface RlmToolOptions {
  /** Called as each call begins. That cell's recovery reads run inside what it gives. */
  captureNativeRecoveryScope?: (() => NativeRecoveryRunner | undefined) | undefined;
  /** Gets the agent messages that a call's threads and tasks send after it has returned. */
  onLateSentAgentMessage?: ((toolCallId: string, message: KernelSentAgentMessage) => void) | undefined;
}

/** The details of a call that skills and recovery reads fill. */
export interface RlmToolDetails {
  /** The edits that skills reported. */
  diffs?: KernelDiffDisplay[];
  /** What skills sent to other agents while the cell ran. */
  sentAgentMessages?: KernelSentAgentMessage[];
  /** The replies to the cell's recovery reads, without their `results`. */
  nativeRecoveries?: Record<string, unknown>[];
}

export const rlmToolChecks = { captureNativeRecoveryScope: check.callback, onLateSentAgentMessage: check.callback };

/** What the tool's description says of `rlm`, by the handler that has to be there. */
export const RLM_DESCRIPTIONS = {
  "rlm.run": "`await rlm(prompt)` starts a subagent.",
  prime_context: "`await rlm.prime_context(request)` reads this conversation's history.",
};

/** Call it as the tool's call begins, since it captures the harness's scope. */
export function rlmCellOptions(options: RlmToolOptions, toolCallId: string): RlmCellOptions {
  return {
    nativeRecovery: true,
    runNativeRecovery: options.captureNativeRecoveryScope?.(),
    onLateSentAgentMessage: options.onLateSentAgentMessage?.bind(undefined, toolCallId),
  };
}

export function rlmDetails({ diffs, sentAgentMessages, nativeRecoveries }: RlmCellResult): RlmToolDetails {
  return {
    diffs,
    sentAgentMessages,
    nativeRecoveries: nativeRecoveries?.map(({ results: _results, ...rest }) => rest),
  };
}

/** The model gets each recovery read whole, in a block of its own. */
export const recoveryBlocks = ({ nativeRecoveries = [] }: RlmCellResult): TextBlock[] =>
  nativeRecoveries.map((reply) => textBlock(JSON.stringify(reply)));
