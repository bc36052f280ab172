import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { beforeAll, describe, expect, test } from "vitest";
import { writeFile } from "../support/files.js";
import { INSTALL_TIMEOUT_MS, inherited, root, runner, temporaryFolder } from "./project.js";

const BIN = "node_modules/.bin/ipython-provisioner";

// An install from git compiles the addon. With this checkout's target folder, only our own crate is compiled again.
const env = { ...inherited, CARGO_TARGET_DIR: resolve(root, process.env.CARGO_TARGET_DIR ?? "target") };
const run = runner(env);

async function tarball(): Promise<string> {
  const folder = temporaryFolder();
  const [{ filename }] = JSON.parse(await run(root, "npm", "pack", "--json", "--pack-destination", folder));
  return join(folder, filename);
}

/** A repository of the working tree as it is now, so that uncommitted changes are tested too. */
async function gitUrl(): Promise<string> {
  const folder = temporaryFolder();
  const files = await run(root, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of files.split("\0")) {
    if (file && existsSync(join(root, file))) cpSync(join(root, file), join(folder, file));
  }
  // Optimizing our crate again would take most of this file's time, and the tarball has the optimized addon.
  writeFile(folder, ".cargo/config.toml", "profile.release.package.ipython-provisioner.opt-level = 0\n");
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  await run(folder, "git", "init");
  await run(folder, "git", "add", "--all");
  await run(folder, "git", ...identity, "commit", "--message=Working tree");
  return `git+${pathToFileURL(folder)}`;
}

const RUN_A_CELL = `
const python = new IpythonKernelProvisioner(process.cwd());
python.execute("6 * 7").then((cell) => console.log(cell.result)).finally(() => python.dispose());
`;

const RUN_SCRIPTS = `
import { CodeMode } from "ipython-provisioner/code-mode";
const tool = { name: "answer", parameters: { type: "object" }, execute: () => ({ output: [{ type: "text", text: "42" }] }) };
const codeMode = new CodeMode({ tools: [tool], journal: "runs.sqlite" });
for (const language of ["javascript", "python"]) {
  console.log((await codeMode.run("text(await tools.answer())", { language })).content[1].text);
}
await codeMode.close();
`;

describe.each([
  { source: "the tarball", specifier: tarball },
  { source: "a git URL", specifier: gitUrl },
])("installed from $source", ({ specifier }) => {
  let project: string;

  beforeAll(async () => {
    project = temporaryFolder();
    writeFileSync(join(project, "package.json"), "{}");
    // `nice` keeps the compiler from starving the tests that run beside this one.
    const flags = ["--allow-git=root", "--no-audit", "--no-fund", "--prefer-offline"];
    await run(project, "nice", "npm", "install", ...flags, await specifier());
  }, INSTALL_TIMEOUT_MS);

  test.each([
    ["import", "main.mjs", 'import { IpythonKernelProvisioner } from "ipython-provisioner";'],
    ["require", "main.cjs", 'const { IpythonKernelProvisioner } = require("ipython-provisioner");'],
  ])("the package runs a cell when loaded by %s", async (_how, file, load) => {
    writeFileSync(join(project, file), load + RUN_A_CELL);
    expect(await run(project, process.execPath, file)).toBe("42\n");
  });

  test("its code mode runs a script in each language", async () => {
    writeFile(project, "scripts.mjs", RUN_SCRIPTS);
    expect(await run(project, process.execPath, "scripts.mjs")).toBe("42\n42\n");
  });

  test("its command runs a script", async () => {
    writeFile(project, "answer.py", "print(6 * 7)");
    expect(await run(project, join(project, BIN), "run", "answer.py")).toBe("42\n");
  });

  test("its command serves MCP with nothing else installed", async () => {
    const client = new Client({ name: "test", version: "1.0.0" });
    try {
      await client.connect(new StdioClientTransport({ command: join(project, BIN), args: ["mcp"], cwd: project, env }));
      const { content } = await client.callTool({ name: "python", arguments: { code: "6 * 7" } });
      expect(content).toEqual([{ type: "text", text: expect.stringMatching(/^\[Python .*\]\n42$/) }]);
    } finally {
      await client.close();
    }
  });

  // A build from git has no framework's types, so a type inferred from one would become `any` there.
  test("its declarations are those of the checkout", () => {
    const installed = join(project, "node_modules/ipython-provisioner");
    const built = readdirSync(join(root, "dist"), { recursive: true, encoding: "utf8" }).map((name) => `dist/${name}`);
    for (const name of ["index.d.ts", ...built.filter((each) => each.endsWith(".d.ts"))]) {
      expect(readFileSync(join(installed, name), "utf8"), name).toBe(readFileSync(join(root, name), "utf8"));
    }
  });

  test("the package brings its types, docs and licence, no sources, and only the dependencies that it runs with", () => {
    const modules = join(project, "node_modules");
    const manifest = JSON.parse(readFileSync(join(modules, "ipython-provisioner/package.json"), "utf8"));
    const named = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies, ...manifest.devDependencies });
    expect(named.filter((name) => existsSync(join(modules, name)))).toEqual([
      "@cfworker/json-schema",
      "@modelcontextprotocol/server",
      "zod",
    ]);
    expect(readdirSync(join(modules, "ipython-provisioner")).sort()).toEqual([
      "CHANGELOG.md",
      "CONTRIBUTING.md",
      "LICENSE",
      "README.md",
      "dist",
      "docs",
      "examples",
      "index.d.ts",
      expect.stringMatching(/^ipython-provisioner\..+\.guest$/),
      expect.stringMatching(/^ipython-provisioner\..+\.node$/),
      "package.json",
    ]);
  });
});
