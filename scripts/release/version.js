// `npm version` runs this, to copy the new version of package.json to every other place that states it.
// With `--check` it changes nothing, and fails if any differs. `--tag=v1.2.3` checks that name too.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { fail, readJson, run } from "../run.js";
import { platforms } from "./platforms.js";

const { check, tag } = parseArgs({ options: { check: { type: "boolean" }, tag: { type: "string" } } }).values;
const { version } = readJson("package.json");

const CRATE = /(?<=^name = "ipython-provisioner(?:-guest)?"\nversion = ")[^"]+/gm;
const MANIFEST = /(?<="name": "ipython-provisioner[^"]*",\s+"version": ")[^"]+/g;
const places = [
  ["Cargo.toml", CRATE],
  ["Cargo.lock", CRATE],
  ["src/code_mode/javascript/Cargo.toml", CRATE],
  ["package-lock.json", MANIFEST],
  ["ts/common/version.ts", /(?<=version: string = ")[^"]+/g],
  ...platforms.map(({ folder }) => [`${folder}/package.json`, MANIFEST]),
];

const faults = tag && tag !== `v${version}` ? [`the tag is ${tag}`] : [];
for (const [file, pattern] of places) {
  const text = readFileSync(file, "utf8");
  const other = (text.match(pattern) ?? fail(`Cannot find the version in ${file}`)).find((each) => each !== version);
  if (other && check) faults.push(`${file} has ${other}`);
  else if (other) writeFileSync(file, text.replace(pattern, version));
}
if (faults.length > 0) {
  fail(`package.json has version ${version}, but ${faults.join(", and ")}\n\nhint: set it with \`npm version\``);
}
// npm itself adds only package.json and its lock file to the commit.
if (!check && existsSync(".git")) run("git", ["add", ...places.map(([file]) => file)]);
