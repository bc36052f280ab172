import { expect } from "vitest";
import { test } from "../support/index.js";
import { Connection } from "./mcp-client.js";

test("every tool refuses an argument that it does not have, and does nothing", async ({ dir }) => {
  const server = await Connection.open(dir);
  await server.python("total = 7");
  const needed: Record<string, object> = { python: { code: "total = 0" }, install: { packages: ["six"] } };
  for (const { name } of (await server.client.listTools()).tools) {
    expect(await server.call(name, { ...needed[name], speed: 5 }), name).toMatchObject({
      isError: true,
      text: expect.stringContaining("No such argument: speed. This tool takes"),
    });
  }
  expect((await server.python("total")).text).toBe("7");
});
