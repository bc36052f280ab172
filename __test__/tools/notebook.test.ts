import { type PythonKernelManager, pythonKernels } from "ipython-provisioner";
import {
  createNotebookTool,
  NotebookTool,
  type NotebookToolContext,
  type NotebookToolInput,
} from "ipython-provisioner/tools";
import { expect, onTestFinished, vi } from "vitest";
import { occupy, test } from "../manager/support.js";
import {
  deferred,
  hasFile,
  IS_WINDOWS,
  IS_WINE,
  lines,
  makeTempDir,
  NO_FAST_PIPES,
  py,
  pyPath,
  rejection,
  removeDir,
  SLEEPS,
  STUCK_IN_C,
  skipIf,
  waitForFile,
  waitUntil,
  writeFile,
} from "../support/index.js";
import { CRASHES, PNG, SHOWS_IMAGE, withoutIntroduction } from "./support.js";

type Update = Parameters<NotebookToolContext["metadata"]>[0];

const context = (more: Partial<NotebookToolContext> = {}): NotebookToolContext => ({
  sessionID: "ada",
  abort: new AbortController().signal,
  ask: async () => {},
  metadata() {},
  ...more,
});

function notebook(manager: PythonKernelManager) {
  const tool = createNotebookTool({ manager });
  return async (code: string, more?: Partial<NotebookToolContext>) => {
    const result = await tool.execute({ code }, context(more));
    result.output = result.metadata.output = withoutIntroduction(result.output);
    return result;
  };
}

/** A context that aborts once the cell has printed "ready". */
function abortsWhenReady(): Partial<NotebookToolContext> {
  const stop = new AbortController();
  return { abort: stop.signal, metadata: ({ metadata }) => metadata.output.includes("ready\n") && stop.abort() };
}

test("a cell gives a title, its text and metadata", async ({ manage }) => {
  expect(await notebook(manage())("print('hello')\n6 * 7")).toStrictEqual({
    title: "Python cell",
    output: "hello\n42",
    metadata: { ok: true, output: "hello\n42", executionCount: 1, hasImages: 0 },
  });
});

test("each conversation is told once which Python it has", async ({ manage, dir }) => {
  const tool = createNotebookTool({ manager: manage() });
  const outputs = [];
  for (const sessionID of ["ada", "ada", "bob"])
    outputs.push((await tool.execute({ code: "1" }, context({ sessionID }))).output);
  const first = expect.stringMatching(
    `^1\n\\[Python 3\\S+ at ${IS_WINDOWS ? ".:" : "/"}.+, in ${dir.replaceAll("\\", "\\\\")}${IS_WINE ? ". Shell commands run in cmd" : ""}]$`,
  );
  expect(outputs).toEqual([first, "1", first]);
});

test("a silent cell says so", async ({ manage }) => {
  expect((await notebook(manage())("total = 7")).output).toBe("(no output)");
});

test("a failed cell has marked sections, and says what it changed", async ({ manage }) => {
  const call = notebook(manage());
  await call("rows = [1]");
  const { title, output, metadata } = await call(
    lines("import sys", "rows.append(2)", "print('careful', file=sys.stderr)", "1 / 0"),
  );
  expect([title, metadata.ok, metadata.executionCount]).toEqual(["Python cell (error)", false, 2]);
  expect(output).toMatch(/^\[stderr\]\s+careful\s+\[ERROR\]\s+ZeroDivisionError.*changed `rows`/s);
});

test("a figure is an attachment and an artifact", async ({ manage }) => {
  const url = `data:image/png;base64,${PNG}`;
  const { output, metadata, attachments } = await notebook(manage())(SHOWS_IMAGE);
  expect(output).toContain("[figure]");
  expect(attachments).toEqual([{ type: "file", mime: "image/png", url }]);
  expect(metadata).toMatchObject({ hasImages: 1, artifact: { kind: "image", data: { images: [url] } } });
});

test("each session has its own variables", async ({ manage }) => {
  const call = notebook(manage());
  await Promise.all([call("name = 'ada'"), call("name = 'bob'", { sessionID: "bob" })]);
  expect([(await call("name")).output, (await call("name", { sessionID: "bob" })).output]).toEqual(["'ada'", "'bob'"]);
});

test("calls that overlap run in order", async ({ manage }) => {
  const call = notebook(manage());
  const results = await Promise.all(["seen = [1]", "seen.append(2)", "seen"].map((code) => call(code)));
  expect(results.map(({ output }) => output)).toEqual(["(no output)", "(no output)", "[1, 2]"]);
});

test("the kernel starts in the context's directory, or else in the manager's", async ({ manage, dir }) => {
  const directory = makeTempDir();
  onTestFinished(() => removeDir(directory));
  const call = notebook(manage());
  const code = "print(__import__('os').getcwd(), end='')";
  expect((await call(code, { directory })).output).toBe(directory);
  expect((await call(code, { sessionID: "bob" })).output).toBe(dir);
});

test("NotebookTool uses the shared manager", async ({ dir }) => {
  await using _ = { [Symbol.asyncDispose]: () => pythonKernels.shutdownAll() };
  await NotebookTool.execute({ code: "total = 7" }, context({ directory: dir }));
  expect((await (await pythonKernels.get("ada")).execute("print(total)")).stdout).toBe("7\n");
});

test("it asks first, and a refusal starts nothing", async ({ manage, dir }) => {
  const refusal = new Error("The user said no");
  const ask = vi.fn(() => Promise.reject(refusal));
  const call = notebook(manage({ bootstrapCode: "open('started', 'w').close()" }));
  expect(await rejection(call("1", { ask }))).toBe(refusal);
  expect(ask.mock.calls).toEqual([
    [{ permission: "bash", patterns: ["python (notebook)"], always: ["python*"], metadata: {} }],
  ]);
  expect(hasFile(dir, "started")).toBe(false);
});

test("metadata has the output while the cell runs, and last the final text", async ({ manage, dir }) => {
  const updates: Update[] = [];
  const metadata = (update: Update) => {
    updates.push(update);
    if (update.metadata.output === "90%\n") writeFile(dir, "go");
  };
  const code = lines(String.raw`print("10%\r\x1b[32m90%\x1b[0m")`, waitForFile("go"), "1 / 0");
  const { output } = await createNotebookTool({ manager: manage() }).execute({ code }, context({ metadata }));
  expect(updates).toContainEqual({ metadata: { output: "90%\n", ok: true } });
  expect(updates.at(-1)).toEqual({ metadata: { output, ok: false } });
});

test("under a flood, updates are few and small, and none follows the result", async ({ manage }) => {
  skipIf(...NO_FAST_PIPES);
  const call = notebook(manage());
  await call("1");
  const sizes: number[] = [];
  const began = performance.now();
  const flood = "for n in range(100_000): print(n, 'x' * 50)";
  const { output } = await call(flood, { metadata: ({ metadata }) => sizes.push(metadata.output.length) });
  const count = sizes.length;
  expect(count).toBeLessThanOrEqual((performance.now() - began) / 90 + 2);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(30_000);
  expect(output).toContain("99999 x");
  await call("__import__('time').sleep(0.15)");
  expect(sizes).toHaveLength(count);
});

test("a metadata callback that throws does not fail the call", async ({ manage }) => {
  const warning = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warning.mockRestore());
  const metadata = () => {
    throw new Error("The view is gone");
  };
  expect((await notebook(manage())("print('hello')", { metadata })).metadata.ok).toBe(true);
  expect(warning).toHaveBeenCalledOnce();
});

test("an abort gives the output so far, and keeps the variables", async ({ manage }) => {
  const call = notebook(manage());
  const { title, output } = await call(lines("total = 7", SLEEPS), abortsWhenReady());
  expect(title).toBe("Python cell (error)");
  expect(output).toMatch(/^ready\n\[ERROR\]\n\[aborted\].*keeps its variables.*`total`/s);
  expect((await call("total")).output).toBe("7");
});

test("a timeout is at least 5 s, gives the output so far, and keeps the variables", async ({ manage }) => {
  const tool = createNotebookTool({ manager: manage() });
  const { output, metadata } = await tool.execute({ code: lines("total = 7", SLEEPS), timeout: 1 }, context());
  expect(metadata.ok).toBe(false);
  expect(withoutIntroduction(output)).toMatchInlineSnapshot(`
    "ready
    [ERROR]
    [timeout] The cell timed out after 5000 ms and was interrupted.
      cell 1, line 4: time.sleep(600)
    [The kernel is still running, and keeps its variables.]
    [state] The cell created \`total\` before it was stopped."
  `);
  expect((await tool.execute({ code: "total" }, context())).output).toBe("7");
});

test("a death gives the output so far and names what was lost, and the next cell runs", async ({ manage }) => {
  const call = notebook(manage());
  await call("total = 7");
  expect((await call(CRASHES)).output).toMatchInlineSnapshot(`
    "halfway
    [ERROR]
    KernelDied: The Python kernel died: it ended with exit code 3
    Its variables were lost: total. The next cell starts a new kernel; this one is not run again."
  `);
  expect((await call("1 + 1")).output).toMatchInlineSnapshot(`
    "<ipython_kernel_reset>
    The Python kernel crashed and was restarted before this cell ran.
    Restored: nothing
    Lost: total (no saved state)
    </ipython_kernel_reset>
    2"
  `);
});

test("a cell that cannot be interrupted is killed, and the conversation goes on", async ({ manage }) => {
  const call = notebook(manage({ killAfterMs: 200 }));
  await call("total = 7");
  expect((await call(STUCK_IN_C, abortsWhenReady())).output).toMatch(/^ready\n.*killed.*lost.*total/s);
  expect((await call("1 + 1")).metadata.ok).toBe(true);
});

test("a cell that a release ends says that its kernel is gone", async ({ manage }) => {
  const manager = manage();
  const metadata = ({ metadata }: Update) => metadata.output === "ready\n" && manager.release("ada");
  expect((await notebook(manager)(SLEEPS, { metadata })).output).toMatch(/^ready\n.*The kernel was shut down/s);
});

test("a task that blocks the kernel between cells does not wedge the conversation", async ({ manage, dir }) => {
  const call = notebook(manage({ timeoutMs: 5000, killAfterMs: 200 }));
  const code = py`
    import itertools, os
    async def block():
        while not os.path.exists("go"): await asyncio.sleep(0.01)
        sum(itertools.chain(map(os.open, ["blocked"], [os.O_CREAT]), range(10**13)))
    task = asyncio.create_task(block())
  `;
  await call(code);
  writeFile(dir, "go");
  await waitUntil(() => hasFile(dir, "blocked"));
  expect((await call("1")).output).toMatch(/timed out.*killed.*lost: block/s);
  expect((await call("1 + 1")).output).toMatch(/^<ipython_kernel_reset>.*\n2$/s);
});

test("an abort during the question runs nothing", async ({ manage, dir }) => {
  const stop = new AbortController();
  const more = { abort: stop.signal, ask: async () => stop.abort() };
  const { output, metadata } = await notebook(manage())("open('ran', 'w').close()", more);
  expect([metadata.ok, hasFile(dir, "ran")]).toEqual([false, false]);
  expect(output).toMatchInlineSnapshot(`
    "[ERROR]
    [aborted] The cell did not run: it was stopped before it began."
  `);
});

test("an abort ends the wait for a place, and evicts nobody", async ({ manage, dir }) => {
  const manager = manage({ maxKernels: 1 });
  const bob = await manager.get("bob");
  const busy = await occupy(bob, dir);
  const [stop, asked] = [new AbortController(), deferred()];
  const waiting = notebook(manager)("1", { abort: stop.signal, ask: async () => void setImmediate(asked.resolve) });
  await asked.promise;
  stop.abort();
  expect((await waiting).metadata.ok).toBe(false);
  await busy.finish();
  await new Promise(setImmediate);
  expect(bob.ready).toBe(true);
});

test("a conversation keeps its variables and its directory through an eviction", async ({ manage, dir }) => {
  const call = notebook(manage({ maxKernels: 1 }));
  await call("total = 7");
  await call("1", { sessionID: "bob" });
  expect((await call('total, __import__("os").getcwd()', { directory: "/" })).output).toBe(`(7, ${pyPath(dir)})`);
});

test("the first cell after a release says that the variables are gone", async ({ manage }) => {
  const manager = manage();
  const call = notebook(manager);
  await call("total = 7");
  await manager.release("ada");
  expect((await call("1")).output).toMatchInlineSnapshot(`
    "[state] This cell ran in a new kernel, as the last one was shut down. Earlier variables and imports are gone.
    1"
  `);
  expect((await call("1")).output).toBe("1");
});

test("with snapshotRoot it names only what did not come back", async ({ manage, dir }) => {
  const manager = manage({ snapshotRoot: `${dir}/state` });
  const call = notebook(manager);
  await call("total = 7");
  await manager.release("ada");
  expect((await call("rows = (n for n in [1])\ntotal")).output).toBe("7");
  await manager.release("ada");
  expect((await call("total")).output).toMatchInlineSnapshot(`
    "<ipython_kernel_reset>
    The Python kernel was restarted before this cell ran.
    Restored: total
    Lost: rows (generator: TypeError: cannot pickle 'generator' object)
    Only variables and common settings were put back, because the process that held that state has ended.
    </ipython_kernel_reset>
    7"
  `);
});

test("a kernel that cannot start rejects with the cause", async ({ manage }) => {
  expect((await rejection(notebook(manage({ python: "./missing" }))("1"))).name).toBe("KernelStartError");
});

test.for<[unknown, string]>([
  [undefined, "Invalid `arguments`: got undefined"],
  [{}, "Invalid `code`: got undefined"],
  [{ code: ["1"] }, "Invalid `code`: got [ '1' ]"],
  [{ code: "1", timeout: "60" }, "Invalid `timeout`: got '60'"],
  [{ code: "1", timeout: -1 }, "Invalid `timeout`: got -1"],
])("the arguments %j are refused before the user is asked", async ([input, message]) => {
  const ask = vi.fn();
  await expect(NotebookTool.execute(input as NotebookToolInput, context({ ask }))).rejects.toThrow(message);
  expect(ask).not.toHaveBeenCalled();
});

test("a null timeout counts as none given", async ({ manage }) => {
  const input = { code: "1", timeout: null } as unknown as NotebookToolInput;
  expect((await createNotebookTool({ manager: manage() }).execute(input, context())).output).toMatch(/^1\n/);
});

test("the description and the default timeout follow the manager's options", ({ manage }) => {
  const tool = createNotebookTool({ manager: manage({ timeoutMs: 9000, tools: { lookUp: async () => 1 } }) });
  expect(tool.id).toBe("notebook");
  expect(tool.description).toContain("lookUp");
  expect(NotebookTool.description).not.toContain("tool.");
  expect(JSON.stringify(tool.parameters)).toContain("The default is 9000");
});

test("a manager that is not one is refused", () => {
  expect(() => createNotebookTool({ manager: {} as PythonKernelManager })).toThrow("Invalid `manager`");
});
