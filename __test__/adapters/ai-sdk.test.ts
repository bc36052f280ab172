import type { PythonTool, PythonToolOptions, PythonToolOutput } from "ipython-provisioner/ai-sdk";
import { beforeAll, describe, expect } from "vitest";
import { test as base, isAlive, suiteOptions, writeFile } from "../support/index.js";
import { FLOODS, frameworksRun, isPng, PLOTS, PRINTS_IN_STEPS, SHOWS_IMAGE, SPINS } from "./support.js";

const load = () => Promise.all([import("ai"), import("ai/test"), import("ipython-provisioner/ai-sdk")]);

const test = base.extend<{ makeTool: (options?: PythonToolOptions) => PythonTool }>({
  makeTool: async ({ dir }, use) => {
    const [, , { pythonTool }] = await load();
    const made: PythonTool[] = [];
    await use((options) => {
      const python = pythonTool({ ...suiteOptions, cwd: dir, ...options });
      made.push(python);
      return python;
    });
    await Promise.all(made.map((python) => python.dispose()));
  },
});

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

interface Watch {
  abortSignal?: AbortSignal;
  onPreliminary?: (output: PythonToolOutput) => void;
}

/** Streams a model that makes all these calls in one step, and gives the results as its next step is sent them. */
async function converse(python: PythonTool, inputs: (string | object)[], { abortSignal, onPreliminary }: Watch = {}) {
  const [{ streamText, isStepCount }, { MockLanguageModelV4, convertArrayToReadableStream }] = await load();
  const calls = inputs.map((input, index) => ({
    type: "tool-call" as const,
    toolCallId: `call-${index}`,
    toolName: "python",
    input: JSON.stringify(typeof input === "string" ? { code: input } : input),
  }));
  const finish = (unified: "tool-calls" | "stop") =>
    ({ type: "finish", finishReason: { unified, raw: undefined }, usage }) as const;
  const model = new MockLanguageModelV4({
    doStream: [[...calls, finish("tool-calls")], [finish("stop")]].map((parts) => ({
      stream: convertArrayToReadableStream(parts),
    })),
  });
  const { fullStream } = streamText({ model, prompt: "Go.", tools: { python }, stopWhen: isStepCount(2), abortSignal });
  for await (const part of fullStream) {
    if (part.type === "error") throw part.error;
    if (part.type === "tool-result" && part.preliminary) onPreliminary?.(part.output as PythonToolOutput);
  }
  const sent = model.doStreamCalls[1]?.prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
  return sent?.flatMap((part) => (part.type === "tool-result" ? part.output : [])) ?? [];
}

const text = (value: string) => ({ type: "text", value: expect.stringContaining(value) });
const errorText = (value: string) => ({ type: "error-text", value: expect.stringContaining(value) });

describe.skipIf(!frameworksRun)("the AI SDK's tool (needs Node 22)", () => {
  beforeAll(() => load().then(() => {}), 120_000);

  test("a variable is kept between calls, and not shared with another tool", async ({ makeTool }) => {
    const python = makeTool();
    await converse(python, ["total = 40"]);
    expect(await converse(python, ["total + 2"])).toEqual([text("42")]);
    expect(await converse(makeTool(), ["total"])).toEqual([errorText("NameError")]);
  });

  test("the calls of one step run in their order", async ({ makeTool }) => {
    const results = await converse(makeTool(), ["rows = [1]", "rows.append(2)", "rows"]);
    expect(results.at(-1)).toEqual(text("[1, 2]"));
  });

  test("preliminary results have the start, then the output so far", async ({ makeTool, dir }) => {
    const statuses = new Set<string>();
    const onPreliminary = ({ status, text }: PythonToolOutput) => {
      statuses.add(status);
      if (text === "one\n") writeFile(dir, "go");
      if (text === "one\ntwo\n") writeFile(dir, "end");
    };
    expect(await converse(makeTool(), [PRINTS_IN_STEPS], { onPreliminary })).toEqual([text("one\ntwo")]);
    expect([...statuses]).toEqual(["starting", "running", "ok"]);
  });

  test("a preliminary result has no colours, and only the last frame of a progress bar", async ({ makeTool }) => {
    const stop = new AbortController();
    let shown = "";
    const onPreliminary = ({ text }: PythonToolOutput) => {
      if (!text.endsWith("spinning\n")) return;
      shown ||= text;
      stop.abort();
    };
    const code = `print("1%\\r\\x1b[32m99%\\x1b[0m\\r")\n${SPINS}`;
    await converse(makeTool(), [code], { abortSignal: stop.signal, onPreliminary });
    expect(shown).toBe("99%\nspinning\n");
  });

  test("a flood makes few preliminary results, and small ones", async ({ makeTool }) => {
    const sizes: number[] = [];
    const onPreliminary = ({ status, text }: PythonToolOutput) => status === "running" && sizes.push(text.length);
    expect(await converse(makeTool(), [FLOODS], { onPreliminary })).toEqual([text("the answer")]);
    expect(Math.max(...sizes)).toBeLessThanOrEqual(4000);
    expect(sizes.length).toBeLessThan(150);
  });

  test("with `images`, a figure reaches the model as an image", { timeout: 90_000 }, async ({ makeTool }) => {
    const data = { type: "data", data: expect.toSatisfy(isPng) };
    expect(await converse(makeTool({ images: true }), [PLOTS])).toMatchObject([
      { type: "content", value: [{ type: "text" }, { type: "file", mediaType: "image/png", data }] },
    ]);
  });

  test("a failed cell keeps its image", async ({ makeTool }) => {
    expect(await converse(makeTool({ images: true }), [`${SHOWS_IMAGE}\n1 / 0`])).toMatchObject([
      { type: "content", value: [{ text: expect.stringContaining("ZeroDivisionError") }, { type: "file" }] },
    ]);
  });

  test("an abort stops the cell and keeps the variables", async ({ makeTool }) => {
    const [python, stop] = [makeTool(), new AbortController()];
    const onPreliminary = ({ text }: PythonToolOutput) => text === "spinning\n" && stop.abort();
    await converse(python, [`total = 7\n${SPINS}`], { abortSignal: stop.signal, onPreliminary });
    expect(await converse(python, ["total * 6"])).toEqual([text("42")]);
  });

  test("a reader that leaves stops the cell, and its last result reads as cut off", async ({ makeTool }) => {
    const [python, input] = [makeTool(), { code: SPINS }];
    const outputs = python.execute?.(input, { toolCallId: "call", messages: [], context: {} });
    for await (const output of outputs as AsyncIterable<PythonToolOutput>) {
      if (output.status !== "running") continue;
      expect(await python.toModelOutput?.({ toolCallId: "call", input, output })).toEqual(errorText("cut off"));
      break;
    }
    expect(await converse(python, ["6 * 7"])).toEqual([text("42")]);
  });

  test("bad input and a failed start are errors that the model can read", async ({ makeTool }) => {
    expect(await converse(makeTool(), [{ code: 7 }])).toEqual([errorText("`code`")]);
    expect(await converse(makeTool({ python: "./missing" }), ["1"])).toEqual([errorText("Python not found")]);
  });

  test("a bad option is refused at once", ({ makeTool }) => {
    expect(() => makeTool({ cwd: "" })).toThrow("Invalid `cwd`");
    expect(() => makeTool({ timeoutMs: -1 })).toThrow("Invalid `timeoutMs`");
  });

  test("disposing ends the tool's own kernel, and not one that was passed in", async ({ makeTool, python }) => {
    const [owner, borrower] = [makeTool(), makeTool({ provisioner: python })];
    await Promise.all([converse(owner, ["1"]), converse(borrower, ["total = 7"])]);
    const pid = owner.provisioner.manager?.pid;
    await Promise.all([owner[Symbol.asyncDispose](), borrower.dispose()]);
    expect(isAlive(pid)).toBe(false);
    expect((await python.execute("total")).result).toBe("7");
  });
});
