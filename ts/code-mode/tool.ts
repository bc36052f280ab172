import * as check from "../checks.js";
import { CodeMode } from "./code-mode.js";
import type { CodemodeLanguage } from "./options.js";
import type { CodemodeResult } from "./types.js";

/** What the model passes. */
export interface CodemodeToolInput {
  code: string;
  language?: CodemodeLanguage | undefined;
}

/** The `codemode` tool. */
export interface CodemodeToolDefinition {
  name: "codemode";
  label: string;
  /** Declares the tools as they are when it is read. */
  readonly description: string;
  promptSnippet: string;
  /** JSON Schema. */
  parameters: { type: "object"; properties: Record<string, object>; required: string[] };
  /** Called again with the same `toolCallId`, it resumes that script. */
  execute(toolCallId: string, params: CodemodeToolInput, signal?: AbortSignal): Promise<CodemodeResult>;
}

const GUIDE = `Run one script that calls many tools. Only what it puts out comes back, so filter large results in it.

JavaScript (the default) is the body of an async function, with no timers, network, files or modules.
- \`await tools.NAME(args)\` gives the tool's text or declared value, or throws. \`Promise.all\` runs calls together.
- The returned value, \`text(value)\`, \`console.log()\` and \`image(dataUrl)\` are the output. \`exit()\` ends early.
- \`store(key, value)\` and \`load(key)\` keep JSON for later scripts, if this one succeeds.
- \`ALL_TOOLS\`, \`searchTools(query, { limit, namespace })\`, \`describeTool(name)\` and \`describeNamespace(name)\` find tools that are not declared below.
- Line 1 may be \`// @options: {"timeout_ms": 60000, "max_output_tokens": 10000}\`.

Python has the same: \`await tools.NAME(key=value)\`, \`asyncio.gather\`, \`print\`, \`ToolError\`, \`search_tools\`, \`describe_tool\`, \`# @options:\`, and its last expression as the value. It keeps no variables between scripts. After a restart a script runs again with the recorded results, so put each direct effect in \`await step(function)\`.`;

const checkCodeMode = check.expecting("a CodeMode", (value) => value instanceof CodeMode);
const checkOptions = check.optionsOf<{ conversationId: string }>({ conversationId: check.string });

/** A tool whose run id is the tool call's, so a harness that enters the call again after a restart resumes it. */
export function createCodemodeTool(
  codeMode: CodeMode,
  options: { conversationId?: string | undefined } = {},
): CodemodeToolDefinition {
  checkCodeMode(codeMode, "codeMode");
  checkOptions(options, "options");
  return {
    name: "codemode",
    label: "codemode",
    get description() {
      return `${GUIDE}\n\n${codeMode.declarations("javascript")}`;
    },
    promptSnippet: "Run a JavaScript or Python script that calls many tools",
    parameters: {
      type: "object",
      properties: {
        code: { type: "string", description: "The script." },
        language: { type: "string", enum: ["javascript", "python"], description: "JavaScript by default." },
      },
      required: ["code"],
    },
    async execute(runId, params, signal) {
      check.object(params, "params");
      // Models in strict mode send null for what they leave out.
      const language = params.language ?? undefined;
      return codeMode.run(params.code, { runId, conversationId: options.conversationId, language, signal });
    },
  };
}
