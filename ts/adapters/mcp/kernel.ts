import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isPath } from "../../common/platform.js";
import { withDeadline } from "../../common/waiting.js";
import {
  IpythonKernelProvisioner,
  type IpythonKernelProvisionerOptions,
  type Notebook,
  type RestoreResult,
} from "../../index.js";
import type { Client } from "../../kernel/client.js";
import { checkPackagesByName } from "../../kernel/packages.js";
import { hasSucceeded } from "../../kernel/result.js";
import { logging } from "../../native/log.js";
import { formatForTool } from "../../report/format.js";
import { whenUnblocked } from "../../tools/busy.js";
import { describeKernel } from "../../tools/description.js";
import { Introduction } from "../../tools/introduction.js";
import { listOf } from "../../tools/notices.js";
import { describeUndo } from "../../tools/undo.js";
import { CellOutputs } from "./cell-output.js";
import { describeMove } from "./history.js";
import type { Task } from "./job.js";
import { joinReplies, type Reply, refuse, say } from "./reply.js";

const MAX_VARIABLES = 200;
const JOBS_POLL_MS = 200;

type Show = (text: string) => void;
type Work = (client: Client, signal: AbortSignal, show: Show) => Promise<Reply>;

/** The server's one kernel, and the task behind each tool. */
export class Kernel {
  readonly description: string;
  readonly #cwd: Promise<string>;
  #options: IpythonKernelProvisionerOptions;
  #python: IpythonKernelProvisioner | undefined;
  #hasAnswered = false;
  #wasStartedOnRequest = false;
  #introduction = new Introduction();
  /** The cells of the provisioners before this one, which had other interpreters. */
  #earlierCells: Notebook["cells"] = [];
  readonly #undoneCells = new Set<number>();
  /** A notebook has an error for these, as Jupyter would, but the model was told that they succeeded. */
  readonly #cleanExits = new Set<number>();
  readonly #exported: string[] = [];

  /** Python starts as soon as `cwd` is known. */
  constructor(cwd: Promise<string>, options: IpythonKernelProvisionerOptions) {
    this.#options = { ...options, history: true };
    this.description = describeKernel(this.#options);
    this.#cwd = cwd;
    this.#provisioner().then((python) => python.prewarm(), logging("make a provisioner"));
  }

  /** `seconds` can only lower the server's own limit. */
  cell(code: string, seconds?: number): Task {
    let outputs: CellOutputs | undefined;
    const timeoutMs = seconds && Math.min(Math.ceil(seconds * 1000), this.#options.timeoutMs || Infinity);
    const task = this.#task("cell", async (client, signal, show) => {
      outputs = new CellOutputs(client.outputFolder);
      const options = { signal, timeoutMs, reportChanges: true, reportFiles: true, ...outputs.listeners(show) };
      try {
        const result = await whenUnblocked(await this.#provisioner(), () => client.execute(code, options), signal);
        // The reply of `restart`, or the line about a resume, has reported this already.
        if (result.restart?.reason === "requested") delete result.restart;
        if (result.status === "error" && hasSucceeded(result)) this.#cleanExits.add(result.executionCount);
        return outputs.finish(result);
      } finally {
        outputs.close();
      }
    });
    return { ...task, takeOutput: () => outputs?.take() };
  }

  /** What has been printed since the last cell. It first waits up to `ms` for the background jobs to end. */
  async background(ms: number, signal: AbortSignal): Promise<Reply> {
    const client = this.#python?.manager as Client | undefined;
    if (!client) return say("Nothing is running.");
    const until = performance.now() + ms;
    let jobs = await jobsOf(client);
    while (jobs.length > 0 && performance.now() < until && !signal.aborted) {
      await sleep(Math.min(JOBS_POLL_MS, until - performance.now()));
      jobs = await jobsOf(client);
    }
    // The reply to a cancelled call is dropped, and the output with it.
    if (signal.aborted) return refuse("Cancelled.");
    const printed = await client.takeBackgroundOutput();
    const reports = await ask(client, "report_jobs");
    const state = jobs.length > 0 ? `No cell is running. In the background: ${listOf(jobs)}.` : "Nothing is running.";
    const output = printed ? [{ ...(await formatForTool(printed)), isError: false }] : [];
    return joinReplies(...output, ...reports.map(say), say(state));
  }

  variables(): Task {
    const task = this.#task("listing of variables", async (client, signal) => {
      const all = await client.variables(signal);
      const lines = all.slice(0, MAX_VARIABLES).map(({ name, type, summary }) => `${name} (${type}): ${summary}`);
      if (all.length > lines.length) lines.push(`... and ${all.length - lines.length} more; \`%who\` names them all`);
      return say(lines.join("\n") || "There are no variables.");
    });
    // Clients call a read-only tool without asking, so it must not be what runs a project's own environment.
    const run: Task["run"] = async (signal, show) =>
      this.#wasStartedOnRequest || (await (await this.#provisioner()).listNamespaceNames(signal))
        ? task.run(signal, show)
        : say("Python has not started yet. The first cell starts it.");
    return { ...task, run };
  }

  undo(cells: number | undefined, to: number | undefined): Task {
    return this.#task("undo", async (client) => {
      if (cells !== undefined && to !== undefined) return refuse("Give either `cells` or `to`.");
      const before = await client.checkpoints();
      if (to && !before.some(({ cell }) => cell === to)) {
        return refuse(`Cell ${to} is not kept. These are: ${before.map(({ cell }) => cell).join(", ") || "none"}.`);
      }
      const jobs = await jobsOf(client);
      const undone = await (to === undefined ? client.undo(cells) : client.checkout(to));
      const left = await jobsOf(client);
      const outcome = describeUndo(undone) + describeEnded(jobs.filter((job) => !left.includes(job)));
      const after = await client.checkpoints();
      for (const { cell, undone } of after) this.#undoneCells[undone ? "add" : "delete"](cell);
      return say([outcome, ...describeMove(before, after)].join("\n"));
    });
  }

  install(packages: string[]): Task {
    return this.#task("install", async (client, signal) => {
      if (this.#options.sandbox) checkPackagesByName(packages, "packages");
      const { added, needsRestart } = await client.install(packages, { signal });
      const outcome = added.length > 0 ? `Installed ${listOf(added)}.` : "Those are installed already.";
      if (needsRestart.length === 0) return say(outcome);
      return say(`${outcome} Call \`restart\` to replace the imported version of ${listOf(needsRestart)}.`);
    });
  }

  restart(clear: boolean, interpreter: string | undefined): Task {
    return this.#task("restart", async (client) => {
      const isVersion = /^\d+(\.\d+){0,2}t?$/.test(interpreter ?? "");
      // The host runs an interpreter to find out what the sandbox must show of it.
      if (interpreter && !isVersion && this.#options.sandbox)
        return refuse("In a sandbox, `python` must be a version.");
      const jobs = await jobsOf(client);
      if (interpreter) {
        const python = isPath(interpreter) ? resolve(await this.#cwd, interpreter) : interpreter;
        client = await this.#switchTo(
          isVersion ? { pythonVersion: interpreter } : { python, pythonVersion: undefined },
        );
      }
      // Clear with a cell, so that it can be undone.
      if (clear) await client.execute("%reset -f");
      if (clear || !interpreter) await client.restart();
      return say(`The kernel has restarted. ${describeRestore(this.#python?.lastRestore)}${describeEnded(jobs)}`);
    });
  }

  exportNotebook(path: string): Task {
    return this.#task("export", async (client, signal) => {
      const notebook = await (await this.#provisioner()).exportNotebook();
      const cells = [...this.#earlierCells, ...notebook.cells]
        .filter((cell) => !this.#undoneCells.has(cell.execution_count))
        .map((cell, index) => ({ ...cell, id: `cell-${index + 1}` }));
      const raised = cells.filter(({ outputs }) => outputs.some(({ output_type }) => output_type === "error"));
      // With this tag, Jupyter goes on after the cell when it runs them all.
      for (const cell of raised) cell.metadata = { tags: ["raises-exception"] };
      const failed = raised.map((cell) => cell.execution_count).filter((count) => !this.#cleanExits.has(count));
      const failures = failed.length > 0 ? ` These had failed: ${failed.join(", ")}.` : "";
      const file = { path, text: JSON.stringify({ ...notebook, cells }, null, 1), replaceable: this.#exported };
      this.#exported.push(await client.invoke<string>("kernel.for_tools.write_file", file, { signal }));
      return say(
        `Wrote ${cells.length} ${cells.length === 1 ? "cell" : "cells"} to ${this.#exported.at(-1)}.${failures}`,
      );
    });
  }

  async dispose(snapshot: boolean): Promise<void> {
    await this.#python?.dispose({ snapshot });
  }

  async #provisioner(): Promise<IpythonKernelProvisioner> {
    const cwd = await this.#cwd;
    this.#python ??= new IpythonKernelProvisioner(cwd, this.#options);
    return this.#python;
  }

  /** Moves the variables to another interpreter. If that cannot start, nothing has changed. */
  async #switchTo(interpreter: IpythonKernelProvisionerOptions): Promise<Client> {
    const old = await this.#provisioner();
    const fork = await old.fork({ ...interpreter, reseed: false });
    this.#earlierCells = [...this.#earlierCells, ...(await old.exportNotebook()).cells];
    this.#options = { ...this.#options, ...interpreter };
    [this.#python, this.#introduction] = [fork, new Introduction()];
    await old.dispose();
    // A fork cannot have the folder, so there it has only shown that the interpreter works.
    if (this.#options.snapshotDir) {
      await fork.dispose({ snapshot: false });
      this.#python = undefined;
    }
    return this.#client();
  }

  /** Starts Python first. The first reply also names it, and lists what came from an earlier server's snapshot. */
  #task(noun: string, work: Work): Task {
    const run: Task["run"] = async (signal, show) => {
      const python = await this.#provisioner();
      this.#wasStartedOnRequest = true;
      const client = (await python.ensure((stage) => show(`${stage}\n`), signal)) as Client;
      const resumed = this.#hasAnswered ? undefined : python.lastRestore;
      const first = this.#introduction;
      let introduction = await first.take(client);
      const reply = await work(client, signal, show);
      this.#hasAnswered = true;
      if (this.#introduction !== first) introduction = await this.#introduction.take(await this.#client());
      const lines = [introduction, resumed && `[resumed] ${describeRestore(resumed)}`];
      return joinReplies(...lines.flatMap((line) => (line ? say(line) : [])), reply);
    };
    return { noun, run };
  }

  async #client(): Promise<Client> {
    return (await (await this.#provisioner()).ensure()) as Client;
  }
}

/** A kernel that is too busy to answer has nothing to list. */
async function ask(client: Client, list: "background_jobs" | "report_jobs"): Promise<string[]> {
  const asking = withDeadline(2000, (signal) =>
    client.invoke<string[] | null>(`kernel.for_tools.${list}`, null, { signal }),
  );
  return (await asking.catch(logging("list the background jobs"))) ?? [];
}

const jobsOf = (client: Client): Promise<string[]> => ask(client, "background_jobs");

const describeEnded = (jobs: string[]): string =>
  jobs.length > 0 ? ` Background jobs that were ended: ${listOf(jobs)}.` : "";

function describeRestore(restore: RestoreResult | undefined): string {
  const { restored = [], failed = [] } = restore ?? {};
  const kept = restored.length > 0 ? `Restored: ${listOf(restored)}.` : "There are no variables.";
  if (failed.length === 0) return kept;
  const lost = listOf(failed.map(({ name, reason }) => `${name} (${reason})`));
  return `${kept} Lost: ${lost}. What only failed to load is tried again at each restart.`;
}
