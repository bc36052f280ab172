// What `npm run demo` and an install from git fetch. Both install the root's lock file and nothing else.
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { inherited, root, runner, temporaryFolder } from "./project.js";

const readJson = (path: string) => JSON.parse(readFileSync(join(root, path), "utf8"));

test("a build installs no framework, test runner or linter", () => {
  const locked = Object.keys(readJson("package-lock.json").packages);
  const { dependencies, devDependencies } = readJson("devtools/package.json");
  const tools = Object.keys({ ...dependencies, ...devDependencies });
  expect(tools).toContain("vitest");
  expect(tools.filter((name) => locked.includes(`node_modules/${name}`))).toEqual([]);
});

// CI runs this on Node 20. `overrides` in package.json holds back the packages whose latest versions need more.
test("every package that a build installs supports this Node, so npm warns of none", async () => {
  const folder = temporaryFolder();
  for (const name of ["package.json", "package-lock.json"]) cpSync(join(root, name), join(folder, name));
  const flags = ["--dry-run", "--engine-strict", "--ignore-scripts", "--offline"];
  expect(await runner(inherited)(folder, "npm", "ci", ...flags)).toContain("@napi-rs/cli");
});
