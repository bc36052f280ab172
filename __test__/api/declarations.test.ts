// The root's API is in `index.d.ts`. These files do the same for the other entry points: a change shows in a diff.
// After one that is meant, run `npm test -- __test__/api --update`.
import ts from "typescript";
import { expect, test } from "vitest";
import { entryPoints, statementOf, surfaceOf } from "../../scripts/api/surface.js";

const printer = ts.createPrinter({ removeComments: true, newLine: ts.NewLineKind.LineFeed });
const root = surfaceOf(new Map(entryPoints).get(".") ?? "");

/** In the order of the names, and without the files that they are in, so that only a change of API changes it. */
function print(file: string): string {
  const { exports, declarations } = surfaceOf(file);
  const names = [...exports].map(([name, declared]) => (name === declared ? name : `${declared} as ${name}`)).sort();
  const statements = [...declarations.keys()]
    .filter((name) => !root.exports.has(name))
    .sort()
    .flatMap((name) => declarations.get(name)?.map(statementOf) ?? [])
    .map((node) => printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile()).replace(/^export /, ""));
  return `${[`export {\n${names.map((name) => `    ${name},\n`).join("")}};`, ...statements].join("\n\n")}\n`;
}

test.for(entryPoints.filter(([key]) => key !== "."))("the API of %s is the committed one", async ([key, file]) => {
  await expect(print(file)).toMatchFileSnapshot(`declarations/${key}.txt`);
});
