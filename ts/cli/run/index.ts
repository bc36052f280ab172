import { dirname, resolve } from "node:path";
import { type ExecuteOptions, IpythonKernelProvisioner, type RestoreResult } from "../../index.js";
import type { Command } from "../command.js";
import { UsageError } from "../errors.js";
import { kernelFlags, kernelSetup } from "../kernel-flags.js";
import { stderr, stdout } from "../streams.js";
import { type Ending, endingOf, statusOfSignal } from "./failure.js";
import { readSource, type Source, type SourceCell } from "./source.js";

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
    const python = new IpythonKernelProvisioner(cwd, {
      ...options,
      maxOutputChars: MAX_OUTPUT_CHARS,
      bootstrapCode: asProgram(source, args),
      onRestore: reportLosses,
    });

    const stop = new AbortController();
    for (const { closed } of [stdout, stderr]) closed.addEventListener("abort", () => stop.abort());
    // A second Ctrl-C finds no listener and ends this process, and with it the kernel.
    process.once("SIGINT", () => stop.abort());
    try {
      const ending = await runCells(python, source, stop.signal);
      const { status, message } = endingOfOutput() ?? ending;
      if (message) stderr.write(`${message}\n`);
      return status;
    } finally {
      await python.dispose();
    }
  },
};

async function runCells(python: IpythonKernelProvisioner, source: Source, signal: AbortSignal): Promise<Ending> {
  const options: ExecuteOptions = {
    signal,
    onStream: (chunk, name) => (name === "stdout" ? stdout : stderr).write(chunk),
    onDisplay: ({ data }) => stdout.write(`${data["text/plain"]}\n`),
  };
  const ran = new Map<number, SourceCell>();
  for (const cell of source.cells) {
    const result = await python.execute(cell.code, options);
    // A cell that never began repeats the count of the one before it.
    if (!ran.has(result.executionCount)) ran.set(result.executionCount, cell);
    if (result.backgroundOutput) stdout.write(result.backgroundOutput);
    if (result.result !== undefined) stdout.write(`${result.result}\n`);
    if (result.status !== "ok") return endingOf(result, source, cell, ran);
  }
  return { status: 0 };
}

/** How the run ends if its output could not be written. That takes precedence over the cell's own status. */
function endingOfOutput(): Ending | undefined {
  const error: NodeJS.ErrnoException | undefined = stdout.closed.reason ?? stderr.closed.reason;
  if (!error) return undefined;
  if (error.code === "EPIPE" || error.code === "ECONNRESET") return { status: statusOfSignal("SIGPIPE") };
  return { status: 1, message: `Cannot write the output: ${error.message}\n\nhint: check where it is redirected to` };
}

/** Python that gives the cells what a program expects: its arguments, its neighbouring modules and its own path. */
function asProgram({ path, kind }: Source, args: string[]): string {
  const file = resolve(path);
  return [
    `__import__("sys").argv = ${JSON.stringify([path, ...args])}`,
    `__import__("sys").path.insert(0, ${JSON.stringify(dirname(file))})`,
    kind === "script" ? `__file__ = ${JSON.stringify(file)}` : "",
  ].join("\n");
}

function reportLosses({ failed }: RestoreResult): void {
  for (const { name, reason } of failed) stderr.write(`warning: \`${name}\` was not restored: ${reason}\n`);
}
