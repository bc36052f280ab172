import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { inherited, root, runner, temporaryFolder } from "./project.js";

const run = runner(inherited);
const CRATES = ["Cargo.toml", "Cargo.lock", "src/code_mode/javascript/Cargo.toml"];
const check = (folder: string, ...args: string[]) =>
  run(folder, process.execPath, "scripts/release/version.js", "--check", ...args);

test("`npm version` sets one version everywhere, and the check notices one that differs", async () => {
  const folder = temporaryFolder();
  for (const name of [...CRATES, "package.json", "package-lock.json", "npm", "scripts", "ts/common/version.ts"]) {
    cpSync(join(root, name), join(folder, name), { recursive: true });
  }
  const read = (name: string) => readFileSync(join(folder, name), "utf8");
  const before = read("npm/darwin-x64/package.json");

  await run(folder, "npm", "version", "77.1.0-rc.1", "--no-git-tag-version");
  const stated = [...CRATES, "ts/common/version.ts", "npm/linux-x64-musl/package.json"];
  expect(stated.map((name) => read(name).split('"77.1.0-rc.1"').length - 1)).toEqual([1, 2, 1, 1, 1]);
  await check(folder, "--tag=v77.1.0-rc.1");

  writeFileSync(join(folder, "npm/darwin-x64/package.json"), before);
  await expect(check(folder, "--tag=v77.1.0")).rejects.toThrow(
    "package.json has version 77.1.0-rc.1, but the tag is v77.1.0, and npm/darwin-x64/package.json has ",
  );
});
