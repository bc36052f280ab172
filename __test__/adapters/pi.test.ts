import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { ExtensionFactory } from "@earendil-works/pi-coding-agent";
import { createPythonExtension } from "ipython-provisioner/pi";
import { describe, expect } from "vitest";
import { onlyBlock } from "../docs/pages.js";
import { deferred, hasFile, NO_POSIX_SHELL, skipIf, waitUntil, writeFile } from "../support/index.js";
import { test } from "./pi-support.js";
import { FLOODS, frameworksRun, isPng, PLOTS, PRINTS_IN_STEPS, SHOWS_IMAGE, SPINS } from "./support.js";

test.for([
  [{ snapshotDir: "state" }, /Invalid `snapshotDir`.*`snapshotRoot`/s],
  [{ provisioner: {} }, /Invalid `provisioner`.*its own kernel/s],
  [{ snapshotRoot: "" }, /Invalid `snapshotRoot`/],
  [{ harnessTools: "no" }, /Invalid `harnessTools`/],
  [{ timeoutMs: -1 }, /Invalid `timeoutMs`/],
  [null, /Invalid `options`/],
] as const)("the extension refuses the options %j before pi loads it", ([options, message]) => {
  expect(() => createPythonExtension(options as never)).toThrow(message);
});

describe.skipIf(!frameworksRun)("cells in pi (needs Node 22)", () => {
  test("a variable is kept between calls, in a kernel with the given options", async ({ startPi, dir }) => {
    const pi = await startPi({ options: { bootstrapCode: "import os; step = 2" } });
    await pi.call("total = 40");
    expect(await pi.value("total + step, os.getcwd()")).toBe(`(42, '${dir.replaceAll("\\", "\\\\")}')`);
  });

  test("each update has the output so far, while the cell runs", async ({ startPi, dir }) => {
    const pi = await startPi();
    pi.onUpdate((text) => {
      if (text === "one\n") writeFile(dir, "go");
      if (text === "one\ntwo\n") writeFile(dir, "end");
    });
    expect((await pi.call(PRINTS_IN_STEPS)).details.stdout).toBe("one\ntwo\n");
  });

  test("a flood makes few updates, and small ones", async ({ startPi }) => {
    const pi = await startPi();
    const sizes: number[] = [];
    pi.onUpdate((text) => sizes.push(text.length));
    expect((await pi.call(FLOODS)).text).toContain("the answer");
    expect(Math.max(...sizes)).toBeLessThanOrEqual(4000);
    expect(sizes.length).toBeLessThan(150);
  });

  test("a figure reaches the model as an image", { timeout: 90_000 }, async ({ startPi }) => {
    const pi = await startPi();
    const image = (await pi.call(PLOTS)).content.find((block) => block.type === "image");
    expect(isPng(image?.data)).toBe(true);
    expect(pi.lastRequest()).toContain(image?.data);
  });

  test("a failed cell is an error that keeps its image and details", async ({ startPi }) => {
    const pi = await startPi();
    expect(await pi.call(`${SHOWS_IMAGE}\n1 / 0`)).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining("ZeroDivisionError") }, { type: "image", mimeType: "image/png" }],
      details: { status: "error", errorEname: "ZeroDivisionError" },
    });
  });

  test("an abort stops the cell and keeps the variables", async ({ startPi }) => {
    const pi = await startPi();
    await pi.call("total = 7");
    pi.onUpdate((text) => void (text === "spinning\n" && pi.runtime.session.abort()));
    expect(await pi.call(SPINS)).toMatchObject({ isError: true, details: { status: "aborted" } });
    expect(await pi.value("total")).toBe("7");
  });

  test("a Python that cannot start is an error that says why", async ({ startPi }) => {
    const pi = await startPi({ options: { python: "./missing" } });
    expect(await pi.call("1")).toMatchObject({ isError: true, text: expect.stringContaining("Python not found") });
  });
});

describe.skipIf(!frameworksRun)("pi's tools in a cell (needs Node 22)", () => {
  const offering =
    (execute: (signal?: AbortSignal) => Promise<string>): ExtensionFactory =>
    (pi) =>
      pi.registerTool({
        name: "lookup",
        label: "Lookup",
        description: "Looks a thing up.",
        parameters: { type: "object", properties: {} },
        execute: async (_id, _input, signal) => ({
          content: [{ type: "text", text: await execute(signal) }],
          details: {},
        }),
      });

  test("a hook sees each call, and one that it blocks is a Python error", async ({ startPi, dir }) => {
    const asked: unknown[] = [];
    const pi = await startPi({
      beside: (api) =>
        void api.on("tool_call", (event) => {
          if (event.toolName !== "write") return undefined;
          asked.push(event.input.path);
          return event.input.path === "secret.txt" ? { block: true, reason: "the user said no" } : undefined;
        }),
    });
    const cell = await pi.call('for name in "notes.txt", "secret.txt": tool.write(path=name, content="hello")');
    expect(cell.text).toContain('RuntimeError: pi did not complete the call to tool "write": the user said no');
    expect(asked).toEqual(["notes.txt", "secret.txt"]);
    expect(readFileSync(join(dir, "notes.txt"), "utf8")).toBe("hello");
    expect(hasFile(dir, "secret.txt")).toBe(false);
  });

  test("a tool gives its data if it has any, and else its text", async ({ startPi }) => {
    skipIf(...NO_POSIX_SHELL);
    const pi = await startPi({ beside: offering(async () => "found") });
    expect(await pi.value('tool.bash(command="printf hi")["output"], tool.lookup()')).toBe("('hi', 'found')");
  });

  test("the guide's cell lists the changed files", async ({ startPi, dir }) => {
    skipIf(...NO_POSIX_SHELL);
    const pi = await startPi();
    await pi.value("!git init -q && echo one > a.txt && git add a.txt && echo two > a.txt");
    await pi.value(onlyBlock("docs/harnesses.md", "python"));
    expect(readFileSync(join(dir, "changed.txt"), "utf8")).toBe("a.txt");
  });

  test("the model and `help` are told of the tools, which leave out this one", async ({ startPi }) => {
    const pi = await startPi({ beside: offering(async () => "") });
    expect(await pi.value("'ipython' in dir(tool), tool.lookup.__doc__[:17]")).toBe("(False, 'Looks a thing up.')");
    expect(pi.lastRequest()).toContain("your other tools (read, bash, edit, write, lookup)");
    expect((await pi.call("tool.ipython(code='1')")).text).toMatch(/RuntimeError: .*"ipython".*not found/);
  });

  test("a tool that pi gains later can be called, and one that it loses cannot", async ({ startPi }) => {
    const pi = await startPi();
    await pi.call("1");
    pi.runtime.session.setActiveToolsByName(["ipython", "ls"]);
    expect(await pi.value("'agent' in str(tool.ls())")).toBe("True");
    expect((await pi.call("tool.bash(command='true')")).details.errorEname).toBe("RuntimeError");
  });

  test("an abort reaches the tool that the cell is waiting for", async ({ startPi }) => {
    const [called, aborted] = [deferred(), deferred<string>()];
    const pi = await startPi({
      beside: offering((signal) => {
        signal?.addEventListener("abort", () => aborted.resolve("stopped"));
        called.resolve();
        return aborted.promise;
      }),
    });
    const cell = pi.call("tool.lookup()");
    await called.promise;
    await pi.runtime.session.abort();
    await aborted.promise;
    expect((await cell).details.status).toBe("aborted");
  });

  test("a thread cannot call a tool between cells", async ({ startPi, dir }) => {
    const pi = await startPi();
    await pi.call(`import os, threading, time
def later():
    global refusal
    while not os.path.exists("go"): time.sleep(0.005)
    try: tool.bash(command="true")
    except RuntimeError as error: refusal = str(error)
    os.mkdir("tried")
threading.Thread(target=later).start()`);
    writeFile(dir, "go");
    await waitUntil(() => hasFile(dir, "tried"));
    expect(await pi.value("refusal")).toContain("only be called while a cell is running");
  });

  test("the host's own tools and handler stand beside pi's", async ({ startPi }) => {
    skipIf(...NO_POSIX_SHELL);
    const hostHandlers = { "tool.call": () => "handled" };
    const pi = await startPi({ options: { tools: { read: () => "mine" }, hostHandlers } });
    const code = 'tool.read(), tool.other(), tool.bash(command="printf pi")["output"]';
    expect(await pi.value(code)).toBe("('mine', 'handled', 'pi')");
  });

  test("`harnessTools: false` keeps them from cells", async ({ startPi }) => {
    const pi = await startPi({ options: { harnessTools: false } });
    expect((await pi.call("tool.bash(command='true')")).text).toContain('there is no tool "bash"');
    expect(pi.lastRequest()).not.toContain("your other tools");
  });
});
