// The public API, as TypeScript reads it from the built declarations.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import ts from "typescript";

const manifest = new URL("../../package.json", import.meta.url);

/**
 * The file of declarations of each entry point, by its key in `exports`.
 *
 * @type {[string, string][]}
 */
export const entryPoints = Object.entries(JSON.parse(readFileSync(manifest, "utf8")).exports).flatMap(
  ([key, { types }]) => (types ? [[key, fileURLToPath(new URL(types, manifest))]] : []),
);

/** Other packages' types stay unresolved: they are not ours to check, and would take seconds to read. */
function programOf(file) {
  const options = { noLib: true, types: [], module: ts.ModuleKind.NodeNext };
  const host = ts.createCompilerHost(options, true);
  host.resolveModuleNameLiterals = (literals, from) =>
    literals.map(({ text }) =>
      text.startsWith(".") ? ts.resolveModuleName(text, from, options, host) : { resolvedModule: undefined },
    );
  return ts.createProgram([file], options, host);
}

/** A constant's comment and keywords belong to its statement. */
export const statementOf = (node) => (ts.isVariableDeclaration(node) ? node.parent.parent : node);

/**
 * `exports` maps each exported name to the name that it was declared under. `declarations` has, by name, the
 * declarations behind those, and all of the package's own that they refer to.
 *
 * @returns {{ exports: Map<string, string>, declarations: Map<string, ts.Declaration[]> }}
 */
export function surfaceOf(file) {
  const program = programOf(file);
  const checker = program.getTypeChecker();
  const original = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);

  const declarations = new Map();
  const seen = new Set();
  function include(symbol) {
    const own = symbol.declarations?.filter((node) => ts.isSourceFile(statementOf(node).parent)) ?? [];
    if (seen.has(symbol) || own.length === 0) return;
    seen.add(symbol);
    declarations.set(symbol.name, [...(declarations.get(symbol.name) ?? []), ...own]);
    own.forEach(follow);
  }
  function follow(node) {
    const symbol = ts.isIdentifier(node) && checker.getSymbolAtLocation(node);
    if (symbol) include(original(symbol));
    node.forEachChild(follow);
  }

  const source = program.getSourceFile(file);
  const module = source && checker.getSymbolAtLocation(source);
  if (!module) throw new Error(`${file} declares no module`);
  const exports = new Map();
  for (const symbol of checker.getExportsOfModule(module)) {
    const declared = original(symbol);
    include(declared);
    if (!seen.has(declared)) throw new Error(`${file} exports ${symbol.name}, whose declaration was not found`);
    exports.set(symbol.name, declared.name);
  }
  return { exports, declarations };
}
