import { KernelBusyAfterInterruptError, type KernelClient } from "../index.js";
import type { IpythonToolContext } from "./ipython-types.js";

const WAIT = "Wait and preserve state";
const KILL = "Kill kernel and restart";

/** Does `work` once the kernel is free of an earlier cell. A person chooses how, or else the kernel is killed. */
export async function whenUnblocked<Value>(
  kernel: Pick<KernelClient, "kill">,
  work: () => Promise<Value>,
  signal: AbortSignal | undefined,
  ui?: IpythonToolContext["ui"],
): Promise<Value> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof KernelBusyAfterInterruptError) || signal?.aborted) throw error;
      const title = "The Python kernel is still running an interrupted cell";
      const choice = ui?.select ? await ui.select(title, [WAIT, KILL], { signal }) : KILL;
      if (choice === KILL) await kernel.kill();
      else if (choice !== WAIT) throw error;
    }
  }
}
