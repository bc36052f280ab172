import { IpythonKernelProvisioner, type RestoreResult, type StreamName } from "../../index.js";
import { type AdapterExecuteOptions, onBytes } from "../../kernel/client.js";
import { textOf } from "../../report/format.js";
import type { Command } from "../command.js";
import { UsageError } from "../errors.js";
import { kernelFlags, kernelSetup } from "../kernel-flags.js";
import { stderr, stdout } from "../streams.js";
import { type Ending, endingOf } from "./failure.js";
import { decodeInKernel, EXIT_STEPS, Stdin, startCode } from "./program.js";
import { cellsOf, readSource, type Source, type SourceCell } from "./source.js";

/** Bounds a cell's final value and its traceback. What it prints is streamed whole. */
const MAX_OUTPUT_CHARS = 1 << 22;

export const run: Command = {
  name: "run",
  summary: "Run a .py file (in cells, split at `# %%`) or an .ipynb notebook",
  operands: "FILE [ARGUMENT ...]",
  flags: kernelFlags,

  async main(values, [path, ...args]) {
    if (!path) throw new UsageError("`run` needs a file", "write `ipython-provisioner run analysis.py`");
    const { cwd, options } = kernelSetup(values);
    const source = readSource(path);
    const stdin = new Stdin();
    const python = new IpythonKernelProvisioner(cwd, {
      ...options,
      maxOutputChars: MAX_OUTPUT_CHARS,
      bootstrapCode: startCode(source, args),
      hostHandlers: stdin.handlers,
      onRestore: reportLosses,
    });

    const stop = new AbortController();
    for (const { closed } of [stdout, stderr]) closed.addEventListener("abort", () => stop.abort());
    // A second Ctrl-C finds no listener and ends this process, and with it the kernel.
    process.once("SIGINT", () => stop.abort());
    try {
      // Exit handlers would close what the snapshot is about to save.
      const ending = await runCells(python, source, stop.signal, !options.snapshotDir);
      const { status, message } = endingOfOutput() ?? ending;
      if (message) stderr.write(`${message}\n`);
      return status;
    } finally {
      stdin.close();
      await python.dispose();
    }
  },
};

/** With `finishes`, the program then ends as it would in Python, unless it was stopped or its kernel is gone. */
async function runCells(
  python: IpythonKernelProvisioner,
  source: Source,
  signal: AbortSignal,
  finishes: boolean,
): Promise<Ending> {
  const pass = (chunk: string | Buffer, name: StreamName) => (name === "stdout" ? stdout : stderr).write(chunk);
  const options: AdapterExecuteOptions = {
    signal,
    onStream: pass,
    [onBytes]: pass,
    onDisplay: ({ data }) => stdout.write(`${textOf(data)}\n`),
  };
  const execute = async (code: string) => {
    const result = await python.execute(code, options);
    if (result.backgroundOutput) stdout.write(result.backgroundOutput);
    return result;
  };
  const cells = source.cells ?? cellsOf(source, await decodeInKernel(python, source));
  const ran = new Map<number, SourceCell>();
  for (const cell of cells) {
    // Within the script's own cell, what its threads print keeps its stream and its order.
    const finishesInCell = finishes && cell.isWholeScript && !/^%%/m.test(cell.code);
    const result = await execute(finishesInCell ? [cell.code, ...EXIT_STEPS].join("\n") : cell.code);
    // A cell that never began repeats the count of the one before it.
    if (!ran.has(result.executionCount)) ran.set(result.executionCount, cell);
    if (result.result !== undefined && !cell.isWholeScript) stdout.write(`${result.result}\n`);
    if (result.status === "ok" && cell !== cells.at(-1)) continue;

    const ending = result.status === "ok" ? { status: 0 } : endingOf(result, source, cell, ran);
    if (!finishes || result.status === "aborted" || result.kernelExit) return ending;
    // A thread may never end, and the error must not wait for it.
    if (ending.message) stderr.write(`${ending.message}\n`);
    // A cell for each, since what the threads print comes only with a cell's result.
    for (const step of EXIT_STEPS) {
      const exiting = await execute(step);
      if (exiting.status !== "ok") return endingOf(exiting, source, cell, ran);
    }
    return { status: ending.status };
  }
  return { status: 0 };
}

/** What a shell reports for a process that SIGPIPE ended. Windows has no such signal to look up. */
const BROKEN_PIPE = 141;

/** How the run ends if its output could not be written. That takes precedence over the cell's own status. */
function endingOfOutput(): Ending | undefined {
  const error: NodeJS.ErrnoException | undefined = stdout.closed.reason ?? stderr.closed.reason;
  if (!error) return undefined;
  if (error.code === "EPIPE" || error.code === "ECONNRESET") return { status: BROKEN_PIPE };
  return { status: 1, message: `Cannot write the output: ${error.message}\n\nhint: check where it is redirected to` };
}

function reportLosses({ failed }: RestoreResult): void {
  for (const { name, reason } of failed) stderr.write(`warning: \`${name}\` was not restored: ${reason}\n`);
}
