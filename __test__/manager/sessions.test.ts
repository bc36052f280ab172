import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { KernelStartError, PythonKernelManager, pythonKernels } from "ipython-provisioner";
import { describe, expect } from "vitest";
import { isAlive, rejection, SLEEP_COMMAND, watchedInterpreter } from "../support/index.js";
import { census, knows, occupy, pidOf, printed, test } from "./support.js";

const variable = (name: string) => `__import__("os").environ.get("${name}")`;
const CWD = '__import__("os").getcwd()';

describe("get", () => {
  test("resolves to a ready kernel that has the session's id", async ({ manage }) => {
    const manager = manage();
    expect(await manager.get("ada")).toMatchObject({ id: "ada", language: "python", ready: true });
    expect(manager.language).toBe("python");
  });

  test("gives a conversation its variables again, and nobody else's", async ({ manage }) => {
    const manager = manage();
    await (await manager.get("ada")).execute("secret = 1");
    expect(await knows(await manager.get("bob"), "secret")).toBe(false);
    expect(await knows(await manager.get("ada"), "secret")).toBe(true);
  });

  test("shares one kernel among concurrent calls for an id", async ({ manage, dir }) => {
    const { python, starts } = census(dir);
    const manager = manage({ python });
    const kernels = await Promise.all(Array.from({ length: 10 }, () => manager.get("ada")));
    expect(new Set(kernels).size).toBe(1);
    expect(starts()).toBe(1);
  });

  test("does not wait for the conversation's running cell", async ({ manage, dir }) => {
    const manager = manage();
    const cell = await occupy(await manager.get("ada"), dir);
    expect((await manager.get("ada")).ready).toBe(true);
    expect((await cell.finish()).ok).toBe(true);
  });

  test("starts the kernel with the given cwd, env and binary", async ({ manage, dir }) => {
    const cwd = join(dir, "ada");
    mkdirSync(cwd);
    const binary = watchedInterpreter(dir);
    const manager = manage({ python: join(dir, "missing"), env: { SHARED: "all", OWN: "all" } });
    const kernel = await manager.get("ada", { cwd, env: { OWN: "ada" }, binary: binary.path });
    expect(await printed(kernel, `${CWD}, ${variable("SHARED")}, ${variable("OWN")}`)).toBe(`${cwd} all ada`);
    expect(binary.runs()).toHaveLength(1);
  });

  test("counts an undefined variable as absent", async ({ manage }) => {
    const kernel = await manage({ env: { SHARED: "all" } }).get("ada", { env: { SHARED: undefined } });
    expect(await printed(kernel, variable("SHARED"))).toBe("all");
  });

  test("reads `env` when it is called, so one object can serve several calls", async ({ manage }) => {
    const manager = manage();
    const env = { OWN: "ada" };
    const ada = manager.get("ada", { env });
    env.OWN = "bob";
    expect(await printed(await ada, variable("OWN"))).toBe("ada");
  });

  test("uses its own options when the last kernel is still on its way out", async ({ manage }) => {
    const manager = manage();
    await manager.get("ada", { env: { OWN: "first" } });
    void manager.release("ada");
    expect(await printed(await manager.get("ada", { env: { OWN: "second" } }), variable("OWN"))).toBe("second");
  });

  test.for(["no-such-python", "/no/such/python"])(
    "rejects with `Python not found` for %s",
    async (binary, { manage }) => {
      const error = await rejection(manage().get("ada", { binary }));
      expect(error).toBeInstanceOf(KernelStartError);
      expect(error.message).toMatch(/^Python not found/);
    },
  );

  test("forgets a failed start", async ({ manage }) => {
    const manager = manage();
    await rejection(manager.get("ada", { binary: "/no/such/python" }));
    expect((await manager.get("ada")).ready).toBe(true);
  });
});

describe.for(["release", "shutdownAll", "shutdown"] as const)("%s", (how) => {
  async function open(manager: PythonKernelManager) {
    const kernel = await manager.get("ada");
    const ways = {
      release: () => manager.release("ada"),
      shutdownAll: () => manager.shutdownAll(),
      shutdown: () => kernel.shutdown(),
    };
    return { manager, kernel, end: ways[how] };
  }

  test("has ended the kernel and its children when it resolves", async ({ manage }) => {
    const { kernel, end } = await open(manage());
    const child = Number(await printed(kernel, `__import__("subprocess").Popen(${SLEEP_COMMAND}).pid`));
    const pid = await pidOf(kernel);
    await end();
    expect([kernel.ready, isAlive(pid), isAlive(child)]).toEqual([false, false, false]);
  });

  test("waits for the end when it is called a second time", async ({ manage }) => {
    const { kernel, end } = await open(manage());
    const pid = await pidOf(kernel);
    void end();
    await end();
    expect(isAlive(pid)).toBe(false);
  });

  test("makes the next get a fresh start", async ({ manage }) => {
    const { manager, kernel, end } = await open(manage());
    await kernel.execute("x = 1");
    await end();
    expect(await knows(await manager.get("ada"), "x")).toBe(false);
  });

  test("aborts a running cell and refuses a queued one", async ({ manage, dir }) => {
    const { kernel, end } = await open(manage());
    const { done } = await occupy(kernel, dir);
    const queued = rejection(kernel.execute("1"));
    await end();
    await expect(done).rejects.toMatchObject({ message: "Execution aborted", result: { stdout: "working\n" } });
    expect((await queued).message).toMatch(/^Kernel has been shut down/);
  });
});

test("release leaves other conversations alone, and ignores an unknown id", async ({ manage }) => {
  const manager = manage();
  const [, bob] = await Promise.all([manager.get("ada"), manager.get("bob")]);
  await Promise.all([manager.release("ada"), manager.release("nobody")]);
  expect(bob.ready).toBe(true);
});

test("release cancels a start", async ({ manage, dir }) => {
  const python = watchedInterpreter(dir, { held: true });
  const manager = manage({ python: python.path });
  const refused = rejection(manager.get("ada"));
  await python.spawned();
  await manager.release("ada");
  expect((await refused).message).toMatch(/^Kernel has been shut down/);
  expect(python.runs().filter(isAlive)).toEqual([]);
});

test("start brings back a kernel that was shut down, as the one that get gives", async ({ manage }) => {
  const manager = manage();
  const kernel = await manager.get("ada", { env: { OWN: "ada" } });
  await kernel.shutdown();
  await kernel.start();
  expect(kernel.ready).toBe(true);
  expect(await manager.get("ada")).toBe(kernel);
  expect(await printed(kernel, variable("OWN"))).toBe("ada");
});

test("a kernel object from before a release stands for the conversation's present kernel", async ({ manage }) => {
  const manager = manage();
  const old = await manager.get("ada");
  await manager.release("ada");
  const present = await manager.get("ada");
  expect(old.ready).toBe(true);
  expect(await pidOf(old)).toBe(await pidOf(present));
  await old.shutdown();
  expect(present.ready).toBe(false);
});

test("disposing of a manager shuts its kernels down", async ({ manage }) => {
  const manager = manage();
  const pid = await pidOf(await manager.get("ada"));
  await manager[Symbol.asyncDispose]();
  expect(isAlive(pid)).toBe(false);
});

test("pythonKernels is a manager that runs kernels in the host's working directory", async ({ onTestFinished }) => {
  onTestFinished(() => pythonKernels.shutdownAll());
  expect(pythonKernels).toBeInstanceOf(PythonKernelManager);
  expect(await printed(await pythonKernels.get("ada"), CWD)).toBe(process.cwd());
});

test("a provisioner's options apply to every kernel", async ({ manage }) => {
  const manager = manage({ bootstrapCode: "base = 40", tools: { two: async () => 2 } });
  for (const id of ["ada", "bob"]) expect(await printed(await manager.get(id), "base + tool.two()")).toBe("42");
});

test.for<[string, unknown]>([
  ["idleMs", -1],
  ["maxKernels", 0],
  ["maxKernels", Number.NaN],
  ["spares", 1.5],
  ["snapshotRoot", ""],
  ["cwd", 7],
  ["python", 7],
  ["snapshotDir", ".state"],
])("the constructor refuses a %s of %j", ([name, value]) => {
  expect(() => new PythonKernelManager({ [name]: value })).toThrow(`Invalid \`${name}\``);
});

test.for<[string, string, (manager: PythonKernelManager) => Promise<unknown>]>([
  ["get", "sessionId", (manager) => manager.get(7 as never)],
  ["get", "cwd", (manager) => manager.get("ada", { cwd: "" })],
  ["get", "binary", (manager) => manager.get("ada", { binary: 7 as never })],
  ["get", "env.A", (manager) => manager.get("ada", { env: { A: 7 as never } })],
  ["release", "sessionId", (manager) => manager.release(undefined as never)],
])("%s rejects an invalid %s", async ([, name, call], { manage }) => {
  await expect(call(manage())).rejects.toThrow(`Invalid \`${name}\``);
});
