export * from "./cells.js";
export * from "./factory.js";
export * from "./files.js";
export * from "./fixtures.js";
export * from "./host.js";
export * from "./interpreters.js";
export * from "./processes.js";
export * from "./wait.js";
