import * as check from "../common/checks.js";
import { LONGEST_TIMER_MS } from "../common/waiting.js";
import { toJson } from "../values/json.js";
import { type HostRequestHandlers, own } from "./handlers.js";

/** What is used of the MCP SDK's `Client`. */
export interface McpClient {
  /** Gives one page. It is called again for as long as there is a `nextCursor`. */
  listTools(
    params?: { cursor?: string },
    options?: { signal?: AbortSignal },
  ): Promise<{ tools: unknown[]; nextCursor?: string | undefined }>;
  /** Runs a tool on the server. It is given the host call's signal, and the longest timeout that a timer allows. */
  callTool(
    params: { name: string; arguments?: Record<string, unknown> },
    resultSchema?: undefined,
    options?: { signal?: AbortSignal; timeout?: number },
  ): Promise<unknown>;
}

const checkClients = check.recordOf(
  check.expecting(
    "a connected MCP client",
    (client) => check.isObject(client) && typeof client.callTool === "function",
  ),
);

/** The handlers behind Python's `mcp.list_tools` and `mcp.call_tool`, from connected clients by server name. */
export function mcpHandlers(clients: Readonly<Record<string, McpClient>>): HostRequestHandlers {
  checkClients(clients, "clients");
  const clientOf = (server: string) => {
    const client = own(clients, server);
    if (client) return client;
    throw new Error(`there is no MCP server ${JSON.stringify(server)} (known: ${Object.keys(clients).join(", ")})`);
  };
  return {
    async "mcp.list_tools"({ server }, { signal }) {
      const tools: unknown[] = [];
      let cursor: string | undefined;
      do {
        const page = await clientOf(server).listTools(cursor ? { cursor } : undefined, { signal });
        tools.push(...page.tools);
        cursor = page.nextCursor;
      } while (cursor);
      return { tools };
    },
    // A host call has no time limit of its own, but the SDK's default is a minute.
    "mcp.call_tool": ({ server, tool, arguments: args }, { signal }) =>
      clientOf(server).callTool({ name: tool, arguments: JSON.parse(toJson(args)) }, undefined, {
        signal,
        timeout: LONGEST_TIMER_MS,
      }),
  };
}
