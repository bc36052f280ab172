export type { PythonToolOutput } from "../../tools/plain-tool.js";
export { aiSdkTool, type PythonTool, type PythonToolOptions, pythonTool } from "./tool.js";
