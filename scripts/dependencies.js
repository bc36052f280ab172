// Installs npm packages in two sets, so that a build never fetches what only tests use. npm installs every
// `devDependency` of a package that comes from git, so the second set has its own manifest, in `devtools/`.
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { NPM, readJson, run } from "./run.js";

const npm = (...args) =>
  run(NPM[0], [...NPM.slice(1), ...args, "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund"]);

/** The name and locked version of each package that the manifest in `folder` asks for. */
function lockedIn(folder) {
  const { packages } = readJson(join(folder, "package-lock.json"));
  const names = Object.keys({ ...packages[""].dependencies, ...packages[""].devDependencies });
  return names.map((name) => ({ name, version: packages[`node_modules/${name}`].version }));
}

function areInstalled(packages) {
  return packages.every(({ name, version }) => {
    const manifest = join("node_modules", name, "package.json");
    return existsSync(manifest) && readJson(manifest).version === version;
  });
}

/** Makes `node_modules/NAME` a link to the same name in `devtools/`. */
function link(name) {
  const path = join("node_modules", name);
  rmSync(path, { recursive: true, force: true });
  mkdirSync(dirname(path), { recursive: true });
  // On Windows, only a junction can be made without special rights.
  symlinkSync(relative(dirname(path), join("devtools", path)), path, "junction");
}

/** The package's own dependencies, and the compilers. */
export function installBuildTools() {
  if (!areInstalled(lockedIn("."))) npm("install", "--no-save");
}

/** Also the test runner, the linters and the frameworks. They are linked into `node_modules`, where `dist/` looks. */
export function installDevTools() {
  installBuildTools();
  const packages = lockedIn("devtools");
  if (areInstalled(packages)) return;
  console.error("Installing the tools for tests and linters");
  // Always afresh: when npm removes the links from `node_modules`, it also deletes the packages nested in their targets.
  // It would warn of each framework that needs Node 22, whose tests are skipped on Node 20.
  npm("ci", "--prefix=devtools", "--loglevel=error");
  // On Windows these are batch files, to which no junction can lead.
  const programs = readdirSync("devtools/node_modules/.bin", { withFileTypes: true }).filter((it) =>
    it.isSymbolicLink(),
  );
  for (const { name } of programs) if (!existsSync(`node_modules/.bin/${name}`)) link(`.bin/${name}`);
  for (const { name } of packages) link(name);
}
