// The `codemode` tool's description and input schema. It imports no other value of code mode, so that an adapter can
// describe the tool without loading the rest.

import { argumentsOf } from "../common/arguments.js";
import * as check from "../common/checks.js";
import type { CodemodeToolDefinition, CodemodeToolInput } from "./tool.js";

/** How to write a script. */
export const GUIDE = `Run one script that calls many tools. Only what it puts out comes back, so filter large results in it.

JavaScript (the default) is the body of an async function, with no timers, network, files or modules.
- \`await tools.NAME(args)\` gives the tool's text or declared value, or throws. \`Promise.all\` runs calls together.
- The returned value, \`text(value)\`, \`console.log()\` and \`image(dataUrl)\` are the output. \`exit()\` ends early.
- \`store(key, value)\` and \`load(key)\` keep JSON for later scripts, if this one succeeds.
- \`ALL_TOOLS\`, \`searchTools(query, { limit, namespace })\`, \`describeTool(name)\` and \`describeNamespace(name)\` find tools that are not declared below.
- Line 1 may be \`// @options: {"timeout_ms": 60000, "max_output_tokens": 10000}\`.

Python has the same: \`await tools.NAME(key=value)\`, \`asyncio.gather\`, \`print\`, \`ToolError\`, \`search_tools\`, \`describe_tool\`, \`# @options:\`, and its last expression as the value. It keeps no variables between scripts. After a restart a script runs again with the recorded results, so put each direct effect in \`await step(function)\`.`;

export const checkLanguage = check.oneOf("javascript", "python");

export const readInput = argumentsOf<CodemodeToolInput>({ language: checkLanguage });

/** The JSON Schema of the tool's input. */
export const inputSchema = (): CodemodeToolDefinition["parameters"] => ({
  type: "object",
  properties: {
    code: { type: "string", description: "The script." },
    language: { type: "string", enum: ["javascript", "python"], description: "JavaScript by default." },
  },
  required: ["code"],
});
