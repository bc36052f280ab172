// `npm run bench [-- subjects]`: prints a Markdown table. docs/performance.md describes the method.
import { readdirSync } from "node:fs";
import { cpus, totalmem } from "node:os";
import { installDevTools } from "../scripts/dependencies.js";
import { environment, interpreter } from "../scripts/python.js";
import { fail, run } from "../scripts/run.js";
import { build } from "../scripts/setup.js";

const known = readdirSync("bench/subjects")
  .map((file) => file.replace(/\.js$/, ""))
  .sort();
const chosen = process.argv.length > 2 ? process.argv.slice(2) : known;
for (const name of chosen) {
  if (!known.includes(name)) fail(`There is no benchmark named \`${name}\`\n\nhint: choose from ${known.join(", ")}`);
}
if (process.platform !== "linux") fail("The benchmark reads /proc, so it runs on Linux only");

if (chosen.includes("code-mode")) installDevTools(); // Its contenders are npm packages.
build();
// Users do not set these two, and they change both start time and the cost of `print`.
const { PYTHONUNBUFFERED, PYTHONDONTWRITEBYTECODE, ...env } = process.env;
env.IPYTHON_PROVISIONER_PYTHON = `${environment("bench")}/python`;

const runtime = process.versions.bun ? `Bun ${process.versions.bun}` : `Node ${process.versions.node}`;
const machine = `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
console.log(`${runtime}, Python ${interpreter().version}, ${machine}\n`);
// Code mode has other contenders, so it prints a table of its own, last.
const inTable = chosen.filter((name) => name !== "code-mode");
const ordered = chosen.includes("code-mode") ? [...inTable, "code-mode"] : inTable;
if (inTable.length > 0)
  console.log("| measure | ours | floor | ipykernel | target | verdict |\n| --- | --- | --- | --- | --- | --- |");

// A process for each subject, so that none inherits another's heap.
for (const name of ordered) run(process.execPath, [`bench/subjects/${name}.js`], { env, stdio: "inherit" });
