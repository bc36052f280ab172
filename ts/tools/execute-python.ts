import { argumentsOf } from "../common/arguments.js";
import { textBlock } from "../common/blocks.js";
import * as check from "../common/checks.js";
import { TOOL_TIMEOUT_MS } from "../common/defaults.js";
import { shutDownError } from "../common/errors.js";
import { messageFor } from "../common/explanation.js";
import { type ExecuteResult, type KernelExecuteResult, PythonKernel, type RestartReason } from "../index.js";
import { checkPackages, checkPackagesByName, checkVersion } from "../kernel/packages.js";
import { neverRan } from "../kernel/result.js";
import { describeConfinement, describeTimeout } from "./description.js";
import type {
  ExecutePythonToolDefinition,
  ExecutePythonToolInput,
  ExecutePythonToolOptions,
  ExecutePythonToolResult,
} from "./execute-python-types.js";
import { Introduction } from "./introduction.js";
import { noteSurvival, withPreface } from "./notices.js";

const argumentChecks = {
  packages: checkPackages,
  python_version: checkVersion,
  python_executable: check.path,
  timeout: check.numberFrom(0, "seconds"),
  reset: check.boolean,
};

/** The host and uv would run any interpreter that is named by its path, and fetch any package, outside the sandbox. */
const sandboxedChecks = {
  ...argumentChecks,
  packages: checkPackagesByName,
  python_version: check.expecting(
    'a version, such as "3.12"',
    (value) => typeof value === "string" && /^\d+(\.\d+){0,2}t?$/.test(value),
  ),
  python_executable: check.absent("left out, since cells run in a sandbox. `python_version` can choose an interpreter"),
};

const checkNoExecutable = check.absent("left out when `python_version` is given");

const CAUSES: Record<RestartReason, string> = {
  packages: "to add packages",
  pythonVersion: "to change the Python version",
  pythonExecutable: "to change the interpreter",
  reset: "because `reset` was set",
  crash: "because the last one died",
};

/** The `execute_python` tool, whose calls each name their packages and interpreter. Nothing starts until the first. */
export function createExecutePythonTool(options: ExecutePythonToolOptions): ExecutePythonToolDefinition {
  const kernel = new PythonKernel(options);
  const readArguments = argumentsOf<ExecutePythonToolInput>(options.sandbox ? sandboxedChecks : argumentChecks);
  const usualSeconds = (options.timeoutMs ?? TOOL_TIMEOUT_MS) / 1000;
  let introduction = new Introduction();
  let disposal: Promise<void> | undefined;
  const dispose = () => {
    disposal ??= kernel.shutdown().then(() => {});
    return disposal;
  };

  return {
    name: "execute_python",
    label: "Python",
    description: describe(options),
    promptSnippet: "Run Python in a persistent kernel, with the packages that you name",
    executionMode: "sequential",
    parameters: parameters(describeTimeout(usualSeconds * 1000, options.maxTimeoutMs)),
    async execute(_toolCallId, params, signal, onUpdate) {
      const { code, packages, python_version, python_executable, timeout, reset } = readArguments(params);
      if (python_version) checkNoExecutable(python_executable, "python_executable");
      if (disposal) throw shutDownError();

      const update = (status: "starting" | "ok") =>
        onUpdate && ((text: string) => onUpdate({ content: [textBlock(text)], details: { status } }));
      let ran: Ran | undefined;
      let opening: string | undefined;
      let startError: Error | undefined;
      const result = await kernel.executeObserved(
        {
          code,
          packages,
          pythonVersion: python_version,
          pythonExecutable: python_executable,
          reset,
          signal,
          timeoutMs: (timeout ?? usualSeconds) * 1000,
          onChunk: update("ok"),
        },
        {
          onProgress: update("starting"),
          async onReady(client, restartReason) {
            if (restartReason?.startsWith("python")) introduction = new Introduction();
            opening = await introduction.take(client);
          },
          onCell(cell, warning) {
            ran = { cell, warning };
          },
          onStartError(error) {
            startError = error;
          },
        },
      );
      return toResult(result, ran, startError, opening);
    },
    kernel,
    dispose,
    [Symbol.asyncDispose]: dispose,
  };
}

function describe(options: ExecutePythonToolOptions): string {
  return [
    "Run Python in a persistent kernel. Variables, imports and functions stay between calls. The result has what was " +
      "printed, the value of a final expression, and any figures as images. `await` works at the top level.",
    options.install === false
      ? "No package can be added, so leave `packages` out."
      : options.keepState
        ? "Name what you need in `packages`. New ones are installed without losing any variables."
        : "Name what you need in `packages`, as early as you can: a new one restarts the kernel, which loses its variables.",
    "Packages stay until a `reset`. Another interpreter restarts the kernel too, and stays until you name a different one.",
    ...describeConfinement(options),
  ].join("\n\n");
}

function parameters(timeouts: string): ExecutePythonToolDefinition["parameters"] {
  const seconds = `Seconds before the cell is interrupted: ${timeouts}. Installs do not count.`;
  return {
    type: "object",
    properties: {
      code: { type: "string", description: "The Python code to run." },
      packages: { type: "array", items: { type: "string" }, description: 'Requirements, such as "pandas>=2".' },
      python_version: { type: "string", description: 'A version, such as "3.12". Not with `python_executable`.' },
      python_executable: { type: "string", description: "The path of an interpreter. Not with `python_version`." },
      timeout: { type: "number", minimum: 0, description: seconds },
      reset: { type: "boolean", description: "Start with no variables, and with only this call's `packages`." },
    },
    required: ["code"],
  };
}

/** A call that got as far as its cell. */
interface Ran {
  cell: ExecuteResult;
  warning: string;
}

async function toResult(
  result: KernelExecuteResult,
  ran: Ran | undefined,
  startError: Error | undefined,
  opening: string | undefined,
): Promise<ExecutePythonToolResult> {
  const { restartReason, addedPackages, exitCode, cancelled, kernelKilled } = result;
  const isAborted = ran ? ran.cell.status === "aborted" : cancelled;
  // By the exit code, so that `sys.exit(0)` is a success, as it is in a script.
  const status = isAborted ? "aborted" : exitCode === 0 ? "ok" : "error";
  if (ran) noteSurvival(ran.cell, !kernelKilled);
  const notices = [
    opening,
    !ran && `[state] The code did not run. ${kernelKilled ? "No kernel is running." : "Nothing has changed."}`,
    restartReason &&
      `[state] The kernel was restarted ${CAUSES[restartReason]}. Earlier variables and imports are gone.`,
    addedPackages.length > 0 && `[packages] Added ${addedPackages.join(", ")}.`,
    ran?.warning,
  ];
  const { text, images } = await withPreface(notices, ran?.cell ?? asFailedCell(startError));
  return { content: [textBlock(text), ...images], details: { ...result, status }, isError: status !== "ok" };
}

/** Presents a failed start as a cell, so that uv's account of a failed build is held to the same budget. */
function asFailedCell(error: Error | undefined): ExecuteResult {
  if (!error) return neverRan();
  const names = { python: "`python_executable`", pythonVersion: "`python_version`" };
  const data = { "text/plain": `StartupError: ${messageFor(error, names)}` };
  return { ...neverRan(), status: "error", outputs: [{ type: "stream", name: "stderr", data }] };
}
