// Confinement holds whichever way a kernel is made.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { type KernelConstructorOptions, PythonKernel } from "ipython-provisioner";
import { createExecutePythonTool } from "ipython-provisioner/tools";
import { describe, expect, onTestFinished, vi } from "vitest";
import { Connection } from "../cli/mcp-client.js";
import { evaluate, hasFile, PYTHON, run, watchedInterpreter, writeFile } from "../support/index.js";
import { hasBubblewrap } from "./bubblewrap.js";
import { quoted, reads, test, writes } from "./sandbox-support.js";

const CWD = '__import__("os").getcwd()';

function open(options: KernelConstructorOptions): PythonKernel {
  const kernel = new PythonKernel(options);
  onTestFinished(async () => void (await kernel.shutdown()));
  return kernel;
}

describe("a PythonKernel, before and after a restart", () => {
  test("has `env` and `inheritEnv`", async ({ work }) => {
    vi.stubEnv("HOST_SECRET", "1");
    const kernel = open({ cwd: work, inheritEnv: false, env: { TEAM: "blue" } });
    const code = 'import os; os.environ.get("HOST_SECRET"), os.environ["TEAM"]';
    for (const reset of [false, true])
      expect((await kernel.execute({ code, reset })).displays).toEqual(["(None, 'blue')"]);
  });

  test("has `limits`", async ({ work }) => {
    const kernel = open({ cwd: work, limits: { memoryBytes: 60 << 20 } });
    const code = 'block = b"x" * (120 << 20)\n__import__("time").sleep(20)';
    for (const reset of [false, true]) expect((await kernel.execute({ code, reset })).error?.name).toBe("MemoryError");
  });

  test("has `python`, until a call names another", async ({ work, dir }) => {
    const python = watchedInterpreter(dir);
    const kernel = open({ cwd: work, python: python.path });
    await kernel.execute({ code: "1" });
    expect((await kernel.execute({ code: "1", pythonExecutable: python.path })).restarted).toBe(false);
    await kernel.execute({ code: "1", reset: true });
    expect((await kernel.execute({ code: "1", pythonExecutable: PYTHON })).restarted).toBe(true);
    expect((await kernel.execute({ code: "1" })).restarted).toBe(false);
    expect(python.runs()).toHaveLength(2);
  });
});

test("execute_python takes its default timeout from `timeoutMs`", async ({ work }) => {
  await using tool = createExecutePythonTool({ cwd: work, timeoutMs: 100 });
  expect((await tool.execute("id", { code: '__import__("time").sleep(60)' })).details.timedOut).toBe(true);
});

test("a fork runs in its own `cwd`, wherever its parent has gone", async ({ provision, dir, work }) => {
  mkdirSync(join(dir, "other"));
  const parent = provision({ history: true });
  await run(parent, "total = 7\n%cd other");
  await using fork = await parent.fork({ cwd: work });
  await fork.execute('__import__("os")._exit(1)');
  expect(await evaluate(fork, `${CWD}, total`)).toBe(`('${work}', 7)`);
  expect(await evaluate(parent, CWD)).toBe(`'${dir}/other'`);
});

describe.skipIf(!hasBubblewrap)("with `sandbox`", () => {
  test("execute_python confines every kernel, and tells the model", async ({ work, dir }) => {
    await using tool = createExecutePythonTool({ cwd: work, sandbox: true });
    expect(tool.description).toContain("Cells run in a sandbox");
    const code = `open("inside", "w").close()\nopen(${quoted(join(dir, "outside"))}, "w").close()`;
    for (const reset of [false, true]) await tool.execute("id", { code, reset });
    expect([hasFile(work, "inside"), hasFile(dir, "outside")]).toEqual([true, false]);
  });

  test.for([
    { python_executable: "/usr/bin/python3" },
    { python_version: "/usr/bin/python3" },
    { packages: ["./six-1.0-py3-none-any.whl"] },
    { packages: ["six @ file:///six.whl"] },
  ])("execute_python refuses %j, which the host would act on", async (input, { work }) => {
    await using tool = createExecutePythonTool({ cwd: work, sandbox: true });
    await expect(tool.execute("id", { code: "1", ...input })).rejects.toThrow(`Invalid \`${Object.keys(input)}`);
  });

  test("the MCP server installs only by name", async ({ dir, work }) => {
    const server = await Connection.open(dir, "--sandbox", "--cwd", work);
    const answer = await server.call("install", { packages: [join(dir, "six-1.0-py3-none-any.whl")] });
    expect(answer).toMatchObject({ isError: true, text: expect.stringContaining("since cells run in a sandbox") });
  });

  test("a fork with another `cwd` writes only there, and reads what its parent could", async ({
    confine,
    dir,
    work,
  }) => {
    const [data, secret] = [writeFile(dir, "data/file"), writeFile(dir, "far/away/.env")];
    const parent = confine({ sandbox: { read: ["../data"], hide: [".env"] } });
    await using fork = await parent.fork({ cwd: join(dir, "far/away") });
    expect([await writes(fork, "file"), await writes(fork, join(work, "file"))]).toEqual([true, false]);
    expect([await reads(fork, data), await reads(fork, secret)]).toEqual([true, false]);
  });

  test("a fork in a folder above does not see what its parent hides", async ({ confine, dir, work }) => {
    const secret = writeFile(work, ".env");
    const parent = confine({ sandbox: { hide: [".env"] }, snapshotDir: "store" });
    await run(parent, "total = 7");
    await using fork = await parent.fork({ cwd: dir });
    expect(await reads(fork, secret)).toBe(false);
    expect(await evaluate(fork, '__import__("os").listdir("work/store")')).toBe("[]");
  });
});
