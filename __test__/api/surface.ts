// The public API, as TypeScript reads it from the built declarations.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import ts from "typescript";

export interface Surface {
  /** The exported names, each with the name that it was declared under. */
  exports: Map<string, string>;
  /** The declarations behind those, and all of the package's own that they refer to, by name. */
  declarations: Map<string, ts.Declaration[]>;
}

const manifest = new URL("../../package.json", import.meta.url);

/** The file of declarations of each entry point, by its key in `exports`. */
export const entryPoints: [string, string][] = Object.entries<{ types?: string }>(
  JSON.parse(readFileSync(manifest, "utf8")).exports,
).flatMap(([key, { types }]) => (types ? [[key, fileURLToPath(new URL(types, manifest))]] : []));

/** Other packages' types stay unresolved: they are not ours to check, and would take seconds to read. */
function programOf(file: string): ts.Program {
  const options = { noLib: true, types: [], module: ts.ModuleKind.NodeNext };
  const host = ts.createCompilerHost(options, true);
  host.resolveModuleNameLiterals = (literals, from) =>
    literals.map(({ text }) =>
      text.startsWith(".") ? ts.resolveModuleName(text, from, options, host) : { resolvedModule: undefined },
    );
  return ts.createProgram([file], options, host);
}

/** A constant's comment and keywords belong to its statement. */
export const statementOf = (node: ts.Declaration): ts.Node =>
  ts.isVariableDeclaration(node) ? node.parent.parent : node;

export function surfaceOf(file: string): Surface {
  const program = programOf(file);
  const checker = program.getTypeChecker();
  const original = (symbol: ts.Symbol) =>
    symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;

  const declarations = new Map<string, ts.Declaration[]>();
  const seen = new Set<ts.Symbol>();
  function include(symbol: ts.Symbol): void {
    const own = symbol.declarations?.filter((node) => ts.isSourceFile(statementOf(node).parent)) ?? [];
    if (seen.has(symbol) || own.length === 0) return;
    seen.add(symbol);
    declarations.set(symbol.name, [...(declarations.get(symbol.name) ?? []), ...own]);
    own.forEach(follow);
  }
  function follow(node: ts.Node): void {
    const symbol = ts.isIdentifier(node) && checker.getSymbolAtLocation(node);
    if (symbol) include(original(symbol));
    node.forEachChild(follow);
  }

  const source = program.getSourceFile(file);
  const module = source && checker.getSymbolAtLocation(source);
  if (!module) throw new Error(`${file} declares no module`);
  const exports = new Map<string, string>();
  for (const symbol of checker.getExportsOfModule(module)) {
    const declared = original(symbol);
    include(declared);
    if (!seen.has(declared)) throw new Error(`${file} exports ${symbol.name}, whose declaration was not found`);
    exports.set(symbol.name, declared.name);
  }
  return { exports, declarations };
}
