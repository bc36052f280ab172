import * as check from "../common/checks.js";
import { CodeMode } from "./code-mode.js";
import { GUIDE, inputSchema, readInput } from "./guide.js";
import type { CodemodeLanguage } from "./options.js";
import type { CodemodeResult } from "./types.js";

/** What the model passes. */
export interface CodemodeToolInput {
  /** The body of an async JavaScript function, or Python that may `await`. */
  code: string;
  /** JavaScript by default. */
  language?: CodemodeLanguage | undefined;
}

/** The `codemode` tool. */
export interface CodemodeToolDefinition {
  /** What the model calls it by. */
  name: "codemode";
  /** What a user interface calls it. */
  label: string;
  /** Declares the tools as they are when it is read. */
  readonly description: string;
  /** One line for a system prompt's list of tools. */
  promptSnippet: string;
  /** JSON Schema. */
  parameters: { type: "object"; properties: Record<string, object>; required: string[] };
  /** Called again with the same `toolCallId`, it resumes that script. */
  execute(toolCallId: string, params: CodemodeToolInput, signal?: AbortSignal): Promise<CodemodeResult>;
}

const checkCodeMode = check.expecting("a CodeMode", (value) => value instanceof CodeMode);
const checkOptions = check.optionsOf<{ conversationId: string }>({ conversationId: check.string });

/** A tool whose run id is the tool call's, so a harness that enters the call again after a restart resumes it. */
export function createCodemodeTool(
  codeMode: CodeMode,
  options: {
    /** Whose values its scripts `store` and `load`: `default` unless one is given. */
    conversationId?: string | undefined;
  } = {},
): CodemodeToolDefinition {
  checkCodeMode(codeMode, "codeMode");
  checkOptions(options, "options");
  return {
    name: "codemode",
    label: "codemode",
    get description() {
      return `${GUIDE}\n\n${codeMode.declarations()}`;
    },
    promptSnippet: "Run a JavaScript or Python script that calls many tools",
    parameters: inputSchema(),
    async execute(runId, params, signal) {
      const { code, language } = readInput(params);
      return codeMode.run(code, { runId, conversationId: options.conversationId, language, signal });
    },
  };
}
