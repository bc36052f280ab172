// Every `ts` block in the README and under docs/ is a whole program. It must type-check against index.d.ts and exit
// cleanly, and a line such as `console.log(cell.result); // 42` must print what its comment says. It must
// also print a `text` block that directly follows it.
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import ts from "typescript";
import { afterAll, beforeAll, expect, test } from "vitest";
import { hasBubblewrap } from "../confinement/bubblewrap.js";
import { blocksIn, ROOT } from "./pages.js";

const project = mkdtempSync(join(tmpdir(), "ipython-provisioner-docs-"));

const examples = blocksIn("ts").map((block) => ({ ...block, folder: join(project, block.place.replace(/\W/g, "-")) }));

let program: ts.Program;

beforeAll(() => {
  mkdirSync(join(project, "node_modules"));
  symlinkSync(ROOT, join(project, "node_modules/ipython-provisioner"));
  symlinkSync(join(ROOT, "node_modules/@modelcontextprotocol"), join(project, "node_modules/@modelcontextprotocol"));
  for (const { page, folder, code } of examples) {
    mkdirSync(folder);
    writeFileSync(join(folder, "example.mts"), code);
    // `program.emit()` would first check every library's declarations, which takes longer than all the rest.
    const compilerOptions = { target: ts.ScriptTarget.ES2022, module: ts.ModuleKind.ES2022 };
    // The README says that its program runs as it is.
    writeFileSync(join(folder, "example.mjs"), page === "README.md" ? code : ts.transpile(code, compilerOptions));
  }
  program = ts.createProgram(
    examples.map(({ folder }) => join(folder, "example.mts")),
    {
      strict: true,
      target: ts.ScriptTarget.ES2022,
      module: ts.ModuleKind.NodeNext,
      lib: ["lib.es2023.d.ts", "lib.esnext.disposable.d.ts"],
      types: ["node"],
      typeRoots: [join(ROOT, "node_modules/@types")],
    },
  );
}, 180_000);

afterAll(() => rmSync(project, { recursive: true, force: true }));

function typeErrors(path: string): string[] {
  const file = program.getSourceFile(path);
  if (!file) return [`${path} was not compiled`];
  return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(({ messageText }) =>
    ts.flattenDiagnosticMessageText(messageText, "\n"),
  );
}

test("the published types stand on their own", () => {
  const entryPoints = program.getSourceFiles().filter(({ fileName }) => fileName.startsWith(join(ROOT, "dist")));
  const paths = [join(ROOT, "index.d.ts"), ...entryPoints.map(({ fileName }) => fileName)];
  expect(paths).toContain(join(ROOT, "dist/tools/index.d.ts"));
  expect(paths.flatMap(typeErrors)).toEqual([]);
});

test.for(examples.map((example) => [example.place, example] as const))(
  "the example at %s does what it says",
  { timeout: 120_000 },
  async ([, { code, output, folder }], { signal, skip }) => {
    expect(typeErrors(join(folder, "example.mts"))).toEqual([]);
    skip(code.includes("sandbox:") && !hasBubblewrap, "needs bubblewrap");

    const env = { ...process.env, NO_COLOR: "1", FORCE_COLOR: undefined };
    const { stdout } = await promisify(execFile)(process.execPath, ["example.mjs"], { cwd: folder, env, signal });
    const promised = [...code.matchAll(/console\.log\(.*\); \/\/ (.*)$/gm)].map(([, line]) => line);
    expect(stdout.split("\n").filter((line) => promised.includes(line))).toEqual(promised);
    if (output) expect(stdout).toContain(output);
  },
);
