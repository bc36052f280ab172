export type { TextBlock } from "../common/blocks.js";
export { type FormatOptions, type FormattedResult, formatForModel, type ImageBlock } from "../index.js";
export { imageBlocksFromAttachments } from "../report/format.js";
export { createExecutePythonTool } from "./execute-python.js";
export type {
  ExecutePythonToolDefinition,
  ExecutePythonToolDetails,
  ExecutePythonToolInput,
  ExecutePythonToolOptions,
  ExecutePythonToolResult,
  ExecutePythonToolUpdate,
} from "./execute-python-types.js";
export { createIpythonTool, createIpythonToolDefinition } from "./ipython.js";
export type {
  IpythonTool,
  IpythonToolContext,
  IpythonToolDefinition,
  IpythonToolDetails,
  IpythonToolInput,
  IpythonToolOptions,
  IpythonToolResult,
  IpythonToolUpdate,
} from "./ipython-types.js";
export { createNotebookTool, NotebookTool } from "./notebook.js";
export type {
  NotebookToolContext,
  NotebookToolDefinition,
  NotebookToolInput,
  NotebookToolOptions,
  NotebookToolResult,
} from "./notebook-types.js";
