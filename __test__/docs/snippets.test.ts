// The code blocks that are not whole programs. `examples.test.ts` runs those that are.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { CodeMode } from "ipython-provisioner/code-mode";
import { expect } from "vitest";
import { PYTHON, test, writeFile } from "../support/index.js";
import { blocks, blocksIn, onlyBlock, pages, ROOT, read } from "./pages.js";

const { bin, scripts } = JSON.parse(read("package.json"));

const EXAMPLES = readdirSync(join(ROOT, "examples"), { recursive: true, encoding: "utf8" }).filter((name) =>
  name.endsWith(".js"),
);

/** Makes `dir` a project that has the command. */
function installCommand(dir: string): void {
  mkdirSync(join(dir, "node_modules/.bin"), { recursive: true });
  symlinkSync(join(ROOT, bin["ipython-provisioner"]), join(dir, "node_modules/.bin/ipython-provisioner"));
}

test("no block is of a kind that no test looks at", () => {
  const others = blocks.filter(({ language }) => !["ts", "js", "json", "sh", "text"].includes(language));
  expect(others.map(({ page, language }) => `${page} ${language}`).sort()).toEqual([
    "docs/code-mode.md python",
    "docs/harnesses.md python", // `adapters/pi.test.ts` runs it in pi.
    "docs/journal-format.md sql",
  ]);
});

// Each of those files is run by the tests of its adapter.
test.for(blocksIn("js"))("the excerpt at $place is lines of a file in examples/", ({ code }) => {
  const wanted = code.split("\n").filter(Boolean);
  const isExcerptOf = (name: string) => {
    const lines = read(`examples/${name}`).split("\n");
    return lines.reduce((found, line) => found + Number(line === wanted[found]), 0) === wanted.length;
  };
  expect(EXAMPLES.filter(isExcerptOf)).not.toEqual([]);
});

test("each `npm run` names a script that exists", () => {
  const named = pages.flatMap(({ text }) => text.match(/(?<=npm run )[\w:-]+/g) ?? []);
  expect(named).toContain("build");
  expect(named.filter((name) => !(name in scripts))).toEqual([]);
});

// Anyone could register the name until it is published, and these commands would run that person's code.
test("no page or example runs the package through a command that can fetch it", () => {
  const examples = EXAMPLES.map((name) => read(`examples/${name}`));
  const lines = [...pages.map(({ text }) => text), ...examples].flatMap((text) => text.split("\n"));
  expect(lines.filter((line) => /\b(npx|bunx|dlx|npm exec)\b.*ipython-provisioner/.test(line))).toEqual([]);
});

test("the MCP configuration starts the server in a project that has the package", async ({ dir }) => {
  const servers = blocksIn("json").flatMap(({ code }) => JSON.parse(code).mcpServers?.python ?? []);
  expect(new Set(servers.map((server) => JSON.stringify(server))).size).toBe(1);

  installCommand(dir);
  const env = process.env as Record<string, string>;
  const client = new Client({ name: "docs", version: "1.0.0" });
  try {
    await client.connect(new StdioClientTransport({ ...servers[0], cwd: dir, env }));
    const { content } = await client.callTool({ name: "python", arguments: { code: "6 * 7" } });
    expect(content).toEqual([{ type: "text", text: expect.stringMatching(/^\[Python .*\]\n42$/) }]);
  } finally {
    await client.close();
  }
});

test("the `run` command passes its argument on, and says where it failed as its page shows", ({ dir }) => {
  writeFile(dir, "analysis.py", "import sys\n\n# %%\nprint(sys.argv[1])\n\n# %%\n\nint('unknown')\n");
  installCommand(dir);
  const options = { cwd: dir, encoding: "utf8" } as const;
  const { status, stdout, stderr } = spawnSync("sh", ["-c", onlyBlock("docs/command-line.md", "sh")], options);
  expect({ status, stdout }).toEqual({ status: 1, stdout: "2024.csv\n" });
  expect(blocksIn("text").map(({ code }) => code)).toContain(`${stderr.trimEnd().split("\n").at(-1)}\n`);
});

test("code mode's `step` reads its file", async ({ dir }) => {
  writeFile(dir, "config.json", '{"retries": 3}');
  await using codeMode = new CodeMode({ cwd: dir });
  const { content } = await codeMode.run(`${onlyBlock("docs/code-mode.md", "python")}config`, { language: "python" });
  expect(content[1]).toEqual({ type: "text", text: '{"retries": 3}' });
});

test("the journal's tables are those that its page shows", async ({ dir }) => {
  const journal = join(dir, "runs.sqlite");
  const codeMode = new CodeMode({ journal });
  await codeMode.pending().finally(() => codeMode.close());
  const dump = `import sqlite3, sys
for [sql] in sqlite3.connect(sys.argv[1]).execute("SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'"):
    print(sql + ";")`;
  const tables = execFileSync(PYTHON, ["-c", dump, journal], { encoding: "utf8" });
  expect(tables).toBe(onlyBlock("docs/journal-format.md", "sql"));
});
