// Every `ts` block in the README and under docs/ is a whole program. It must type-check against index.d.ts and exit
// cleanly, and a line such as `console.log(cell.result); // 42` must print what its comment says.
import { execFile } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import ts from "typescript";
import { afterAll, beforeAll, expect, test } from "vitest";

const root = fileURLToPath(new URL("../..", import.meta.url));
const project = mkdtempSync(join(tmpdir(), "ipython-provisioner-docs-"));

const guides = readdirSync(join(root, "docs"), { recursive: true, encoding: "utf8" }).map((name) => `docs/${name}`);
const pages = ["README.md", ...guides.filter((page) => page.endsWith(".md"))].map((page) => ({
  page,
  text: readFileSync(join(root, page), "utf8"),
}));

const examples = pages.flatMap(({ page, text }) =>
  [...text.matchAll(/^```ts\n(.*?)^```$/gms)].map(({ 1: code = "", index }) => {
    const place = `${page}:${text.slice(0, index).split("\n").length}`;
    return { place, code, folder: join(project, place.replace(/\W/g, "-")) };
  }),
);

let program: ts.Program;

beforeAll(() => {
  mkdirSync(join(project, "node_modules"));
  symlinkSync(root, join(project, "node_modules/ipython-provisioner"));
  symlinkSync(join(root, "node_modules/@modelcontextprotocol"), join(project, "node_modules/@modelcontextprotocol"));
  for (const { folder, code } of examples) {
    mkdirSync(folder);
    writeFileSync(join(folder, "example.mts"), code);
    // `program.emit()` would first check every library's declarations, which takes longer than all the rest.
    const compilerOptions = { target: ts.ScriptTarget.ES2022, module: ts.ModuleKind.ES2022 };
    writeFileSync(join(folder, "example.mjs"), ts.transpile(code, compilerOptions));
  }
  program = ts.createProgram(
    examples.map(({ folder }) => join(folder, "example.mts")),
    {
      strict: true,
      target: ts.ScriptTarget.ES2022,
      module: ts.ModuleKind.NodeNext,
      lib: ["lib.es2023.d.ts", "lib.esnext.disposable.d.ts"],
      types: ["node"],
      typeRoots: [join(root, "node_modules/@types")],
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
  const entryPoints = program.getSourceFiles().filter(({ fileName }) => fileName.startsWith(join(root, "dist")));
  const paths = [join(root, "index.d.ts"), ...entryPoints.map(({ fileName }) => fileName)];
  expect(paths).toContain(join(root, "dist/tools/index.d.ts"));
  expect(paths.flatMap(typeErrors)).toEqual([]);
});

test.for(examples.map((example) => [example.place, example] as const))(
  "the example at %s does what it says",
  { timeout: 120_000 },
  async ([, { code, folder }], { signal }) => {
    expect(typeErrors(join(folder, "example.mts"))).toEqual([]);

    const env = { ...process.env, NO_COLOR: "1", FORCE_COLOR: undefined };
    const { stdout } = await promisify(execFile)(process.execPath, ["example.mjs"], { cwd: folder, env, signal });
    const promised = [...code.matchAll(/console\.log\(.*\); \/\/ (.*)$/gm)].map(([, line]) => line);
    expect(stdout.split("\n").filter((line) => promised.includes(line))).toEqual(promised);
  },
);

test("links between pages lead to files that exist", () => {
  const broken = pages.flatMap(({ page, text }) =>
    [...text.replace(/^```.*?^```$/gms, "").matchAll(/\]\((?!\w+:)([^)#]+)/g)]
      .filter(([, target = ""]) => !existsSync(join(root, dirname(page), target)))
      .map(([, target]) => `${page}: ${target}`),
  );
  expect(broken).toEqual([]);
});
