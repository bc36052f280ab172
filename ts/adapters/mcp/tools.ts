import type { McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { Kernel } from "./kernel.js";
import type { CallScheduler } from "./scheduler.js";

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

export function registerTools(server: McpServer, scheduler: CallScheduler, kernel: Kernel): void {
  server.registerTool(
    "python",
    {
      title: "Run Python",
      description: `${kernel.description}\nA long cell returns its output so far and goes on: follow it with \`wait\` or \`stop\`.`,
      inputSchema: argumentsOf({ code: z.string().describe("The cell's Python source") }),
    },
    ({ code }, context) => scheduler.start(kernel.cell(code), context),
  );

  server.registerTool(
    "wait",
    {
      title: "Wait for the running cell",
      description: "Wait for the cell or install that is still running, and get its new output or its result.",
      inputSchema: NO_ARGUMENTS,
      annotations: { readOnlyHint: true, openWorldHint: false },
    },
    (_, context) => scheduler.wait(context),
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
    (_, context) => scheduler.start(kernel.variables(), context),
  );

  server.registerTool(
    "undo",
    {
      title: "Undo cells",
      description: "Put the variables back as they were before the last cells. Files and other effects are not undone.",
      inputSchema: argumentsOf({ cells: z.int().min(1).max(1000).default(1).describe("How many cells to undo") }),
      annotations: { openWorldHint: false },
    },
    ({ cells }, context) => scheduler.start(kernel.undo(cells), context),
  );

  server.registerTool(
    "install",
    {
      title: "Install packages",
      description: "Install Python packages for this kernel only. Variables stay.",
      inputSchema: argumentsOf({ packages: z.array(z.string()).min(1).describe("Requirements, such as `pandas>=2`") }),
      annotations: { destructiveHint: false, idempotentHint: true },
    },
    ({ packages }, context) => scheduler.start(kernel.install(packages), context),
  );

  server.registerTool(
    "restart",
    {
      title: "Restart Python",
      description:
        "Stop whatever is running and start a new Python process, which imports its modules afresh. " +
        "Installed packages stay, and so do the variables that can be saved.",
      inputSchema: argumentsOf({ clear: z.boolean().default(false).describe("Drop all variables too") }),
      annotations: { openWorldHint: false },
    },
    ({ clear }, context) => {
      scheduler.stopAll();
      return scheduler.start(kernel.restart(clear), context);
    },
  );
}
