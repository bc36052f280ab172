import { join } from "node:path";
import type { ToolResultMessage } from "@earendil-works/pi-ai";
import type { AgentSessionRuntime, ExtensionFactory, SessionManager } from "@earendil-works/pi-coding-agent";
import type { PythonExtensionOptions } from "ipython-provisioner/pi";
import type { IpythonToolDetails } from "ipython-provisioner/tools";
import { beforeAll, vi } from "vitest";
import { test as base, suiteOptions } from "../support/index.js";
import { withoutIntroduction } from "../tools/support.js";
import { frameworksRun, piEnvironment } from "./support.js";

const load = () =>
  Promise.all([
    import("@earendil-works/pi-coding-agent"),
    import("@earendil-works/pi-ai"),
    import("ipython-provisioner/pi"),
  ]);

beforeAll(async () => void (frameworksRun && (await load())), 120_000);

interface Setup {
  options?: PythonExtensionOptions;
  /** Another extension, loaded beside ours. */
  beside?: ExtensionFactory;
  /** A new session with a file, by default. */
  session?: (managers: typeof SessionManager, sessions: string) => SessionManager;
}

export type CellMessage = ToolResultMessage & { details: IpythonToolDetails; text: string };

export interface Pi {
  runtime: AgentSessionRuntime;
  /** Sends a prompt, to which the model answers with one call of `ipython`. */
  call(input: string | Record<string, string | number>): Promise<CellMessage>;
  /** The `repr` of a cell's last expression. */
  value(code: string): Promise<string | undefined>;
  /** The entry that the conversation now ends in. */
  leaf(): string;
  /** Hears the text of each partial result. */
  onUpdate(listener: (text: string) => void): void;
  /** What the model was last sent, as JSON. */
  lastRequest(): string;
}

async function start(dir: string, setup: Setup): Promise<Pi> {
  const [pi, ai, { createPythonExtension }] = await load();
  const faux = ai.fauxProvider({ models: [{ id: "scripted", input: ["text", "image"] }] });
  const agentDir = join(dir, "agent");
  const sessions = join(agentDir, "sessions");
  const extensionFactories = [createPythonExtension({ ...suiteOptions, ...setup.options }), setup.beside ?? (() => {})];
  const modelRuntime = await pi.ModelRuntime.create({ authPath: join(agentDir, "auth.json"), modelsPath: null });
  modelRuntime.registerNativeProvider(faux.provider);

  const runtime = await pi.createAgentSessionRuntime(
    async ({ cwd, sessionManager, sessionStartEvent }) => {
      const resourceLoaderOptions = { extensionFactories, noContextFiles: true, noSkills: true };
      const services = await pi.createAgentSessionServices({ cwd, agentDir, modelRuntime, resourceLoaderOptions });
      const model = faux.getModel();
      const made = await pi.createAgentSessionFromServices({ services, sessionManager, sessionStartEvent, model });
      return { ...made, services, diagnostics: services.diagnostics };
    },
    {
      cwd: dir,
      agentDir,
      sessionManager: setup.session?.(pi.SessionManager, sessions) ?? pi.SessionManager.create(dir, sessions),
    },
  );

  let request = "";
  const call: Pi["call"] = async (input) => {
    const { session } = runtime;
    const toolCall = ai.fauxToolCall("ipython", typeof input === "string" ? { code: input } : input);
    faux.setResponses([
      ai.fauxAssistantMessage(toolCall, { stopReason: "toolUse" }),
      (context) => {
        request = JSON.stringify(context);
        return ai.fauxAssistantMessage("Done.");
      },
    ]);
    await session.prompt("Go on.");
    const message = session.messages.find((each) => each.role === "toolResult" && each.toolCallId === toolCall.id);
    if (message?.role !== "toolResult") throw new Error(`No result: ${JSON.stringify(session.messages.at(-1))}`);
    const text = message.content.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n");
    return { ...message, text: withoutIntroduction(text) } as CellMessage;
  };

  return {
    runtime,
    call,
    async value(code) {
      const { isError, text, details } = await call(code);
      if (isError) throw new Error(text);
      return details.result;
    },
    leaf: () => runtime.session.sessionManager.getLeafId() ?? "",
    onUpdate(listener) {
      runtime.session.subscribe((event) => {
        if (event.type === "tool_execution_update") listener(event.partialResult.content[0].text);
      });
    },
    lastRequest: () => request,
  };
}

export const test = base.extend<{ startPi: (setup?: Setup) => Promise<Pi> }>({
  startPi: async ({ dir }, use) => {
    for (const [name, value] of Object.entries(piEnvironment(dir))) vi.stubEnv(name, value);
    const started: Pi[] = [];
    await use(async (setup = {}) => {
      const pi = await start(dir, setup);
      started.push(pi);
      return pi;
    });
    for (const { runtime } of started) await runtime.dispose();
    vi.unstubAllEnvs();
  },
});
