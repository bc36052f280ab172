import { factorySource } from "./factory.js";

/**
 * The start of a child host. Its `options` have the journal `runs.sqlite` and the tools `read` (safe) and `write`,
 * which report their text. A call whose text starts with `held` waits until the file `go` exists.
 */
export const hostSource = (dir: string): string => `
  ${factorySource(dir)}
  import { existsSync } from "node:fs";
  const execute = async ({ text }) => {
    report(text);
    while (text.startsWith("held") && !existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 10));
    return { output: [{ type: "text", text }] };
  };
  const options = { journal: "runs.sqlite", tools: [{ name: "read", replay: "safe", execute }, { name: "write", execute }] };
`;
