import { join } from "node:path";
import { createExecutePythonTool, createIpythonTool } from "ipython-provisioner/tools";
import { describe, expect, onTestFinished } from "vitest";
import { evaluate, run, tracebackOf, waitUntil } from "../support/index.js";
import { test, versions } from "./support.js";

const REFUSAL = "Cannot install berry: the host does not allow it";

describe("install: false", () => {
  test("allows `packages`, and refuses every other way in", async ({ provision }) => {
    const python = provision({ install: false, packages: ["apple"] });
    const client = await python.ensure();
    await expect(client.install(["berry"])).rejects.toMatchObject({
      code: "INSTALL_FAILED",
      message: expect.stringContaining(REFUSAL),
    });
    for (const line of ["%pip install berry", "!pip install berry"]) {
      expect(tracebackOf(await python.execute(line))).toContain(REFUSAL);
    }
    await client.restart();
    expect(await versions(client, "apple")).toEqual(["2.0"]);
  });

  test("is not contradicted by what a model is told", async ({ provision, dir }) => {
    const python = provision({ install: false });
    expect(createIpythonTool(dir, { provisioner: python }).description).not.toContain("%pip");
    expect((await python.execute("import berry")).stderr).toContain("`%pip` cannot install here");
  });
});

describe("an install function", () => {
  test("is asked once about each requirement, and decides", async ({ provision }) => {
    const asked: unknown[] = [];
    const python = provision({
      sessionId: "ann",
      async install(requirements, { sessionId }) {
        asked.push([sessionId, ...requirements]);
        return !requirements.includes("berry");
      },
    });
    await run(python, "%pip install apple==1.0");
    expect(tracebackOf(await python.execute("%pip install apple==1.0 berry"))).toContain(REFUSAL);
    await (await python.ensure()).restart();
    expect(await versions(python, "apple")).toEqual(["1.0"]);
    expect(asked).toEqual([
      ["ann", "apple==1.0"],
      ["ann", "berry"],
    ]);
  });

  test("is asked about what a saved state had installed", async ({ provision, dir }) => {
    const snapshotDir = join(dir, "state");
    const first = provision({ snapshotDir });
    await run(first, "%pip install berry\ntotal = 7");
    await first.dispose();
    const asked: string[] = [];
    const second = provision({ snapshotDir, install: (requirements) => asked.push(...requirements) > 0 });
    expect([await versions(second, "berry"), await evaluate(second, "total"), asked]).toEqual([
      ["1.0"],
      "7",
      ["berry"],
    ]);
  });

  test.for<[string, () => unknown, string]>([
    ["throws", () => Promise.reject(new Error("ask your admin")), "ask your admin"],
    ["gives anything but true", () => "yes", REFUSAL],
  ])("refuses if it %s", async ([, install, message], { provision }) => {
    const python = provision({ install: install as () => boolean });
    expect(tracebackOf(await python.execute("%pip install berry"))).toContain(message);
    expect((await python.execute("import berry")).error?.ename).toBe("ModuleNotFoundError");
  });

  test("is told when the cell is aborted", async ({ provision }) => {
    let given: AbortSignal | undefined;
    const python = provision({
      install(_, { signal }) {
        given = signal;
        return new Promise(() => {});
      },
    });
    const stop = new AbortController();
    const cell = python.execute("%pip install berry", { signal: stop.signal });
    await waitUntil(() => given !== undefined);
    stop.abort();
    expect([(await cell).status, given?.aborted]).toEqual(["aborted", true]);
  });

  test.for([false, true])("governs the packages of execute_python, with keepState %s", async (keepState, { dir }) => {
    const tool = createExecutePythonTool({
      cwd: dir,
      keepState,
      install: (requirements) => !requirements.includes("berry"),
    });
    onTestFinished(tool.dispose);
    const textOf = async (code: string, packages: string[]) =>
      JSON.stringify((await tool.execute("id", { code, packages })).content);
    expect(await textOf("1", ["berry"])).toContain(REFUSAL);
    await textOf("import apple\ntotal = 6", ["apple"]);
    expect(await textOf("1", ["berry"])).toContain(REFUSAL);
    expect(await textOf("total * 7000", [])).toContain("42000");
    await tool.dispose();
  });
});
