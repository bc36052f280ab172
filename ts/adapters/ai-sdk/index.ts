export { type PythonTool, type PythonToolOptions, type PythonToolOutput, pythonTool } from "./tool.js";
