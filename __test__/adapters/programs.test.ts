// The adapters as users start them: in a process of their own, from a project that has installed the package.
import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect } from "vitest";
import { tempVariables, test, waitUntilGone, writeFile } from "../support/index.js";
import { withoutIntroduction } from "../tools/support.js";
import { frameworksRun, installInto, piEnvironment, ROOT } from "./support.js";

const PI = join(ROOT, "node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js");
const FINDS_PRIME = "next(n for n in range(10**6, 10**7) if all(n % d for d in range(2, 1001)))";

/** A model for pi that runs its prompt as a cell, and answers with the result. */
const PI_MODEL = `
  import { fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai";
  export const faux = fauxProvider({ provider: "scripted", models: [{ id: "echo" }] });
  const last = ({ messages }) => messages.findLast(({ role }) => role !== "system").content[0].text;
  faux.setResponses([
    (context) => fauxAssistantMessage(fauxToolCall("ipython", { code: last(context) }), { stopReason: "toolUse" }),
    (context) => fauxAssistantMessage(last(context)),
  ]);
  export default (pi) => pi.registerProvider(faux.provider);
`;

/** Stands in for the gateway with a model that runs one cell, and answers with the result. */
const AI_SDK_MODEL = `
  import { MockLanguageModelV4 } from "ai/test";
  const input = JSON.stringify({ code: ${JSON.stringify(FINDS_PRIME)} });
  const reply = (part, unified) => ({
    content: [part], finishReason: { unified }, usage: { inputTokens: {}, outputTokens: {} }, warnings: [],
  });
  const doGenerate = async ({ prompt }) => prompt.length === 1
    ? reply({ type: "tool-call", toolCallId: "call", toolName: "python", input }, "tool-calls")
    : reply({ type: "text", text: prompt.at(-1).content[0].output.value }, "stop");
  globalThis.AI_SDK_DEFAULT_PROVIDER = { specificationVersion: "v4", languageModel: () => new MockLanguageModelV4({ doGenerate }) };
`;

/** Embeds pi, runs its argument as a cell, disposes of the session, and then does as `ending` says. */
const embedding = (sessionManager: string, ending: string) => `
  import { createAgentSession, DefaultResourceLoader, getAgentDir, ModelRuntime, SessionManager } from "@earendil-works/pi-coding-agent";
  import { createPythonExtension } from "ipython-provisioner/pi";
  import { faux } from "./model.mjs";
  const modelRuntime = await ModelRuntime.create();
  modelRuntime.registerNativeProvider(faux.provider);
  const extensionFactories = [createPythonExtension({ history: false, snapshot: { debounceMs: 600_000 } })];
  const resourceLoader = new DefaultResourceLoader({ cwd: process.cwd(), agentDir: getAgentDir(), extensionFactories });
  await resourceLoader.reload();
  const sessionManager = SessionManager.${sessionManager}(process.cwd());
  const { session } = await createAgentSession({ model: faux.getModel(), modelRuntime, resourceLoader, sessionManager });
  await session.prompt(process.argv[2]);
  console.log(session.getLastAssistantText());
  session.dispose();
  ${ending}
`;

/** What a program prints, once it has ended by itself. */
async function output(dir: string, signal: AbortSignal, ...args: string[]): Promise<string> {
  const env = { ...process.env, ...piEnvironment(dir), ...tempVariables(dir) };
  const running = promisify(execFile)(process.execPath, args, { cwd: dir, env, signal });
  running.child.stdin?.end();
  return withoutIntroduction((await running).stdout).trim();
}

describe.skipIf(!frameworksRun)("whole programs (needs Node 22)", { timeout: 120_000 }, () => {
  const pi = (...args: string[]) => [PI, "-e", "model.mjs", "--model", "scripted/echo", "--print", ...args];

  test("pi's command runs the example, and resumes its state from the installed package", async ({ dir, signal }) => {
    installInto(dir);
    writeFile(dir, "model.mjs", PI_MODEL);
    const example = writeFile(dir, "example.js", readFileSync(join(ROOT, "examples/pi.js"), "utf8"));
    expect(await output(dir, signal, ...pi("-e", example, `(prime := ${FINDS_PRIME})`))).toBe("1000003");
    const resumed = pi("-e", "./node_modules/ipython-provisioner", "--continue", "prime + 1");
    expect(await output(dir, signal, ...resumed)).toBe("1000004");
  });

  test("a host that exits just after `session.dispose()` loses no state", async ({ dir, signal }) => {
    installInto(dir);
    writeFile(dir, "model.mjs", PI_MODEL);
    const host = writeFile(dir, "host.mjs", embedding("continueRecent", "process.exit(0);"));
    const pid = await output(dir, signal, host, "import os; (pid := os.getpid())");
    await waitUntilGone(Number(pid));
    expect(await output(dir, signal, host, "pid")).toBe(pid);
  });

  test("a host with a session in memory ends by itself, and leaves nothing", async ({ dir, signal }) => {
    installInto(dir);
    writeFile(dir, "model.mjs", PI_MODEL);
    const host = writeFile(dir, "host.mjs", embedding("inMemory", ""));
    await waitUntilGone(Number(await output(dir, signal, host, "import os; os.getpid()")));
    // The supervisor removes the kernel's folder only once the kernel has gone.
    await expect.poll(() => readdirSync(dir).filter((name) => name.startsWith("ipython-provisioner"))).toEqual([]);
  });

  test("the AI SDK example answers with what Python found", async ({ dir, signal }) => {
    installInto(dir);
    const model = writeFile(dir, "model.mjs", AI_SDK_MODEL);
    const example = join(ROOT, "examples/ai-sdk.js");
    expect(await output(dir, signal, "--import", model, example, "scripted/model")).toBe("1000003");
  });
});

test.for(["pi.js", "ai-sdk.js"])("the guide shows examples/%s as it is", (name) => {
  const code = readFileSync(join(ROOT, "examples", name), "utf8");
  expect(readFileSync(join(ROOT, "docs/harnesses.md"), "utf8")).toContain(`\`\`\`js\n${code}\`\`\``);
});
