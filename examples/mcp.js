// Talks to the MCP server as a host would. Run `npm test` once for the client, then `node examples/mcp.js`.
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

// Outside this checkout: { command: "node_modules/.bin/ipython-provisioner", args: ["mcp"] }
const args = [fileURLToPath(new URL("../dist/cli/main.js", import.meta.url)), "mcp"];
const client = new Client({ name: "example", version: "1.0.0" });
await client.connect(new StdioClientTransport({ command: process.execPath, args, env: process.env }));

async function call(name, input) {
  const { content } = await client.callTool({ name, arguments: input });
  console.log(`${name}: ${content[0].text}`);
}

await call("python", { code: "prices = [3, 4, 5]" });
await call("python", { code: "prices.clear()" });
await call("undo", { cells: 1 });
await call("python", { code: "sum(prices)" });
await client.close();
