import { expect } from "vitest";
import { RunningCommand } from "../cli/support.js";
import { lines, test } from "../support/index.js";

/** In every cell's code, value, output and exception. */
const SECRET = "s3cr3t";

const CELLS = {
  assigns: lines(
    `token = "${SECRET}"`,
    "print(token)",
    "class Unsaveable:",
    "    def __reduce__(self): raise ValueError(token)",
    "unsaveable = Unsaveable()",
    "token",
  ),
  raises: `raise ValueError("${SECRET}")`,
  sleeps: lines("import time", `print("${SECRET}", flush=True)`, "time.sleep(600)"),
};

const SESSION = `
  const cells = ${JSON.stringify(CELLS)};
  const python = provision({ snapshotDir: "state" });
  const stop = new AbortController();
  const statuses = [
    await python.execute(cells.assigns),
    await python.execute(cells.raises),
    await python.execute(cells.sleeps, { signal: stop.signal, onStream: () => stop.abort() }),
  ].map((cell) => cell.status);
  await (await python.ensure()).snapshotState();
  await python.kill();
  report([...statuses, (await python.execute("token")).result]);
  await python.dispose();
`;

const ONE_CELL = `const python = provision(); await python.execute("1"); await python.dispose();`;

test("the log tells of a start, an interrupt, a save and a kill, and holds no code or value", async ({ startHost }) => {
  const host = startHost(SESSION, { env: { IPYTHON_PROVISIONER_LOG: "trace" } });
  expect(await host.next()).toEqual(["ok", "error", "aborted", `'${SECRET}'`]);
  expect(await host.exit).toEqual({ code: 0, signal: null });
  for (const event of [/starting a kernel/, /stopping a request.*Abort/, /: saved /, /kernel has ended.*Killed/]) {
    expect(host.stderr).toMatch(event);
  }
  expect(host.stderr).not.toMatch(new RegExp(`${SECRET}|import time`));
});

test.for(["", "off", "warn"])("with the setting %j, a healthy kernel logs nothing", async (level, { startHost }) => {
  const host = startHost(ONE_CELL, { env: { IPYTHON_PROVISIONER_LOG: level } });
  expect([(await host.exit).code, host.stderr]).toEqual([0, ""]);
});

test("a setting that is no level is named, with the choices", async ({ startHost }) => {
  const host = startHost(ONE_CELL, { env: { IPYTHON_PROVISIONER_LOG: "yes" } });
  expect((await host.exit).code).toBe(0);
  expect(host.stderr).toMatch(/^[^\n]*IPYTHON_PROVISIONER_LOG is "yes", not off, error, warn, info, debug[^\n]*\n$/);
});

test("a worker's own environment switches the log on", async ({ startHost }) => {
  const host = startHost(`
    import { isMainThread, Worker } from "node:worker_threads";
    const env = { ...process.env, IPYTHON_PROVISIONER_LOG: "info" };
    if (isMainThread) new Worker(new URL(import.meta.url), { env });
    else { ${ONE_CELL} }
  `);
  expect((await host.exit).code).toBe(0);
  expect(host.stderr).toContain("starting a kernel");
});

test("a log that cannot be written stops no cell", async ({ startHost }) => {
  const script = `const python = provision(); report((await python.execute("6 * 7")).result); await python.dispose();`;
  const host = startHost(script, { env: { IPYTHON_PROVISIONER_LOG: "debug" }, before: "exec 2</dev/null" });
  expect(await host.next()).toBe("42");
  expect((await host.exit).code).toBe(0);
});

test("an MCP server logs to stderr, and its stdout holds only the protocol", async ({ dir }) => {
  const server = new RunningCommand(dir, ["mcp"], { IPYTHON_PROVISIONER_LOG: "debug" });
  const clientInfo = { name: "test", version: "1.0.0" };
  for (const message of [
    { id: 1, method: "initialize", params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo } },
    { method: "notifications/initialized" },
    { id: 2, method: "tools/call", params: { name: "python", arguments: { code: `"${SECRET}"` } } },
  ]) {
    server.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }
  await server.printed(SECRET);
  server.child.stdin.end();
  const { stdout, stderr } = await server.ended;
  const messages = stdout.trimEnd().split("\n");
  expect(messages.map((line) => JSON.parse(line).id)).toEqual([1, 2]);
  expect(stderr).toContain("starting a kernel");
  expect(stderr).not.toContain(SECRET);
});
