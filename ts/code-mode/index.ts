export { CodeMode } from "./code-mode.js";
export type { JournalCommit, JournalRecord, JournalStore } from "./journal.js";
export type { CodeModeOptions, CodemodeLanguage, CodemodeRunOptions } from "./options.js";
export { type CodemodeToolDefinition, type CodemodeToolInput, createCodemodeTool } from "./tool.js";
export type {
  CodemodeBlock,
  CodemodeCall,
  CodemodeGlobal,
  CodemodeNamespace,
  CodemodeResult,
  CodemodeTool,
  CodemodeToolDetails,
  CodemodeToolResult,
} from "./types.js";
