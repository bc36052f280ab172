// What a model can steer: time limits, background jobs, the history, the interpreter and the folder.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { describe, expect } from "vitest";
import {
  IS_WINE,
  lines,
  NO_POSIX_SHELL,
  NO_SIGNALS,
  pyPath,
  pythonIn,
  SLEEPS,
  signalProcess,
  skipIf,
  sleep,
  test,
  waitForFile,
  writeFile,
} from "../support/index.js";
import { Connection, isRunning } from "./mcp-client.js";
import { cleanUps, MAIN } from "./support.js";

const CWD = "__import__('os').getcwd()";

test("the descriptions stay short", async ({ dir }) => {
  const { tools } = await (await Connection.open(dir)).client.listTools();
  const parts = tools.flatMap((tool) => [tool, ...Object.values(tool.inputSchema.properties ?? {})]);
  // No tokenizer needs more than a token for 3.5 characters of such prose.
  expect(parts.map((part) => (part as { description: string }).description).join(" ").length).toBeLessThan(600 * 3.5);
});

test.for([
  ["stops a cell", [], 0.2],
  ["cannot raise the server's limit", ["--timeout", "0.2"], 600],
] as const)("`timeout` %s", async ([, flags, timeout], { dir }) => {
  const server = await Connection.open(dir, ...flags);
  expect(await server.call("python", { code: SLEEPS, timeout })).toMatchObject({
    isError: true,
    text: expect.stringContaining("timed out after 200 ms"),
  });
});

describe("`wait`", () => {
  test("tells once how a job has ended, with its last lines", async ({ dir }) => {
    skipIf(...NO_POSIX_SHELL);
    const server = await Connection.open(dir);
    await server.python("job = bash('until [ -e go ]; do sleep 0.01; done; echo FAILED; exit 2')");
    writeFile(dir, "go");
    expect((await server.call("wait", { seconds: 40 })).text).toMatch(/^job: <BashHandle .*exit_code=2 .*>\nFAILED\n/);
    expect((await server.call("wait")).text).toBe("Nothing is running.");
  });

  test("gives up after `seconds`, and the cell goes on", async ({ dir }) => {
    const server = await Connection.open(dir, "--reply-after", "2");
    await server.follow(server.python(lines("print('begun')", waitForFile("go"), "'done'")), "begun");
    expect(isRunning(await server.call("wait", { seconds: 0 }))).toBe(true);
    writeFile(dir, "go");
    expect((await server.follow(server.call("wait"))).text).toBe("'done'");
  });

  test("names background jobs, waits for them, and gives their output once", async ({ dir }) => {
    const server = await Connection.open(dir);
    const work =
      "import os, threading, time\ndef work():\n    while not os.path.exists('go'): time.sleep(0.01)\n    print('ended')";
    await server.python(`${work}\nthreading.Thread(target=work, name='trainer').start()`);
    expect((await server.call("wait")).text).toBe("No cell is running. In the background: thread trainer.");
    const waited = server.call("wait", { seconds: 40 });
    writeFile(dir, "go");
    expect((await waited).text).toMatch(/^\[background output[^\n]*\nended\n.*Nothing is running\.$/s);
    expect((await server.python("1")).text).toBe("1");
  });
});

test("`undo` says which cells it took back, and `to` gets past a look in between", async ({ dir }) => {
  const server = await Connection.open(dir);
  for (const code of ["rows = [3, 1]", "rows.sort()\nrows.pop()", "rows.clear()"]) await server.python(code);
  const movesOf = async (input?: Record<string, unknown>) =>
    (await server.call("undo", input)).text.split("\n").slice(1);
  expect(await movesOf()).toEqual([
    "Cells taken back: 3 `rows.clear()`",
    "Cells in effect (give `to` a number to go to the state after it): 1 `rows = [3, 1]`, 2 `rows.sort() ...`",
  ]);
  await server.python("rows");
  expect((await movesOf({ to: 1 }))[0]).toBe("Cells taken back: 2 `rows.sort() ...`, 4 `rows`");
  expect((await server.python("rows")).text).toBe("[3, 1]");
  expect((await movesOf({ to: 2 })).slice(0, 2)).toEqual([
    "Cells taken back: 5 `rows`",
    "Cells brought back: 2 `rows.sort() ...`",
  ]);
  expect((await server.call("undo", { to: 9 })).text).toBe("Cell 9 is not kept. These are: 1, 2, 3, 4, 5.");
  expect((await server.call("undo", { to: 1, cells: 1 })).isError).toBe(true);
});

describe("`restart`", () => {
  test("says which background jobs it ended", async ({ dir }) => {
    const server = await Connection.open(dir);
    await server.python(
      "job = bash('sleep 601')\nasync def poll(): await asyncio.sleep(600)\nasyncio.create_task(poll());",
    );
    expect((await server.call("restart")).text).toMatch(/Background jobs that were ended: `.*sleep 601`, task poll\.$/);
  });

  test.for([[[]], [["--snapshot-dir", "state"]]])(
    "moves the variables to another interpreter, with %j",
    async ([flags = []], { dir }) => {
      spawnSync(process.env.IPYTHON_PROVISIONER_PYTHON ?? "", ["-m", "venv", "--without-pip", join(dir, "other")]);
      const server = await Connection.open(dir, ...flags);
      await server.python("import sys\ntotal = 42");
      expect((await server.call("restart", { python: "./nowhere" })).isError).toBe(true);
      expect((await server.call("restart", { python: pythonIn("other") })).text).toContain("Restored: sys, total.");
      expect((await server.python("total, sys.prefix")).text).toContain(`(42, ${pyPath(dir, "other")})`);
      expect((await server.call("export", { path: "all.ipynb" })).text).toContain("Wrote 2 cells");
      expect(server.introductions).toEqual([
        expect.stringContaining(`, in ${dir}${IS_WINE ? ". Shell commands run in cmd" : ""}]`),
        expect.stringContaining(`at ${pythonIn(join(dir, "other"))},`),
      ]);
    },
  );
});

test("`export` writes the cells that are in effect, and replaces no file but its own", async ({ dir }) => {
  const server = await Connection.open(dir);
  for (const code of ["name = 'Zoë'", "name = None"]) await server.python(code);
  await server.call("undo");
  await server.call("export", { path: "out/work.ipynb" });
  await server.python("print(name)");
  expect((await server.call("export", { path: "out/work.ipynb" })).text).toBe(
    `Wrote 2 cells to ${join(dir, "out/work.ipynb")}.`,
  );
  expect(JSON.parse(readFileSync(join(dir, "out/work.ipynb"), "utf8")).cells).toMatchObject([
    { source: "name = 'Zoë'" },
    { source: "print(name)", outputs: [{ text: "Zoë\n" }] },
  ]);
  expect((await server.python("import nbformat\nnbformat.validate(nbformat.read('out/work.ipynb', 4))")).isError).toBe(
    false,
  );

  writeFile(dir, "theirs.ipynb", "precious");
  expect(await server.call("export", { path: "theirs.ipynb" })).toMatchObject({
    isError: true,
    text: expect.stringContaining("exists"),
  });
  expect(readFileSync(join(dir, "theirs.ipynb"), "utf8")).toBe("precious");
});

test("`export` names the cells that failed, and a clean exit is not one", async ({ dir }) => {
  const server = await Connection.open(dir);
  for (const code of ["import sys; sys.exit(0)", "sys.exit(1)", "1 / 0"]) await server.python(code);
  expect((await server.call("export", { path: "work.ipynb" })).text).toMatch(/ These had failed: 2, 3\.$/);
});

describe("the client's roots", () => {
  function rootsIn(dir: string) {
    mkdirSync(join(dir, "my projé"));
    return ["gone", "my projé"].map((name) => ({ uri: pathToFileURL(join(dir, name)).href }));
  }

  test.for([
    ["choose the folder", [], "/my projé", false],
    ["give way to --cwd", ["--cwd", "."], "", false],
    ["cost nothing if the client cannot list them", [], "", true],
  ] as const)("%s", async ([, flags, folder, fails], { dir }) => {
    const [server, roots] = [new Connection(), rootsIn(dir)];
    server.client.registerCapabilities({ roots: {} });
    if (!fails) server.client.setRequestHandler(ListRootsRequestSchema, () => ({ roots }));
    await server.connect(dir, ...flags);
    expect((await server.python(CWD)).text).toContain(pyPath(dir, folder));
  });

  test("count although the server was paused for longer than it waits for them", async ({ dir, skip }) => {
    skip(...NO_SIGNALS);
    const [server, roots] = [new Connection(), rootsIn(dir)];
    server.client.registerCapabilities({ roots: {} });
    server.client.setRequestHandler(ListRootsRequestSchema, async () => {
      signalProcess(server.pid, "SIGSTOP");
      await sleep(6000);
      signalProcess(server.pid, "SIGCONT");
      return { roots };
    });
    await server.connect(dir);
    expect((await server.python(CWD)).text).toContain(pyPath(dir, "my projé"));
  });

  test("are asked for in the first call, under the protocol of 2026", async ({ dir }) => {
    const child = spawn(process.execPath, [MAIN, "mcp"], { cwd: dir, stdio: ["pipe", "pipe", "inherit"] });
    const closed = once(child, "close");
    cleanUps.push(async () => {
      child.stdin.end();
      await closed;
    });
    const replies = createInterface(child.stdout)[Symbol.asyncIterator]();
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientInfo": { name: "test", version: "1" },
      "io.modelcontextprotocol/clientCapabilities": { roots: {} },
    };
    const call = async (id: number, more: object) => {
      const params = { name: "python", arguments: { code: CWD }, _meta, ...more };
      child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params })}\n`);
      return JSON.parse((await replies.next()).value);
    };
    expect(await call(1, {})).toMatchObject({ result: { inputRequests: { roots: { method: "roots/list" } } } });
    const { result } = await call(2, { inputResponses: { roots: { roots: rootsIn(dir) } } });
    expect(result.content[0].text).toContain(pyPath(dir, "my projé"));
  });
});
