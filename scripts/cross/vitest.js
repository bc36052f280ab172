// `node vitest.js NODE ARGUMENT...` runs vitest with its workers, and so the tests, on another Node. The main process
// stays on this one, since it compiles TypeScript with native code and would be slow under an emulator.
process.execPath = process.argv.splice(2, 1)[0];
await import("../../node_modules/vitest/vitest.mjs");
