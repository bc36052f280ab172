import type { McpServer, ServerContext } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { Task } from "./job.js";
import type { Kernel } from "./kernel.js";
import type { Roots } from "./roots.js";
import type { CallScheduler } from "./scheduler.js";

const MAX_SECONDS = 1_000_000;

/** Refuses any other argument, or the model would believe that it took effect. */
function argumentsOf<Shape extends z.ZodRawShape>(shape: Shape) {
  const names = Object.keys(shape).join(", ");
  const known = names ? `This tool takes only: ${names}` : "This tool takes none";
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys" ? `No such argument: ${issue.keys.join(", ")}. ${known}` : undefined,
  });
}

/** A tool with no schema would skip the asynchronous check of arguments, and overtake a call sent before it. */
const NO_ARGUMENTS = argumentsOf({});

/** `roots` is given if the client is to choose the working directory. */
export function registerTools(server: McpServer, scheduler: CallScheduler, kernel: Kernel, roots?: Roots): void {
  const start = (task: Task, context: ServerContext) =>
    roots?.askInCall(server, context) ?? scheduler.start(task, context);

  server.registerTool(
    "python",
    {
      title: "Run Python",
      description: `${kernel.description}\nA long cell returns its output so far and goes on: follow it with \`wait\` or \`stop\`.`,
      inputSchema: argumentsOf({
        code: z.string().describe("The cell's Python source"),
        timeout: z.number().positive().max(MAX_SECONDS).optional().describe("Seconds before it is interrupted"),
      }),
    },
    ({ code, timeout }, context) => start(kernel.cell(code, timeout), context),
  );

  server.registerTool(
    "wait",
    {
      title: "Wait for the running cell",
      description: "Get the new output or the result of what is still running, or else of background jobs.",
      inputSchema: argumentsOf({ seconds: z.number().min(0).optional().describe("The longest to wait") }),
      annotations: { readOnlyHint: true, openWorldHint: false },
    },
    ({ seconds }, context) => scheduler.wait(context, seconds, (ms) => kernel.background(ms, context.mcpReq.signal)),
  );

  server.registerTool(
    "stop",
    {
      title: "Stop the running cell",
      description: "Interrupt the cell or install that is running, and get the rest of its output. Variables stay.",
      inputSchema: NO_ARGUMENTS,
      annotations: { idempotentHint: true, openWorldHint: false },
    },
    (_, context) => scheduler.stop(context),
  );

  server.registerTool(
    "variables",
    {
      title: "List variables",
      description: "List the kernel's variables, each with its type and its shape, columns, length or short value.",
      inputSchema: NO_ARGUMENTS,
      annotations: { readOnlyHint: true, openWorldHint: false },
    },
    (_, context) => start(kernel.variables(), context),
  );

  server.registerTool(
    "undo",
    {
      title: "Undo cells",
      description: "Put the kernel back as it was before the last cells. Files and other effects are not undone.",
      inputSchema: argumentsOf({
        cells: z.int().min(1).max(1000).optional().describe("How many to undo: 1 by default"),
        to: z.int().min(0).max(1e9).optional().describe("Instead, go to the state after the cell of this number"),
      }),
      annotations: { openWorldHint: false },
    },
    ({ cells, to }, context) => start(kernel.undo(cells, to), context),
  );

  server.registerTool(
    "install",
    {
      title: "Install packages",
      description: "Install Python packages for this kernel only. Variables stay.",
      inputSchema: argumentsOf({ packages: z.array(z.string()).min(1).describe("Requirements, such as `pandas>=2`") }),
      annotations: { destructiveHint: false, idempotentHint: true },
    },
    ({ packages }, context) => start(kernel.install(packages), context),
  );

  server.registerTool(
    "restart",
    {
      title: "Restart Python",
      description:
        "Stop whatever is running and start a new Python process, which imports its modules afresh. " +
        "Installed packages stay, and so do the variables that can be saved.",
      inputSchema: argumentsOf({
        clear: z.boolean().default(false).describe("Drop all variables too"),
        python: z.string().min(1).optional().describe("Another interpreter: a path, or a version such as 3.12"),
      }),
      annotations: { openWorldHint: false },
    },
    ({ clear, python }, context) => {
      scheduler.stopAll();
      return start(kernel.restart(clear, python), context);
    },
  );

  server.registerTool(
    "export",
    {
      title: "Export a notebook",
      description: "Write the cells so far, less those undone, to a Jupyter notebook with their outputs.",
      inputSchema: argumentsOf({ path: z.string().endsWith(".ipynb").describe("A new file") }),
      annotations: { destructiveHint: false, openWorldHint: false },
    },
    ({ path }, context) => start(kernel.exportNotebook(path), context),
  );
}
