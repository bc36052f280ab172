import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { mcpHandlers } from "ipython-provisioner";
import { expect, onTestFinished } from "vitest";
import * as z from "zod";
import { evaluate, failure, fetchValue, heldHandler, py, test } from "../support/index.js";

const IMAGE = { type: "image", mimeType: "image/png", data: "YWJj" } as const;
const text = (...texts: string[]) => ({ content: texts.map((text) => ({ type: "text" as const, text })) });

function calculator(): McpServer {
  const server = new McpServer({ name: "calculator", version: "1" });
  server.registerTool(
    "add",
    {
      description: "Add two numbers.",
      inputSchema: { a: z.number(), b: z.number() },
      outputSchema: { sum: z.number() },
    },
    ({ a, b }) => ({ ...text("ignored"), structuredContent: { sum: a + b } }),
  );
  server.registerTool("greet", {}, () => text("hello", "world"));
  server.registerTool("draw", {}, () => ({ content: [IMAGE] }));
  server.registerTool("refuse", {}, () => ({ ...text("not today"), isError: true }));
  server.registerTool("crash", {}, () => Promise.reject(new Error("out of paper")));
  return server;
}

async function connect(server: McpServer | Server): Promise<Client> {
  const [ours, theirs] = InMemoryTransport.createLinkedPair();
  const client = new Client({ name: "test", version: "1" });
  await Promise.all([server.connect(theirs), client.connect(ours)]);
  onTestFinished(() => client.close());
  return client;
}

const serving = async (server: McpServer | Server) => ({ hostHandlers: mcpHandlers({ calc: await connect(server) }) });

test("list_tools gives each tool's name, description and schema", async ({ provision }) => {
  const tools = await fetchValue<unknown[]>(provision(await serving(calculator())), "await mcp.list_tools('calc')");
  expect(tools).toHaveLength(5);
  expect(tools[0]).toMatchObject({
    name: "add",
    description: "Add two numbers.",
    inputSchema: { required: ["a", "b"] },
  });
});

test("list_tools reads every page", async ({ provision }) => {
  const server = new Server({ name: "paged", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, ({ params }) => ({
    tools: [{ name: params?.cursor ?? "first", inputSchema: { type: "object" } }],
    ...(params?.cursor ? {} : { nextCursor: "second" }),
  }));
  const names = "[each['name'] for each in await mcp.list_tools('calc')]";
  expect(await fetchValue(provision(await serving(server)), names)).toEqual(["first", "second"]);
});

test.for<[string, string, unknown]>([
  ["structured content", "'add', {'a': 1, 'b': 2}", { sum: 3 }],
  ["the text", "'greet'", "hello\nworld"],
  ["the blocks where there is no text", "'draw'", [IMAGE]],
])("call_tool returns %s", async ([, words, expected], { provision }) => {
  expect(await fetchValue(provision(await serving(calculator())), `await mcp.call_tool('calc', ${words})`)).toEqual(
    expected,
  );
});

test.for<[string, RegExp]>([
  ["'calc', 'refuse'", /^McpToolError: not today$/],
  ["'calc', 'crash'", /^McpToolError: out of paper$/],
  ["'calc', 'add', {'a': 'one'}", /^McpToolError: .*Invalid/],
  ["'calc', 'missing'", /^McpToolError: .*missing/],
  ["'nope', 'add'", /^RuntimeError: .*nope.*calc/s],
  ["'constructor', 'add'", /^RuntimeError: .*constructor.*calc/s],
])("call_tool(%s) raises", async ([words, message], { provision }) => {
  expect(await failure(provision(await serving(calculator())), `await mcp.call_tool(${words})`)).toMatch(message);
});

test("a tool's error can be caught as mcp.McpToolError", async ({ provision }) => {
  const code = py`
    try: await mcp.call_tool("calc", "refuse")
    except mcp.McpToolError as error: message = str(error)
    message
  `;
  expect(await evaluate(provision(await serving(calculator())), code)).toBe("'not today'");
});

test("a closed client is a RuntimeError", async ({ provision }) => {
  const calc = await connect(calculator());
  await calc.close();
  const python = provision({ hostHandlers: mcpHandlers({ calc }) });
  expect(await failure(python, "await mcp.list_tools('calc')")).toBe("RuntimeError: Not connected");
});

test("aborting the cell cancels the call on the server", async ({ provision }) => {
  const [server, held, stop] = [calculator(), heldHandler(), new AbortController()];
  server.registerTool("wait", {}, (context) => held.handler(null, context).then(() => text()));
  const done = provision(await serving(server)).execute("await mcp.call_tool('calc', 'wait')", { signal: stop.signal });
  await held.called();
  stop.abort();
  expect((await done).status).toBe("aborted");
  await held.signalled();
});
