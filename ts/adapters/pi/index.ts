export { createDurableCodemodeExtension, createDurableCodemodeTool, type DurableCodemodeOptions } from "./durable.js";
export { createPythonExtension, pythonExtension as default } from "./extension.js";
export type { PythonExtensionOptions } from "./options.js";
