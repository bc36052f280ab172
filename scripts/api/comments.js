// Finds the public names that have no doc comment.
import ts from "typescript";
import { statementOf, surfaceOf } from "./surface.js";

const hasComment = (node) => ts.getJSDocCommentsAndTags(node).some((doc) => ts.isJSDoc(doc) && Boolean(doc.comment));

/** The fields of a type that is written in place. The variants of a union of objects share their alias's comment. */
function fieldsOf(type) {
  if (!type) return [];
  if (ts.isTypeLiteralNode(type)) return type.members;
  if (ts.isIntersectionTypeNode(type)) return type.types.flatMap(fieldsOf);
  const objects = ts.isUnionTypeNode(type) ? type.types.filter(ts.isTypeLiteralNode) : [];
  return objects.length === 1 ? objects.flatMap(fieldsOf) : [];
}

/** The members of a declaration, and the fields of the options that are written in place. */
function partsOf(node, path) {
  if (ts.isClassDeclaration(node) || ts.isInterfaceDeclaration(node)) return node.members;
  if (ts.isTypeAliasDeclaration(node)) return fieldsOf(node.type);
  if (ts.isPropertySignature(node)) return path.includes("Options.") ? fieldsOf(node.type) : [];
  // The methods of an interface are left out: their options are those of somebody else's client or context.
  if (ts.isFunctionDeclaration(node) || ts.isMethodDeclaration(node) || ts.isConstructorDeclaration(node)) {
    return node.parameters.flatMap(({ name, type }) => (name.getText() === "options" ? fieldsOf(type) : []));
  }
  return [];
}

function uncommented(node, path) {
  const parts = partsOf(node, path)
    .filter((part) => !ts.isIndexSignatureDeclaration(part) && !(part.name && ts.isPrivateIdentifier(part.name)))
    .flatMap((part) => uncommented(part, `${path}.${part.name?.getText() ?? "constructor"}`));
  return hasComment(node) ? parts : [path, ...parts];
}

export function uncommentedIn(file) {
  const { declarations } = surfaceOf(file);
  return [...declarations].flatMap(([name, all]) => all.flatMap((node) => uncommented(statementOf(node), name)));
}
