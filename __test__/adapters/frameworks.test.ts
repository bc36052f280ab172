// Each tool inside its real framework. `npm run lint` checks that these lines need no cast.
import { join } from "node:path";
import {
  anthropicTool,
  claudeAgentTool,
  type FrameworkToolOptions,
  langChainTool,
  mastraTool,
  openAiAgentsTool,
  plainTool,
  type ToolKernel,
} from "ipython-provisioner/frameworks";
import { beforeAll, describe, expect } from "vitest";
import { test } from "../manager/support.js";
import { hasFile, lines, waitUntil } from "../support/index.js";
import { scriptedApi, type Wire } from "./scripted-api.js";
import { frameworksRun, PNG, SHOWS_IMAGE } from "./support.js";

interface Turn {
  kernel: ToolKernel;
  input: object;
  dir: string;
  stop: AbortController;
  options?: FrameworkToolOptions;
}

/** What the model was sent. `isError` is undefined where the protocol has no such flag. */
interface Sent {
  text: string;
  images: string[];
  isError?: boolean;
}

const blocksOf = (content: Wire): Wire[] => (typeof content === "string" ? [{ text: content }] : content);

function sent(content: Wire, imageOf: (block: Wire) => string | undefined, isError?: boolean): Sent {
  const blocks = blocksOf(content);
  return {
    text: blocks.map(({ text = "" }) => text).join(""),
    images: blocks.flatMap((block) => imageOf(block) ?? []),
    isError,
  };
}

const fromAnthropic = ({ content, is_error = false }: Wire) => sent(content, ({ source }) => source?.data, is_error);

async function chatModel(url: string, supportsMultiPartToolContent = false) {
  const { createOpenAICompatible } = await import("@ai-sdk/openai-compatible");
  return createOpenAICompatible({ name: "scripted", baseURL: `${url}/v1`, supportsMultiPartToolContent })("model");
}

const fromChat = ({ content }: Wire) => sent(content, ({ image_url }) => image_url?.url.split(",")[1]);

const FRAMEWORKS: Record<string, (turn: Turn) => Promise<Sent>> = {
  async "the Anthropic SDK"({ kernel, input, stop, options }) {
    const [{ default: Anthropic }, api] = await Promise.all([import("@anthropic-ai/sdk"), scriptedApi(input)]);
    await new Anthropic({ baseURL: api.url, apiKey: "none" }).beta.messages.toolRunner(
      {
        model: "model",
        max_tokens: 100,
        messages: [{ role: "user", content: "Go." }],
        tools: [anthropicTool(kernel, options)],
      },
      { signal: stop.signal },
    );
    return fromAnthropic(api.result);
  },

  async "the Claude Agent SDK"({ kernel, input, dir, stop, options }) {
    const [{ createSdkMcpServer, query }, api] = await Promise.all([
      import("@anthropic-ai/claude-agent-sdk"),
      scriptedApi(input),
    ]);
    const env = {
      PATH: process.env.PATH,
      HOME: dir,
      TMPDIR: dir,
      CLAUDE_CONFIG_DIR: join(dir, "claude"),
      ANTHROPIC_BASE_URL: api.url,
      ANTHROPIC_API_KEY: "none",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      // Whatever else it may try ends at the scripted server too.
      HTTPS_PROXY: api.url,
      NO_PROXY: "127.0.0.1",
    };
    const mcpServers = { kernel: createSdkMcpServer({ name: "kernel", tools: [claudeAgentTool(kernel, options)] }) };
    const settings = { env, cwd: dir, tools: [], settingSources: [], persistSession: false, abortController: stop };
    for await (const _ of query({
      prompt: "Go.",
      options: { ...settings, mcpServers, allowedTools: ["mcp__kernel__python"] },
    }));
    return fromAnthropic(api.result);
  },

  async "OpenAI Agents"({ kernel, input, stop, options }) {
    const [{ Agent, OpenAIProvider, Runner, setTracingDisabled, tool }, api] = await Promise.all([
      import("@openai/agents"),
      // Its strict mode has a model write null for what it leaves out.
      scriptedApi({ timeout: null, ...input }),
    ]);
    setTracingDisabled(true);
    const agent = new Agent({ name: "analyst", model: "model", tools: [tool(openAiAgentsTool(kernel, options))] });
    const modelProvider = new OpenAIProvider({ baseURL: `${api.url}/v1`, apiKey: "none" });
    await new Runner({ modelProvider }).run(agent, "Go.", { signal: stop.signal });
    return sent(api.result.output, ({ image_url }) => image_url?.split(",")[1]);
  },

  async LangChain({ kernel, input, stop, options }) {
    const { createAgent, FakeToolCallingModel, ToolMessage, tool } = await import("langchain");
    const model = new FakeToolCallingModel({ toolCalls: [[{ id: "call_1", name: "python", args: { ...input } }], []] });
    const agent = createAgent({ model, tools: [tool(...langChainTool(kernel, options))] });
    const { messages } = await agent.invoke({ messages: "Go." }, { signal: stop.signal });
    const result = messages.find(ToolMessage.isInstance);
    return sent(
      result?.contentBlocks,
      ({ type, data }) => (type === "image" ? data : undefined),
      result?.status === "error",
    );
  },

  async Mastra({ kernel, input, stop, options }) {
    const [{ Agent }, { createTool }] = await Promise.all([import("@mastra/core/agent"), import("@mastra/core/tools")]);
    const api = await scriptedApi(input);
    const tools = { python: createTool(mastraTool(kernel, options)) };
    const agent = new Agent({
      id: "analyst",
      name: "analyst",
      instructions: "",
      model: await chatModel(api.url, options?.images),
      tools,
    });
    await agent.generate("Go.", { abortSignal: stop.signal });
    return fromChat(api.result);
  },

  async "the AI SDK"({ kernel, input, stop, options }) {
    const [{ generateText, isStepCount }, { aiSdkTool }] = await Promise.all([
      import("ai"),
      import("ipython-provisioner/ai-sdk"),
    ]);
    const api = await scriptedApi(input);
    const [model, tools] = [await chatModel(api.url, options?.images), { python: aiSdkTool(kernel, options) }];
    await generateText({ model, tools, prompt: "Go.", stopWhen: isStepCount(2), abortSignal: stop.signal });
    return fromChat(api.result);
  },
};

const SENDS_NO_IMAGES = ["Mastra", "the AI SDK"];

beforeAll(() => {
  Object.assign(process.env, { MASTRA_TELEMETRY_DISABLED: "1", LANGSMITH_TRACING: "false" });
});

describe.skipIf(!frameworksRun).for(Object.entries(FRAMEWORKS))(
  "%s (needs Node 22)",
  { timeout: 120_000 },
  ([name, converse]) => {
    const turn = (
      kernel: ToolKernel,
      dir: string,
      input: object,
      options?: FrameworkToolOptions,
      stop = new AbortController(),
    ) => converse({ kernel, input, dir, stop, options });

    test("runs a cell on an evicted conversation, and by default never sends its image as text", async ({
      manage,
      dir,
    }) => {
      const client = await manage().client("ann");
      await client.set("total", 6);
      await client.shutdown();
      const { text, images, isError } = await turn(client, dir, { code: `${SHOWS_IMAGE}\ntotal * 7000` });
      const sendsImages = !SENDS_NO_IMAGES.includes(name);
      expect([text.includes("42000"), text.includes(PNG.slice(0, 20)), isError ?? false]).toEqual([true, false, false]);
      expect([images.length, text.includes("not sent images")]).toEqual([Number(sendsImages), !sendsImages]);
    });

    test("sends images or not, as it is told", async ({ python, dir }) => {
      const images = SENDS_NO_IMAGES.includes(name);
      expect((await turn(python, dir, { code: SHOWS_IMAGE }, { images })).images).toEqual(images ? [PNG] : []);
    });

    test.for([
      ["an exception", { code: "1 / 0" }, "ZeroDivisionError"],
      ["an argument that does not exist", { code: "1", packages: ["numpy"] }, "packages"],
    ] as const)("tells the model of %s", async ([, input, expected], { python, dir }) => {
      const { text, isError } = await turn(python, dir, input);
      expect([text, isError ?? true]).toEqual([expect.stringContaining(expected), true]);
    });

    test("stops the cell at an abort, and keeps the variables", async ({ python, dir }) => {
      const stop = new AbortController();
      const code = lines("import time", "total = 7", "open('began', 'w').close()", "time.sleep(600)");
      const ended = turn(python, dir, { code }, {}, stop).catch(() => {});
      await waitUntil(() => hasFile(dir, "began"));
      stop.abort();
      await ended;
      expect(await python.get("total")).toBe(7);
    });
  },
);

describe("the plain tool", () => {
  test("has a schema that is JSON Schema and a Standard Schema", ({ provision }) => {
    const { schema } = plainTool(provision({ history: true }));
    const { validate, jsonSchema } = schema["~standard"];
    expect(JSON.parse(JSON.stringify(schema))).toEqual(jsonSchema.input());
    expect(Object.keys(schema.properties)).toEqual(["code", "timeout", "undo"]);
    expect(validate({ code: "1", timeout: null })).toEqual({ value: { code: "1" } });
    expect(validate({ code: 1 })).toEqual({ issues: [{ message: expect.stringContaining("`code`") }] });
  });

  test("introduces a conversation's kernel once, however many tools are made", async ({ manage }) => {
    const manager = manage();
    const textOf = async () => (await plainTool(await manager.client("ann")).run({ code: "6 * 7" })).text;
    expect([await textOf(), await textOf()]).toEqual([expect.stringMatching(/^\[Python 3/), "42"]);
  });

  test("refuses what is no kernel, and a kernel's options", async ({ manage, python }) => {
    const pending = manage().client("ann");
    expect(() => plainTool(pending as never)).toThrow("await manager.client(id)");
    expect(() => plainTool(python, { sandbox: true } as never)).toThrow("Invalid `sandbox`");
    await pending;
  });
});
