export {
  type FrameworkToolOptions,
  type PlainTool,
  type PythonToolOutput,
  plainTool,
  type ToolKernel,
} from "../../tools/plain-tool.js";
export type { PythonJsonSchema, PythonSchema } from "../../tools/schema.js";
export { anthropicTool, claudeAgentTool, langChainTool, mastraTool, openAiAgentsTool } from "./tools.js";
