// What `rlm` adds to a cell's options and to its result.
import * as check from "../common/checks.js";
import type { KernelDiffDisplay, KernelSentAgentMessage } from "./emitted.js";
import type { NativeRecoveryRunner } from "./recovery.js";

/** The options of a cell for agent messages and recovery reads. */
export interface RlmCellOptions {
  /** Gets the agent messages that this cell's threads and tasks send after it has ended. */
  onLateSentAgentMessage?: ((message: KernelSentAgentMessage) => void) | undefined;
  /** Lets this cell read the conversation's history through `rlm.prime_context`. */
  nativeRecovery?: boolean | undefined;
  /** Each such read runs inside this. */
  runNativeRecovery?: NativeRecoveryRunner | undefined;
}

/** The fields of a result that skills and recovery reads fill. */
export interface RlmCellResult {
  /** The edits that skills reported, for a harness to show. */
  diffs?: KernelDiffDisplay[];
  /** What skills sent to other agents while the cell ran. Later ones go to `onLateSentAgentMessage`. */
  sentAgentMessages?: KernelSentAgentMessage[];
  /** The replies to the cell's recovery reads, uncut. */
  nativeRecoveries?: Record<string, unknown>[];
}

export const rlmCellChecks = {
  onLateSentAgentMessage: check.callback,
  nativeRecovery: check.boolean,
  runNativeRecovery: check.callback,
};
