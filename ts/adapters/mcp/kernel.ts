import {
  IpythonKernelProvisioner,
  type IpythonKernelProvisionerOptions,
  type KernelClient,
  type RestoreResult,
} from "../../index.js";
import type { Client } from "../../kernel/client.js";
import { checkPackagesByName } from "../../kernel/packages.js";
import { whenUnblocked } from "../../tools/busy.js";
import { describeKernel } from "../../tools/description.js";
import { listOf } from "../../tools/notices.js";
import { undoForModel } from "../../tools/undo.js";
import { CellOutputs } from "./cell-output.js";
import type { Task } from "./job.js";
import { joinReplies, type Reply, say } from "./reply.js";

const MAX_VARIABLES = 200;

type Work = (client: KernelClient, signal: AbortSignal, show: (text: string) => void) => Promise<Reply>;

/** The server's one kernel, and the task behind each tool. */
export class Kernel {
  readonly description: string;
  readonly #python: IpythonKernelProvisioner;
  readonly #isSandboxed: boolean;
  #hasAnswered = false;

  constructor(cwd: string, options: IpythonKernelProvisionerOptions) {
    const withHistory = { ...options, history: true };
    this.description = describeKernel(withHistory);
    this.#isSandboxed = Boolean(options.sandbox);
    this.#python = new IpythonKernelProvisioner(cwd, withHistory);
    this.#python.prewarm();
  }

  cell(code: string): Task {
    let outputs: CellOutputs | undefined;
    const task = this.#task("cell", async (client, signal, show) => {
      outputs = new CellOutputs((client as Client).outputFolder);
      const options = { signal, reportChanges: true, ...outputs.listeners(show) };
      try {
        const result = await whenUnblocked(this.#python, () => this.#python.execute(code, options), signal);
        // The `restart` tool's own reply has reported a requested restart.
        if (result.restart?.reason === "requested") delete result.restart;
        return outputs.finish(result);
      } finally {
        outputs.close();
      }
    });
    return { ...task, takeOutput: () => outputs?.take() };
  }

  variables(): Task {
    return this.#task("listing of variables", async (client, signal) => {
      const all = await client.variables(signal);
      const lines = all.slice(0, MAX_VARIABLES).map(({ name, type, summary }) => `${name} (${type}): ${summary}`);
      if (all.length > lines.length) lines.push(`... and ${all.length - lines.length} more; \`%who\` names them all`);
      return say(lines.join("\n") || "There are no variables.");
    });
  }

  undo(cells: number): Task {
    return this.#task("undo", async (client) => say(await undoForModel(client, cells)));
  }

  install(packages: string[]): Task {
    return this.#task("install", async (client, signal) => {
      if (this.#isSandboxed) checkPackagesByName(packages, "packages");
      const { added, needsRestart } = await client.install(packages, { signal });
      const outcome = added.length > 0 ? `Installed ${listOf(added)}.` : "Those are installed already.";
      if (needsRestart.length === 0) return say(outcome);
      return say(`${outcome} Call \`restart\` to replace the imported version of ${listOf(needsRestart)}.`);
    });
  }

  restart(clear: boolean): Task {
    return this.#task("restart", async (client) => {
      // Clear with a cell, so that it can be undone.
      if (clear) await client.execute("%reset -f");
      await client.restart();
      return say(`The kernel has restarted. ${describeRestore(this.#python.lastRestore)}`);
    });
  }

  dispose(snapshot: boolean): Promise<void> {
    return this.#python.dispose({ snapshot });
  }

  /** Starts Python first. The first reply also lists what was restored from an earlier server's snapshot. */
  #task(noun: string, work: Work): Task {
    const run: Task["run"] = async (signal, show) => {
      const client = await this.#python.ensure((stage) => show(`${stage}\n`), signal);
      const resumed = this.#hasAnswered ? undefined : this.#python.lastRestore;
      const reply = await work(client, signal, show);
      this.#hasAnswered = true;
      return resumed ? joinReplies(say(`[resumed] ${describeRestore(resumed)}`), reply) : reply;
    };
    return { noun, run };
  }
}

function describeRestore(restore: RestoreResult | undefined): string {
  const { restored = [], failed = [] } = restore ?? {};
  const kept = restored.length > 0 ? `Restored: ${listOf(restored)}.` : "There are no variables.";
  return failed.length > 0 ? `${kept} Lost: ${listOf(failed.map(({ name, reason }) => `${name} (${reason})`))}.` : kept;
}
