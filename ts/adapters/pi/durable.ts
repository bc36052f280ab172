import type { Extension, PromptSection, ToolRegistration } from "@earendil-works/pi-durable";
import { GUIDE, inputSchema } from "../../code-mode/guide.js";
import type { CodeMode, CodemodeToolInput } from "../../code-mode/index.js";
import * as check from "../../common/checks.js";
import { executeCall } from "./durable-call.js";
import { scriptTool } from "./durable-tools.js";

/** Options of the `codemode` tool for pi-durable. */
export interface DurableCodemodeOptions {
  /** Whether scripts can call the harness's tools, besides the `CodeMode`'s own. True by default. */
  harnessTools?: boolean | undefined;
  /** Goes before the harness's conversation ids. Storages that share a journal each need their own. */
  conversationPrefix?: string | undefined;
}

// By shape, since importing the class would load code mode for every user of `/pi`.
const checkCodeMode = check.expecting(
  "a CodeMode",
  (value) =>
    check.isObject(value) && ["run", "forget", "declarations"].every((key) => typeof value[key] === "function"),
);

const checkOptions = check.optionsOf<DurableCodemodeOptions>({
  harnessTools: check.boolean,
  conversationPrefix: check.systemText,
});

/** The `codemode` tool for pi-durable. Its description declares the `CodeMode`'s own tools as they are now. */
export function createDurableCodemodeTool(codeMode: CodeMode, options: DurableCodemodeOptions = {}): ToolRegistration {
  checkCodeMode(codeMode, "codeMode");
  checkOptions(options, "options");
  const { harnessTools = true, conversationPrefix = "" } = options;
  return {
    name: "codemode",
    description: `${GUIDE}\n\n${codeMode.declarations()}`,
    parameters: inputSchema(),
    replay: "safe",
    callers: ["model"],
    // Code mode keeps its text within this, and the harness's default would cut it a second time.
    outputLimits: { maxBytes: 2 << 20, maxLines: 200_000 },
    execute: (input, api, context) =>
      executeCall({ codeMode, harnessTools, conversationPrefix }, input as CodemodeToolInput, api, context),
  };
}

/** An extension for pi-durable: the `codemode` tool, and a prompt section that declares all that scripts can call. */
export function createDurableCodemodeExtension(codeMode: CodeMode, options: DurableCodemodeOptions = {}): Extension {
  const tool = { ...createDurableCodemodeTool(codeMode, options), description: GUIDE };
  const { harnessTools = true } = options;
  const declarations: PromptSection = {
    key: "codemode",
    render({ agent }) {
      if (!agent.tools.some(({ name }) => name === tool.name)) return undefined;
      const tools = harnessTools ? agent.callable.map((each) => scriptTool(each, () => ({}))) : [];
      return codeMode.declarations("javascript", { tools });
    },
  };
  return { name: "codemode", tools: [tool], sections: [declarations] };
}
