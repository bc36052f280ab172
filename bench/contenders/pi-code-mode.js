// The peers of subjects/code-mode.js. Each gives `{ time(code), close() }`, where `time` gives `{ ms, text }`.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { createModels, fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai";
import { CodemodeSandbox } from "@earendil-works/pi-codemode";
import { createRegistry, Harness } from "@earendil-works/pi-durable";
import { createCodemodeTool } from "@earendil-works/pi-durable/codemode";
import { openNodeSqliteStorage } from "@earendil-works/pi-durable/storage/sqlite/node";

/** pi-codemode alone, which journals nothing. */
export function startSandbox({ tools, globals }) {
  const plain = tools.map(({ name, execute }) => ({
    name,
    execute: async (args) => (await execute(args)).output[0].text,
  }));
  const sandbox = new CodemodeSandbox({ tools: plain, globals });
  return {
    async time(code) {
      const began = performance.now();
      const { value } = await sandbox.execute(code);
      return { ms: performance.now() - began, text: String(value) };
    },
    close: () => sandbox.close(),
  };
}

/** pi-durable's own code mode. Only its tool's `execute` is timed, and not the model's turns around it. */
export async function startDurable(file, { tools, globals }) {
  const sandbox = new CodemodeSandbox();
  const tool = createCodemodeTool({ sandbox, globals, models: false });
  let last;
  async function execute(...args) {
    const began = performance.now();
    const result = await tool.execute(...args);
    last = { ms: performance.now() - began, text: result.output.at(-1).text };
    return result;
  }
  const registry = createRegistry();
  registry.install({ name: "bench", tools: [{ ...tool, execute }, ...tools] });
  const faux = fauxProvider({ provider: "scripted", models: [{ id: "model" }] });
  const models = createModels();
  models.setProvider(faux.provider);
  const harness = await Harness.open(await openNodeSqliteStorage(file), { models, registry }, context);
  const root = await harness.root(context, { agent: { model: { provider: "scripted", modelId: "model" } } });
  return {
    async time(code) {
      last = undefined;
      const call = fauxAssistantMessage(fauxToolCall("codemode", { code }), { stopReason: "toolUse" });
      faux.setResponses([call, fauxAssistantMessage("Done")]);
      await (await root.submit({ type: "input", content: "Go" }, context)).wait(context);
      return last;
    },
    async close() {
      await harness.close(context);
      await sandbox.close();
    },
  };
}
