import { execFile } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { CodeMode } from "ipython-provisioner/code-mode";
import { createDurableCodemodeExtension } from "ipython-provisioner/pi";
import { describe, expect } from "vitest";
import { type Host, test } from "../support/index.js";
import { frameworksRun, installInto, ROOT } from "./support.js";

interface Ending {
  text: string;
  isError: boolean;
  pending: string[];
  isKept: boolean;
  prompt: string;
}

/** A harness whose model runs `code`. The tools `own` and `nested` log each call; one with `hold` does `onHold`. */
const host = (code: string, onHold = "return {}", replay = "unsafe", language = "javascript", options = {}) => `
  import { appendFileSync } from "node:fs";
  import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
  import { createModels, fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai";
  import { createRegistry, Harness } from "@earendil-works/pi-durable";
  import { openNodeJsonlStorage } from "@earendil-works/pi-durable/storage/jsonl/node";
  import { CodeMode } from "ipython-provisioner/code-mode";
  import { createDurableCodemodeExtension } from "ipython-provisioner/pi";
  const tool = (name, signalOf) => ({
    name, description: name, parameters: { type: "object" }, replay: "${replay}",
    async execute({ word, hold }, ...rest) {
      appendFileSync("calls", word + " ");
      if (!hold) return { output: [{ type: "text", text: word }] };
      const stopped = new Promise((resolve) => signalOf(...rest).addEventListener("abort", resolve));
      ${onHold};
      await stopped;
      throw new Error("stopped");
    },
  });
  let runId, prompt;
  const own = tool("own", ({ signal }) => signal);
  const execute = (args, call) => ((runId = call.idempotencyKey.split("/")[0]), own.execute(args, call));
  const codeMode = new CodeMode({ journal: "runs.sqlite", tools: [{ ...own, execute }] });
  const registry = createRegistry();
  registry.install(createDurableCodemodeExtension(codeMode, ${JSON.stringify(options)}));
  registry.install({ name: "nested", tools: [tool("nested", (api, { abortSignal }) => abortSignal)] });
  const faux = fauxProvider({ provider: "scripted", models: [{ id: "model" }] });
  const reply = (request) => {
    prompt = JSON.stringify(request);
    if (request.messages.some(({ role }) => role === "toolResult")) return fauxAssistantMessage("Done");
    return fauxAssistantMessage(fauxToolCall("codemode", ${JSON.stringify({ code, language })}), { stopReason: "toolUse" });
  };
  faux.setResponses([reply, reply]);
  const models = createModels();
  models.setProvider(faux.provider);
  const harness = await Harness.open(await openNodeJsonlStorage("session", context), { models, registry }, context);
  const root = await harness.root(context, { agent: { model: { provider: "scripted", modelId: "model" } } });
  const submission = await root.submit({ type: "input", content: "Go", requestId: "go" }, context);
  if (await submission.wait(context).catch(() => false)) {
    const { items } = await root.entries({}, 100, undefined, context);
    const { content, isError } = items.flatMap(({ model = [] }) => model).find(({ role }) => role === "toolResult");
    const pending = await codeMode.pending();
    const isKept = await codeMode.resume(runId).then(() => true, () => false);
    report({ text: content.at(-1).text, isError, pending, isKept, prompt });
  }
  await harness.close(context);
  await codeMode.close();
`;

const STOPS = {
  "an orderly close": { onHold: "void harness.close(context)", exit: { code: 0, signal: null } },
  SIGKILL: { onHold: 'process.kill(process.pid, "SIGKILL")', exit: { code: null, signal: "SIGKILL" } },
};

/** Waits for the exit first: loading the framework can take longer than a wait for a report allows. */
async function endingOf(harness: Host): Promise<Ending> {
  expect(await harness.exit, harness.stderr).toEqual({ code: 0, signal: null });
  return harness.next<Ending>();
}

const calls = (dir: string) => readFileSync(join(dir, "calls"), "utf8").trim();

describe.skipIf(!frameworksRun)("in pi-durable (needs Node 22)", { timeout: 120_000 }, () => {
  describe.for(Object.entries(STOPS))("after %s", ([, { onHold, exit }]) => {
    test.for([
      ["own", "unsafe", "a b held c", /interrupted/],
      ["nested", "unsafe", "a b held c", /interrupted/],
      ["nested", "safe", "a b held held c", /^a b {2}c$/],
    ] as const)("a script resumes at its %s, %s call", async ([tool, replay, made, text], { dir, startHost }) => {
      installInto(dir);
      const code = `return [await tools.own({ word: "a" }), await tools.nested({ word: "b" }),
        await tools.${tool}({ word: "held", hold: true }).catch((error) => error.message),
        await tools.own({ word: "c" })].join(" ")`;
      const first = startHost(host(code, onHold, replay));
      expect(await first.exit, first.stderr).toEqual(exit);
      const ending = await endingOf(startHost(host(code, undefined, replay)));
      expect(ending).toMatchObject({ text: expect.stringMatching(text), isError: false, isKept: false });
      expect(calls(dir)).toBe(made);
    });
  });

  test.for(["own", "nested"])("an abort during the %s call ends the run", async (tool, { dir, startHost }) => {
    installInto(dir);
    const code = `await tools.${tool}({ word: "held", hold: true }).catch(() => {}); await tools.own({ word: "late" })`;
    expect(await endingOf(startHost(host(code, "void root.abort(context)")))).toMatchObject({
      isError: true,
      pending: [],
    });
    expect(calls(dir)).toBe("held");
  });

  test("Python calls the harness's tools, which the prompt declares", async ({ dir, startHost }) => {
    installInto(dir);
    const ending = await endingOf(startHost(host('await tools.nested(word="a")', undefined, "unsafe", "python")));
    expect(ending.text).toBe("a");
    expect(ending.prompt).toMatch(/own\(args.*nested\(args/);
  });

  test("without harnessTools, a script has only the CodeMode's own", async ({ dir, startHost }) => {
    installInto(dir);
    const script = host("return Object.keys(tools)", undefined, "unsafe", "javascript", { harnessTools: false });
    const { text, prompt } = await endingOf(startHost(script));
    expect([text, prompt.includes("nested(args")]).toEqual(['["own"]', false]);
  });

  test.for([
    ["one/", "kept"],
    ["other/", "nothing"],
  ])("a second storage under the prefix %s loads %s", async ([prefix, loaded], { dir, startHost }) => {
    installInto(dir);
    const ask = async (code: string, conversationPrefix = "one/") => {
      const harness = startHost(host(code, undefined, "unsafe", "javascript", { conversationPrefix }));
      const { text } = await endingOf(harness);
      rmSync(join(dir, "session"), { recursive: true });
      return text;
    };
    await ask('store("key", "kept")');
    expect(await ask('return load("key") ?? "nothing"', prefix)).toBe(loaded);
  });

  test("a run that saved its full output keeps the file", async ({ dir, startHost }) => {
    installInto(dir);
    const { text } = await endingOf(startHost(host('return "x".repeat(100_000)')));
    expect(existsSync(String(text.match(/\[Full output: (\S+output\.txt)/)?.[1]))).toBe(true);
  });

  test("the example greets everyone once, however often it is started", async ({ dir, signal }) => {
    const example = join(ROOT, "examples/pi-durable.js");
    const start = async () => (await promisify(execFile)(process.execPath, [example], { cwd: dir, signal })).stdout;
    expect(await start()).toBe("Hello, Ada\nHello, Alan\nHello, Grace\ndone\n");
    expect(await start()).toBe("done\n");
  });
});

test("what is not a CodeMode, or not an option's type, is refused", async () => {
  await using codeMode = new CodeMode();
  expect(() => createDurableCodemodeExtension({} as never)).toThrow("Invalid `codeMode`: got {}");
  expect(() => createDurableCodemodeExtension(codeMode, { harnessTools: 1 as never })).toThrow(
    "Invalid `harnessTools`",
  );
});

test("`/pi` imports neither framework, and of code mode only its texts", () => {
  const reached = new Set([join(ROOT, "dist/adapters/pi/index.js")]);
  for (const file of reached) {
    const imports = file.startsWith("/") ? readFileSync(file, "utf8").matchAll(/^(?:im|ex)port .*"(.+)";$/gm) : [];
    for (const [, name = ""] of imports) reached.add(/^\.\.?\/.*\.js$/.test(name) ? join(file, "..", name) : name);
  }
  expect([...reached].filter((name) => /@earendil-works|code-mode\//.test(name))).toEqual([
    join(ROOT, "dist/code-mode/guide.js"),
  ]);
});
