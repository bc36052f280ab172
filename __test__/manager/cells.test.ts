import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { CellStoppedError, IpythonKernelProvisioner, type ManagedKernel } from "ipython-provisioner";
import { describe, expect, vi } from "vitest";
import { hasFile, PYTHON, py, pythonIn, rejection, waitUntil } from "../support/index.js";
import { knows, occupy, printed, test } from "./support.js";

describe("a result", () => {
  test("has the outputs in order, and nothing but its five fields", async ({ kernel }) => {
    expect(await kernel.execute('print("hello")\ndisplay(1)\n6 * 7')).toStrictEqual({
      ok: true,
      outputs: [
        { type: "stream", name: "stdout", data: { "text/plain": "hello\n" } },
        { type: "display", data: { "text/plain": "1" } },
        { type: "result", data: { "text/plain": "42" } },
      ],
      stdout: "hello\n",
      stderr: "",
      executionCount: 1,
    });
  });

  test("keeps stderr apart", async ({ kernel }) => {
    expect(await kernel.execute('import sys\nprint("careful", file=sys.stderr)')).toMatchObject({
      outputs: [{ type: "stream", name: "stderr", data: { "text/plain": "careful\n" } }],
      stdout: "",
      stderr: "careful\n",
    });
  });

  test("keeps what an earlier cell's thread printed apart", async ({ kernel }) => {
    await kernel.execute(py`
      import threading
      go = threading.Event()
      late = threading.Thread(target=lambda: go.wait() and print('late'))
      late.start()
    `);
    const result = await kernel.execute("go.set()\nlate.join()\nprint('mine')");
    expect(result).toMatchObject({ stdout: "mine\n", backgroundOutput: "late\n" });
  });

  test("gives an exception as an error output", async ({ kernel }) => {
    const traceback = expect.arrayContaining([expect.stringContaining("ValueError: no")]);
    const { ok, outputs } = await kernel.execute('raise ValueError("no")');
    expect(ok).toBe(false);
    expect(outputs).toEqual([{ type: "error", error: { name: "ValueError", message: "no", traceback } }]);
  });

  test.for(["plt.show()", "figure", "display(figure)", "pass"])(
    "has a figure as one display when the cell ends in %s",
    async (ending, { kernel }) => {
      const { outputs } = await kernel.execute(`figure = plt.figure(figsize=(1, 1))\nplt.plot([1, 2])\n${ending}`);
      const images = outputs.filter((output) => output.type !== "error" && "image/png" in output.data);
      expect(images.map(({ type }) => type)).toEqual(["display"]);
    },
  );
});

test("cells run in call order, with a signal or without", async ({ kernel }) => {
  const { signal } = new AbortController();
  const cells = await Promise.all([{ signal }, {}, { signal }, {}].map((options) => kernel.execute("1", options)));
  expect(cells.map((cell) => cell.executionCount)).toEqual([1, 2, 3, 4]);
});

test.for<[string, unknown, unknown]>([
  ["code", 7, {}],
  ["timeout", "1", { timeout: "5" }],
  ["timeout", "1", { timeout: Number.NaN }],
  ["signal", "1", { signal: new AbortController() }],
])("a cell with an invalid %s is refused, and evicts nobody", async ([name, code, options], { manage }) => {
  const manager = manage({ maxKernels: 1 });
  const ada = await manager.get("ada");
  const bob = await manager.get("bob");
  await expect(ada.execute(code as never, options as never)).rejects.toThrow(`Invalid \`${name}\``);
  expect(bob.ready).toBe(true);
});

describe("a cell that is stopped", () => {
  test("by an abort rejects with its partial result, and the variables survive", async ({ kernel, dir }) => {
    await kernel.execute("x = 1");
    const stop = new AbortController();
    const { done } = await occupy(kernel, dir, { signal: stop.signal });
    stop.abort();
    const error = await rejection(done);
    expect(error).toBeInstanceOf(CellStoppedError);
    expect(error).toMatchObject({ message: "Execution aborted", result: { ok: false, stdout: "working\n" } });
    expect(await knows(kernel, "x")).toBe(true);
  });

  test("before the call never runs", async ({ kernel }) => {
    const error = await rejection(kernel.execute("x = 1", { signal: AbortSignal.abort() }));
    expect(error).toMatchObject({ message: "Execution aborted", result: { ok: false, outputs: [] } });
    expect(await knows(kernel, "x")).toBe(false);
  });

  test("by a death rejects with its partial result, and the next cell has a new process", async ({ kernel }) => {
    const error = await rejection(kernel.execute('import os\nprint("last words", flush=True)\nos._exit(3)'));
    expect(error).toBeInstanceOf(CellStoppedError);
    expect(error).toMatchObject({ message: "Python kernel died during execution", result: { stdout: "last words\n" } });
    expect(kernel.ready).toBe(false);
    expect(await knows(kernel, "os")).toBe(false);
  });

  test.concurrent("by its timeout, of 5 s at least, rejects and keeps the variables", async ({
    kernel,
    dir,
    expect,
  }) => {
    await kernel.execute("x = 1");
    const { done } = await occupy(kernel, dir, { timeout: 1 });
    await expect(done).rejects.toMatchObject({
      name: "CellStoppedError",
      message: "Cell execution timed out after 5s",
      result: { ok: false, stdout: "working\n" },
    });
    expect(await knows(kernel, "x")).toBe(true);
  });

  test.concurrent("and ignores the interrupt is killed with its kernel", async ({ kernel, dir, expect }) => {
    const stop = new AbortController();
    // A handler for the exception would not do: an interrupt that came while it ran would end the cell.
    const deaf = py`
      import signal, time
      signal.signal(signal.SIGINT, signal.SIG_IGN)
      open("deaf", "w").close()
      time.sleep(600)
    `;
    const stopped = rejection(kernel.execute(deaf, { signal: stop.signal }));
    await waitUntil(() => hasFile(dir, "deaf"));
    stop.abort();
    expect((await stopped).message).toBe("Execution aborted");
    expect(await knows(kernel, "time")).toBe(false);
  });
});

// These are too long to wait for, so the test reads what the provisioner is asked to enforce.
test.for([
  { timeout: undefined, timeoutMs: undefined, held: 120_000 },
  { timeout: 0, timeoutMs: undefined, held: 5000 },
  { timeout: 7500, timeoutMs: undefined, held: 7500 },
  { timeout: 600_001, timeoutMs: undefined, held: 600_000 },
  { timeout: Number.POSITIVE_INFINITY, timeoutMs: undefined, held: 600_000 },
  { timeout: undefined, timeoutMs: 30_000, held: 30_000 },
  { timeout: undefined, timeoutMs: 0, held: 120_000 },
  { timeout: 7500, timeoutMs: 30_000, held: 7500 },
])(
  "a timeout of $timeout under a manager's timeoutMs of $timeoutMs is $held",
  async ({ timeout, timeoutMs, held }, { manage, onTestFinished }) => {
    const execute = vi.spyOn(IpythonKernelProvisioner.prototype, "execute");
    onTestFinished(() => execute.mockRestore());
    await (await manage({ timeoutMs }).get("ada")).execute("1", { timeout });
    expect(execute.mock.calls.map(([, options]) => options?.timeoutMs)).toEqual([held]);
  },
);

describe("the usual libraries", () => {
  const IMPORTED = '[name for name in ("numpy", "pandas", "scipy", "matplotlib") if name in __import__("sys").modules]';

  test("are there without an import", async ({ kernel }) => {
    const names = "*(module.__name__ for module in (np, numpy, pd, pandas, scipy, plt, matplotlib))";
    expect(await printed(kernel, names)).toBe("numpy numpy pandas pandas scipy matplotlib.pyplot matplotlib");
  });

  test("are each imported only when a cell uses them", async ({ kernel }) => {
    expect(await printed(kernel, IMPORTED)).toBe("[]");
    expect(await printed(kernel, "np.arange(4).sum()")).toBe("6");
    expect(await printed(kernel, IMPORTED)).toBe("['numpy']");
  });

  test("are not bound where they are not installed", async ({ manage, dir }) => {
    execFileSync(PYTHON, ["-m", "venv", "--without-pip", join(dir, "bare")]);
    const kernel = await manage().get("ada", { binary: pythonIn(join(dir, "bare")) });
    expect((await kernel.execute("np")).outputs).toMatchObject([{ error: { name: "NameError" } }]);
  });

  test("do not replace a revived variable of the same name", async ({ manage, dir }) => {
    const kernel = await manage({ snapshotRoot: join(dir, "state") }).get("ada");
    await kernel.execute("pd = 0.02");
    await kernel.shutdown();
    expect(await printed(kernel, "pd")).toBe("0.02");
  });

  async function revived(kernel: ManagedKernel, code: string, expression: string) {
    await kernel.execute(code);
    await kernel.shutdown();
    return printed(kernel, expression);
  }

  test("work in a revived function", async ({ manage, dir }) => {
    const kernel = await manage({ snapshotRoot: join(dir, "state") }).get("ada");
    expect(await revived(kernel, "def total(): return np.arange(4).sum()", "total()")).toBe("6");
  });

  test("work under another name after a revival", async ({ manage, dir }) => {
    const kernel = await manage({ snapshotRoot: join(dir, "state") }).get("ada");
    expect(await revived(kernel, "xp = np", "xp.arange(4).sum()")).toBe("6");
  });
});
