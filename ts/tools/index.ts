export { type FormatOptions, type FormattedResult, formatForModel, type ImageBlock } from "../index.js";
export { imageBlocksFromAttachments } from "../report/format.js";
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
  TextBlock,
} from "./ipython-types.js";
