import {
  type ExecuteOptions,
  type ExecuteResult,
  type IpythonKernelProvisioner,
  KernelBusyAfterInterruptError,
  type KernelClient,
  type UndoResult,
} from "../index.js";
import type { Client } from "../kernel/client.js";
import type { IpythonToolContext } from "./ipython-types.js";
import { listOf } from "./notices.js";

const WAIT = "Wait and preserve state";
const KILL = "Kill kernel and restart";

/** Does `work` once the kernel is free of an earlier cell. A person chooses how, or else the kernel is killed. */
export async function whenUnblocked<Value>(
  provisioner: IpythonKernelProvisioner,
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
      if (choice === KILL) await provisioner.kill();
      else if (choice !== WAIT) throw error;
    }
  }
}

/** Runs a cell whose result is for a model. */
export function runToolCell(
  provisioner: IpythonKernelProvisioner,
  code: string,
  options: ExecuteOptions,
  ui?: IpythonToolContext["ui"],
): Promise<ExecuteResult> {
  const execute = () => provisioner.execute(code, { ...options, reportChanges: true });
  return whenUnblocked(provisioner, execute, options.signal, ui);
}

/** Undoes cells as a model counts them, those that died included, and says so in one line. */
export async function undoForModel(kernel: KernelClient, cells: number): Promise<string> {
  const client = kernel as Client;
  const died = Math.min(client.cellsThatDied, cells);
  const line =
    cells > died
      ? describeUndo(await client.undo(cells - died))
      : "[undo] A cell that ends its kernel leaves no change to the variables, so there was nothing to undo.";
  client.cellsThatDied -= died;
  return line;
}

function describeUndo({ restored, removed, kept, failed = [] }: UndoResult): string {
  const lists = {
    Restored: restored,
    Removed: removed,
    "Left as they are, having no saved form": kept,
    "Could not be restored": failed.map(({ name }) => name),
  };
  const sentences = Object.entries(lists).flatMap(([heading, names]) =>
    names.length > 0 ? `${heading}: ${listOf(names)}.` : [],
  );
  return `[undo] ${sentences.join(" ") || "No variable had changed."} Files and other outside effects are not undone.`;
}
