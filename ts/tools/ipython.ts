import { ipythonCalls, targetOf } from "./ipython-calls.js";
import { provisionerFor } from "./ipython-options.js";
import type { IpythonTool, IpythonToolDefinition, IpythonToolOptions } from "./ipython-types.js";

/** The `ipython` tool. It starts nothing until its first call. */
export function createIpythonToolDefinition(cwd: string, options: IpythonToolOptions = {}): IpythonToolDefinition {
  const provisioner = provisionerFor(cwd, options);
  const dispose = async () => (options.provisioner ? undefined : provisioner.dispose());
  return {
    name: "ipython",
    label: "ipython",
    promptSnippet: "Run Python in a persistent kernel that keeps its variables between calls",
    executionMode: "sequential",
    ...ipythonCalls(targetOf(provisioner), options),
    provisioner,
    dispose,
    [Symbol.asyncDispose]: dispose,
  };
}

/** The same tool, for harnesses that pass no context, or something else in its place. */
export function createIpythonTool(cwd: string, options?: IpythonToolOptions): IpythonTool {
  const definition = createIpythonToolDefinition(cwd, options);
  return { ...definition, execute: (id, params, signal, onUpdate) => definition.execute(id, params, signal, onUpdate) };
}
