import { readdirSync } from "node:fs";
import { join } from "node:path";
import ts from "typescript";
import { beforeAll, expect } from "vitest";
import { command } from "../cli/support.js";
import { test } from "../support/index.js";
import { pages, ROOT, read } from "./pages.js";

const entryPoints = Object.entries<{ types?: string }>(JSON.parse(read("package.json")).exports).flatMap(
  ([name, { types }]) => (types ? [[name, join(ROOT, types)] as const] : []),
);

/** The words that these pages set as code. */
function namesIn(chosen: typeof pages): Set<string> {
  const spans = chosen.flatMap(({ prose }) => prose.match(/`[^`]+`/g) ?? []);
  return new Set(spans.flatMap((span) => span.match(/\w+/g) ?? []));
}

let program: ts.Program;

beforeAll(() => {
  const built = readdirSync(join(ROOT, "dist"), { recursive: true, encoding: "utf8" });
  const declarations = built.filter((name) => name.endsWith(".d.ts")).map((name) => join(ROOT, "dist", name));
  // Only names are needed, so the libraries' declarations, which are slow to parse, are left out.
  const options = { noResolve: true, noLib: true, types: [], module: ts.ModuleKind.NodeNext };
  program = ts.createProgram([join(ROOT, "index.d.ts"), ...declarations], options);
});

function exportsOf(path: string): ts.Symbol[] {
  const checker = program.getTypeChecker();
  const file = program.getSourceFile(path);
  const module = file && checker.getSymbolAtLocation(file);
  if (!module) throw new Error(`${path} is not a module`);
  return checker.getExportsOfModule(module);
}

function membersOf(exported: ts.Symbol): string[] {
  const symbol = exported.flags & ts.SymbolFlags.Alias ? program.getTypeChecker().getAliasedSymbol(exported) : exported;
  return (symbol.declarations ?? [])
    .filter((declaration) => ts.isInterfaceDeclaration(declaration) || ts.isClassDeclaration(declaration))
    .flatMap(({ members }) => members.flatMap(({ name }) => (name && ts.isIdentifier(name) ? [name.text] : [])));
}

test.for(entryPoints)("the reference names every export of %s", ([, path]) => {
  const documented = namesIn(pages.filter(({ page }) => page === "docs/reference.md"));
  const names = exportsOf(path).map(({ name }) => name);
  expect(names).not.toEqual([]);
  expect(names.filter((name) => !documented.has(name))).toEqual([]);
});

test.for(entryPoints)("the docs name every option, field and method of %s", ([, path]) => {
  const documented = namesIn(pages);
  const members = exportsOf(path).flatMap((symbol) => membersOf(symbol).map((name) => ({ of: symbol.name, name })));
  expect(members).not.toEqual([]);
  expect(members.filter(({ name }) => !documented.has(name))).toEqual([]);
});

test("the table of flags has exactly those that the commands' help has", async ({ dir }) => {
  const helps = await Promise.all(["mcp", "run", "doctor"].map((name) => command(dir, [name, "--help"])));
  const flags = new Set(helps.flatMap(({ stdout }) => stdout.match(/(?<=^ {2})--[\w-]+/gm) ?? []));
  const firstCells = read("docs/command-line.md").match(/^\| `--[^|]+/gm) ?? [];
  expect(flags).toContain("--sandbox");
  expect(new Set(firstCells.join().match(/--[\w-]+/g))).toEqual(flags);
});

test("the docs name every helper and every magic of a kernel", async ({ python }) => {
  const { stdout } = await python.execute("print(*[name for name in dir() if name[0] != '_'])");
  const { error } = await python.execute("%unknown");
  const names = [...stdout.trim().split(" "), ...(error?.evalue.match(/%%?(?!unknown)\w+/g) ?? [])];
  expect(names).toEqual(expect.arrayContaining(["bash", "%cd", "%%bash"]));
  const guides = read("docs/host-calls.md") + read("docs/shell.md");
  expect(names.filter((name) => !new RegExp(`\`${name}\\b`).test(guides))).toEqual([]);
});
