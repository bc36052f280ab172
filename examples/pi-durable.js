// node examples/pi-durable.js. Stop it halfway and start it again: the script goes on from where it was.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { createModels, fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai";
import { createRegistry, Harness } from "@earendil-works/pi-durable";
import { openNodeJsonlStorage } from "@earendil-works/pi-durable/storage/jsonl/node";
import { CodeMode } from "ipython-provisioner/code-mode";
import { createDurableCodemodeExtension } from "ipython-provisioner/pi";

async function greet({ name }) {
  await new Promise((resolve) => setTimeout(resolve, 500));
  console.log(`Hello, ${name}`);
  return {};
}
const codeMode = new CodeMode({ journal: "runs.sqlite", tools: [{ name: "greet", execute: greet, replay: "safe" }] });
const registry = createRegistry();
registry.install(createDurableCodemodeExtension(codeMode));

// A scripted model, so that this needs no key.
const code = 'for (const name of ["Ada", "Alan", "Grace"]) await tools.greet({ name });';
const reply = ({ messages }) =>
  messages.some(({ role }) => role === "toolResult")
    ? fauxAssistantMessage("Done")
    : fauxAssistantMessage(fauxToolCall("codemode", { code }), { stopReason: "toolUse" });
const faux = fauxProvider({ provider: "scripted", models: [{ id: "model" }] });
faux.setResponses([reply, reply]);
const models = createModels();
models.setProvider(faux.provider);

const harness = await Harness.open(await openNodeJsonlStorage("session", context), { models, registry }, context);
const root = await harness.root(context, { agent: { model: { provider: "scripted", modelId: "model" } } });
const submission = await root.submit({ type: "input", content: "Greet everyone", requestId: "greet" }, context);
console.log((await submission.wait(context)).status);
await harness.close(context);
await codeMode.close();
