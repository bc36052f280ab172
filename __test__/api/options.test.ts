// At every entry point, an option that the package knows is applied or refused.
import { join } from "node:path";
import { formatForModel, IpythonKernelProvisioner, PythonKernel, PythonKernelManager } from "ipython-provisioner";
import { pythonTool } from "ipython-provisioner/ai-sdk";
import { CodeMode, createCodemodeTool } from "ipython-provisioner/code-mode";
import { createDurableCodemodeTool, createPythonExtension } from "ipython-provisioner/pi";
import { createExecutePythonTool, createIpythonTool, createNotebookTool } from "ipython-provisioner/tools";
import { describe, expect, vi } from "vitest";
import { createCodeMode } from "../code-mode/factory.js";
import { evaluate, hasFile, rejection, test } from "../support/index.js";

type Entry = (options: never, dir: string) => unknown;

const provisioner = (dir: string) => new IpythonKernelProvisioner(dir);

async function withCodeMode(dir: string, use: (codeMode: ReturnType<typeof createCodeMode>) => unknown) {
  await using codeMode = createCodeMode(dir);
  await use(codeMode);
}

async function withClient(
  dir: string,
  use: (client: Awaited<ReturnType<IpythonKernelProvisioner["ensure"]>>) => unknown,
) {
  await using python = provisioner(dir);
  await use(await python.ensure());
}

const MAKE_KERNELS: Record<string, Entry> = {
  provisioner: (options, dir) => new IpythonKernelProvisioner(dir, options),
  fork: (options, dir) => provisioner(dir).fork(options),
  manager: (options) => new PythonKernelManager(options),
  PythonKernel: (options: object, cwd) => new PythonKernel({ cwd, ...options }),
  ipython: (options, dir) => createIpythonTool(dir, options),
  execute_python: (options: object, cwd) => createExecutePythonTool({ cwd, ...options }),
  "the AI SDK's tool": (options) => pythonTool(options),
  "pi's extension": (options) => createPythonExtension(options),
  CodeMode: (options, dir) => createCodeMode(dir, options).close(),
};

const OTHERS: Record<string, Entry> = {
  execute: (options, dir) => provisioner(dir).execute("1", options),
  install: (options, dir) => withClient(dir, (client) => client.install([], options)),
  shutdown: (options, dir) => withClient(dir, (client) => client.shutdown(options)),
  get: (options) => new PythonKernelManager().get("ada", options),
  "a managed execute": async (options, cwd) => {
    await using manager = new PythonKernelManager({ cwd });
    await (await manager.get("ada")).execute("1", options);
  },
  "PythonKernel's execute": (options: object, cwd) => new PythonKernel({ cwd }).execute({ code: "1", ...options }),
  notebook: (options) => createNotebookTool(options),
  formatForModel: (options) => formatForModel({ status: "ok", outputs: [] } as never, options),
  run: (options, dir) => withCodeMode(dir, (codeMode) => codeMode.run("1", options)),
  resume: (options, dir) => withCodeMode(dir, (codeMode) => codeMode.resume("id", options)),
  declarations: (options, dir) => withCodeMode(dir, (codeMode) => codeMode.declarations("python", options)),
  codemode: (options, dir) => withCodeMode(dir, (codeMode) => createCodemodeTool(codeMode, options)),
  "durable codemode": (options, dir) => withCodeMode(dir, (codeMode) => createDurableCodemodeTool(codeMode, options)),
};

async function refusal(entry: string, options: object, dir: string): Promise<string> {
  const call = async () => ({ ...MAKE_KERNELS, ...OTHERS })[entry]?.(options as never, dir);
  const error = await rejection(call());
  expect(error).toBeInstanceOf(TypeError);
  return error.message;
}

test.for(Object.keys(MAKE_KERNELS))("%s refuses a misspelt `sandbox`, with the spelling", async (entry, { dir }) => {
  for (const key of ["sandBox", "SANDBOX", "sand_box", "sandbx", "sandobx", "sandbux", "sandboxx", "sandboxed"]) {
    expect(await refusal(entry, { [key]: true }, dir)).toBe(
      `Invalid \`${key}\`: there is no such option here\n\nhint: did you mean \`sandbox\`?`,
    );
  }
});

test.for(Object.keys(OTHERS))("%s refuses `sandbox`, and says where it belongs", async (entry, { dir }) => {
  for (const key of ["sandbox", "sandBox"]) {
    expect(await refusal(entry, { [key]: true }, dir)).toMatch(
      new RegExp(`^Invalid \`${key}\`.*\n\nhint: \`sandbox\` belongs to \`new IpythonKernelProvisioner`),
    );
  }
});

test.for<[string, object, string]>([
  ["provisioner", { timeout_ms: 1 }, "did you mean `timeoutMs`?"],
  ["provisioner", { inherit_env: false }, "did you mean `inheritEnv`?"],
  ["provisioner", { limit: {} }, "did you mean `limits`?"],
  ["provisioner", { memoryLimitBytes: 1 }, "did you mean `limits`?"],
  ["provisioner", { network: false }, "belongs to the `sandbox` option"],
  ["provisioner", { snapshotRoot: "state" }, "did you mean `snapshotDir`?"],
  ["provisioner", { cwd: "/" }, "the same as the first argument"],
  ["provisioner", { snapshot: { debounce: 1 } }, "did you mean `snapshot.debounceMs`?"],
  ["provisioner", { history: { Keep: 1 } }, "did you mean `history.keep`?"],
  ["provisioner", { sandbox: { netWork: true } }, "did you mean `sandbox.network`?"],
  ["provisioner", { pythonSkills: [{ importName: "a", package_path: "a" }] }, "`pythonSkills[0].packagePath`?"],
  ["ipython", { cwd: "/" }, "the same as the first argument"],
  ["execute", { timeout: 1 }, "did you mean `timeoutMs`?"],
  ["execute", { timeoutSeconds: 1 }, "did you mean `timeoutMs`?"],
  ["execute", { env: {} }, "belongs to"],
  ["get", { python: "python3" }, "did you mean `binary`?"],
  ["a managed execute", { timeoutMs: 1 }, "did you mean `timeout`?"],
  ["PythonKernel", { snapshotDir: "state" }, "A provisioner can keep state"],
  ["PythonKernel's execute", { onStream() {} }, "did you mean `onChunk`?"],
  ["pi's extension", { cwd: "/" }, "the folder of its session"],
  ["pi's extension", { sessionId: "a" }, "the id of its session"],
  ["CodeMode", { limits: { memoryBytes: 2 ** 30 } }, "did you mean `memoryLimitBytes`?"],
  ["CodeMode", { packages: ["six"] }, "belongs to"],
  ["provisioner", { memoryLimit: 1 }, "did you mean `limits`?"],
  ["provisioner", { max_memory_mb: 1 }, "did you mean `limits`?"],
  ["provisioner", { pythonPath: "python3" }, "did you mean `python`?"],
  ["provisioner", { useSandbox: true }, "did you mean `sandbox`?"],
  ["provisioner", { snapshotPath: "state" }, "did you mean `snapshotDir`?"],
  ["manager", { snapshotPath: "state" }, "did you mean `snapshotRoot`?"],
  ["manager", { idleTimeoutMs: 1 }, "did you mean `idleMs`?"],
  ["manager", { kernelLimit: 1 }, "did you mean `maxKernels`?"],
  ["get", { pythonPath: "python3" }, "did you mean `binary`?"],
  ["PythonKernel's execute", { pythonPath: "python3" }, "did you mean `pythonExecutable`?"],
  ["CodeMode", { memoryLimit: 1 }, "did you mean `memoryLimitBytes`?"],
  ...["execute", "install", "a managed execute", "PythonKernel's execute", "run", "resume"].map(
    (entry): [string, object, string] => [entry, { abortSignal: {} }, "did you mean `signal`?"],
  ),
  ["resume", { language: "python" }, "belongs to a `CodeMode`'s `run()`"],
])("%s refuses %j", async ([entry, options, hint], { dir }) => {
  expect(await refusal(entry, options, dir)).toContain(hint);
});

test.for(Object.keys(MAKE_KERNELS).filter((entry) => entry !== "fork"))(
  "%s ignores a harness's own keys, and any that is undefined",
  async (entry, { dir }) => {
    const own = { model: "large", ipython: {}, sessionDir: "a", sandboxId: 1, cmd: "a", name: "a", toolName: "a" };
    const alike = ["requestTimeoutMs", "toolTimeout", "historyFile", "sandboxDir", "maxTokens", "maxFiles", "path"];
    Object.assign(own, Object.fromEntries([...alike, "usePython", "memory", "time"].map((key) => [key, 1])));
    const call = async () => MAKE_KERNELS[entry]?.({ ...own, sandBox: undefined, runId: undefined } as never, dir);
    await expect(call().then(() => "made")).resolves.toBe("made");
  },
);

test("CodeMode refuses `journalPath`", () => {
  expect(() => new CodeMode({ journalPath: "runs.sqlite" } as never)).toThrow("did you mean `journal`?");
});

test("other words for an option are the harness's own beside that option", async ({ python }) => {
  const call = { toolCallId: "a", abortSignal: AbortSignal.abort() };
  expect((await python.execute("1", { ...call, signal: call.abortSignal })).status).toBe("aborted");
  await expect(python.execute("1", call as never)).rejects.toThrow("did you mean `signal`?");
});

test("options that are inherited apply too", async ({ dir }) => {
  const options = Object.assign(Object.create({ env: { TEAM: "blue" } }), { cwd: dir });
  const code = 'print(__import__("os").environ["TEAM"], end="")';
  await using python = new IpythonKernelProvisioner(dir, options);
  await using manager = new PythonKernelManager(options);
  await using tool = createExecutePythonTool(options);
  expect((await python.execute(code)).stdout).toBe("blue");
  expect((await (await manager.get("ada")).execute(code)).stdout).toBe("blue");
  expect((await tool.execute("id", { code })).details.stdout).toBe("blue");
});

test("dispose, which never rejects, warns of a misspelt option and saves", async ({ provision, onTestFinished }) => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const python = provision({ snapshotDir: "state" });
  await python.execute("total = 7");
  await python.dispose({ snapShot: false } as never);
  expect(warn.mock.calls[0]?.[0]).toContain("did you mean `snapshot`?");
  expect(await evaluate(provision({ snapshotDir: "state" }), "total")).toBe("7");
});

describe("beside `provisioner`", () => {
  test.for<object>([{ sandbox: true }, { limits: { memoryBytes: 2 ** 30 } }, { inheritEnv: false }, { cwd: "/" }])(
    "%j is refused",
    (options, { dir }) => {
      const all = { provisioner: provisioner(dir), ...options };
      const message = `Invalid \`${Object.keys(options)}\`: the \`provisioner\` was not made with this value`;
      expect(() => createIpythonTool(dir, all)).toThrow(message);
      expect(() => pythonTool(all)).toThrow(message);
    },
  );

  test("one object can serve the provisioner and its tool", async ({ dir }) => {
    const options = { env: { TEAM: "blue" }, tools: { two: () => 2 }, maxChars: 1000, cwd: dir };
    await using python = new IpythonKernelProvisioner(dir, options);
    const tool = createIpythonTool(dir, { ...options, history: false, provisioner: python });
    expect((await tool.execute("id", { code: "tool.two()" })).details.result).toBe("2");
  });

  test("a cell's limits apply", async ({ python, dir }) => {
    const tool = createIpythonTool(dir, { provisioner: python, maxOutputChars: 1000 });
    const { details } = await tool.execute("id", { code: 'print("x" * 5000)' });
    expect(details.stdout?.length).toBeLessThanOrEqual(1000);
  });
});

describe("a tool refuses an argument that it does not have, and runs nothing", () => {
  const ctx = { sessionID: "ada", ask: async () => {}, metadata() {} };
  const TOOLS: Record<string, Entry> = {
    ipython: (input, dir) => createIpythonTool(dir).execute("id", input),
    execute_python: (input, cwd) => createExecutePythonTool({ cwd }).execute("id", input),
    notebook: (input, directory) => createNotebookTool().execute(input, { ...ctx, directory }),
    codemode: (input: object, dir) =>
      withCodeMode(dir, (codeMode) =>
        createCodemodeTool(codeMode).execute("id", { language: "python", ...input } as never),
      ),
  };

  test.for(Object.keys(TOOLS))("%s", async (name, { dir }) => {
    const code = `open(${JSON.stringify(join(dir, "ran"))}, "w").close()`;
    const call = async (more: object) => TOOLS[name]?.({ code, ...more } as never, dir);
    await expect(call({ workdir: "/" })).rejects.toThrow(
      /^Invalid `workdir`: there is no such argument here\n\nhint: use only code, \w/,
    );
    await expect(call({ timeout_ms: 1 })).rejects.toThrow(name === "codemode" ? "use only" : "did you mean `timeout`?");
    expect(hasFile(dir, "ran")).toBe(false);
  });
});
