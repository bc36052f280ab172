import type { IpythonKernelProvisionerOptions, SandboxOptions } from "../index.js";
import { RLM_DESCRIPTIONS } from "../rlm/tool.js";

const basics = (sendsImages: boolean) =>
  "Run Python in a persistent kernel. Variables, imports and functions stay for later calls. " +
  `You get what the cell prints, the value of its last expression, ${sendsImages ? "and its figures as images" : "but not its figures"}. ` +
  "Top-level `await` works, and so do `!command`, `await bash(command)` and the common IPython magics.";

/** What a cell can call, by the handler that answers it. */
const BY_HANDLER = {
  completion: "`completion(prompt)` asks a model.",
  agent: "`agent(prompt)` runs a subagent.",
  "mcp.call_tool":
    "`await mcp.list_tools(server)` and `await mcp.call_tool(server, tool, arguments)` reach MCP servers.",
  ...RLM_DESCRIPTIONS,
};

function describeSandbox(sandbox: true | SandboxOptions, canInstall: boolean): string {
  const { read = [], write = [], network = false } = sandbox === true ? {} : sandbox;
  return [
    `Cells run in a sandbox. They can write only in ${["the working directory", ...write].join(", ")} and a private /tmp.`,
    read.length > 0 && `They can also read ${read.join(", ")}.`,
    network
      ? "They can use the network."
      : `They have no network${canInstall ? ", but `%pip install` works for wheels, by name" : ""}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

const describeLimit = (bytes: number): string =>
  `A cell that takes the kernel and its child processes past ${Math.round(bytes / 2 ** 20)} MiB is stopped with MemoryError.`;

/** A line each for the sandbox and the limits, if there are any. */
export function describeConfinement({ sandbox, limits, install }: IpythonKernelProvisionerOptions): string[] {
  return [
    ...(sandbox ? [describeSandbox(sandbox, install !== false)] : []),
    ...(limits?.memoryBytes ? [describeLimit(limits.memoryBytes)] : []),
    ...(limits?.processes === undefined ? [] : [`At most ${limits.processes} child processes may run at once.`]),
  ];
}

/** What a model may give as a timeout in seconds. */
export function describeTimeout(usualMs: number, maxMs = Number.POSITIVE_INFINITY): string {
  if (maxMs === Number.POSITIVE_INFINITY) return `${usualMs / 1000} by default, 0 for no limit`;
  return `${Math.min(usualMs || maxMs, maxMs) / 1000} by default, ${maxMs / 1000} at most`;
}

/** Tells a model what a kernel with these options offers, and nothing that it lacks. */
export function describeKernel(options: IpythonKernelProvisionerOptions, sendsImages = true): string {
  const { hostHandlers = {}, packages = [], pythonSkills = [] } = options;
  const tools = Object.entries(options.tools ?? {}).flatMap(([name, tool]) => (tool && !/^__/.test(name) ? name : []));
  const answers = (type: string) => hostHandlers[type] ?? (type === "agent" && options.tools?.__agent__);
  const named = tools.length > 0 ? ` (${tools.join(", ")}); \`help(tool.NAME)\` describes one` : "";
  return [
    basics(sendsImages),
    !options.launcher && options.install !== false && "`%pip install` adds packages.",
    packages.length > 0 && `Installed: ${packages.join(", ")}.`,
    pythonSkills.length > 0 && `Imported already: ${pythonSkills.map((skill) => skill.importName).join(", ")}.`,
    (named || hostHandlers["tool.call"]) && `\`tool.NAME(key=value)\` calls one of your other tools${named}.`,
    ...Object.entries(BY_HANDLER).map(([type, line]) => answers(type) && line),
    (options.snapshotDir || options.history) && "Variables survive a crash of the kernel.",
    ...describeConfinement(options),
  ]
    .filter(Boolean)
    .join("\n");
}
