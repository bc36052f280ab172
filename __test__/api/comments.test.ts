import ts from "typescript";
import { expect } from "vitest";
import { test, writeFile } from "../support/index.js";
import { entryPoints, statementOf, surfaceOf } from "./surface.js";

type Named = ts.Node & { name?: ts.Node | undefined };

const hasComment = (node: ts.Node): boolean =>
  ts.getJSDocCommentsAndTags(node).some((doc) => ts.isJSDoc(doc) && Boolean(doc.comment));

/** The fields of a type that is written in place. The variants of a union of objects share their alias's comment. */
function fieldsOf(type: ts.TypeNode | undefined): readonly Named[] {
  if (!type) return [];
  if (ts.isTypeLiteralNode(type)) return type.members;
  if (ts.isIntersectionTypeNode(type)) return type.types.flatMap(fieldsOf);
  const objects = ts.isUnionTypeNode(type) ? type.types.filter(ts.isTypeLiteralNode) : [];
  return objects.length === 1 ? objects.flatMap(fieldsOf) : [];
}

/** The members of a declaration, and the fields of the options that are written in place. */
function partsOf(node: ts.Node, path: string): readonly Named[] {
  if (ts.isClassDeclaration(node) || ts.isInterfaceDeclaration(node)) return node.members;
  if (ts.isTypeAliasDeclaration(node)) return fieldsOf(node.type);
  if (ts.isPropertySignature(node)) return path.includes("Options.") ? fieldsOf(node.type) : [];
  // The methods of an interface are left out: their options are those of somebody else's client or context.
  if (ts.isFunctionDeclaration(node) || ts.isMethodDeclaration(node) || ts.isConstructorDeclaration(node)) {
    return node.parameters.flatMap(({ name, type }) => (name.getText() === "options" ? fieldsOf(type) : []));
  }
  return [];
}

function uncommented(node: ts.Node, path: string): string[] {
  const parts = partsOf(node, path)
    .filter((part) => !ts.isIndexSignatureDeclaration(part) && !(part.name && ts.isPrivateIdentifier(part.name)))
    .flatMap((part) => uncommented(part, `${path}.${part.name?.getText() ?? "constructor"}`));
  return hasComment(node) ? parts : [path, ...parts];
}

function uncommentedIn(file: string): string[] {
  const { declarations } = surfaceOf(file);
  return [...declarations].flatMap(([name, all]) => all.flatMap((node) => uncommented(statementOf(node), name)));
}

test.for(entryPoints)("every public name of %s has a doc comment", ([, file]) => {
  expect(uncommentedIn(file)).toEqual([]);
});

test("a missing comment is found on each kind of name", ({ dir }) => {
  writeFile(dir, "base.d.ts", "/** Said. */\nexport interface Base { inherited: 1 }");
  const source = `
    import type { Base } from "./base.js";
    export declare const constant: 1;
    /** Said. */
    export declare function make(options: { inPlace: 1 }): void;
    /** Said. */
    export declare class Thing { #private; constructor(); get getter(): 1; }
    /** Said. */
    export interface ThingOptions extends Base {
      /** Said. */
      history: boolean | { keep: 1 };
    }
    /** */
    export type Both = Base & { own: 1 };`;
  expect(uncommentedIn(writeFile(dir, "index.d.ts", source)).sort()).toEqual([
    "Base.inherited",
    "Both",
    "Both.own",
    "Thing.constructor",
    "Thing.getter",
    "ThingOptions.history.keep",
    "constant",
    "make.inPlace",
  ]);
});
