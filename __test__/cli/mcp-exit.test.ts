// The official client always closes stdin and then signals, so these speak the protocol themselves.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import {
  evaluate,
  hasFile,
  isAlive,
  lines,
  SLEEP_COMMAND,
  signalProcess,
  test,
  waitUntil,
  waitUntilGone,
} from "../support/index.js";
import { RunningCommand } from "./support.js";

const BUSY = lines(
  "import os, subprocess, time",
  "total = 42",
  `child = subprocess.Popen(${SLEEP_COMMAND}, start_new_session=True).pid`,
  'with open("draft", "w") as file: print([os.getpid(), os.getppid(), child], file=file)',
  'os.rename("draft", "pids")',
  "time.sleep(600)",
);

function send(server: RunningCommand, message: object): void {
  server.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
}

async function startBusy(dir: string, ...flags: string[]): Promise<{ server: RunningCommand; pids: number[] }> {
  const server = new RunningCommand(dir, ["mcp", ...flags]);
  const clientInfo = { name: "test", version: "1.0.0" };
  send(server, {
    id: 1,
    method: "initialize",
    params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo },
  });
  send(server, { method: "notifications/initialized" });
  send(server, { id: 2, method: "tools/call", params: { name: "python", arguments: { code: BUSY } } });
  await waitUntil(() => hasFile(dir, "pids"));
  const pids: number[] = JSON.parse(readFileSync(join(dir, "pids"), "utf8"));
  expect(pids.map(isAlive)).toEqual([true, true, true]);
  return { server, pids };
}

test.for([
  ["stdin closes", (server: RunningCommand): void => void server.child.stdin.end()],
  ["SIGTERM comes", (server: RunningCommand): void => signalProcess(server.child.pid, "SIGTERM")],
] as const)("when %s during a cell, the state is saved and nothing is left", async ([, end], { dir, provision }) => {
  const { server, pids } = await startBusy(dir, "--snapshot-dir", "state");
  end(server);
  expect(await server.ended).toMatchObject({ status: 0, stderr: "" });
  await waitUntilGone(...pids);
  expect(readdirSync(dir).filter((name) => name.startsWith("ipython-provisioner"))).toEqual([]);
  expect(await evaluate(provision({ snapshotDir: "state" }), "total")).toBe("42");
});

test("a killed server leaves no process", async ({ dir }) => {
  const { server, pids } = await startBusy(dir);
  signalProcess(server.child.pid, "SIGKILL");
  await waitUntilGone(...pids);
});

test("it exits if stdin closes before any message", async ({ dir }) => {
  const server = new RunningCommand(dir, ["mcp"]);
  server.child.stdin.end();
  expect(await server.ended).toEqual({ status: 0, stdout: "", stderr: "" });
});
