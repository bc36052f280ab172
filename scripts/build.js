// The release build: the addon, `dist/` and the bundled `index.d.ts`.
import { execFileSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const run = (command, ...args) => execFileSync(command, args, { stdio: ["ignore", process.stderr, process.stderr] });
const tool = (name, ...args) => run(`node_modules/.bin/${name}`, ...args);

if (!existsSync("node_modules/.bin/napi")) run("npm", "ci", "--ignore-scripts", "--include=dev");
tool("napi", "build", "--platform", "--release", "--features=binding", "--no-js", "--dts=ts/engine/native.d.ts");
rmSync("dist", { recursive: true, force: true });
tool("tsc");
tool("dts-bundle-generator", "--silent", "--no-check", "--export-referenced-types=false", "-o", "index.d.ts", "ts/index.ts");
