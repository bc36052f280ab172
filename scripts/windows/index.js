// `npm run test:windows`: builds for Windows x64, and runs the tests and the demo under Wine. It needs Debian and
// micromamba, and keeps the rest under .cache/windows. Arguments go to vitest, except a first one of these:
//
//   --short        runs a few files, of what differs most from Linux
//   --prepare      only sets up and builds
//   --bun          runs vitest on Bun
//   --bench        runs bench/under-wine.js instead, on an optimized build
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { fail } from "../run.js";
import { build } from "../setup.js";
import * as checkout from "./checkout.js";
import { installWine, onWindows, setInRegistry, succeedsUnderWine } from "./wine.js";

const filesOf = (folders) =>
  Object.entries(folders).flatMap(([folder, names]) => names.map((name) => `__test__/${folder}/${name}.test.ts`));

const SHORT = filesOf({
  windows: ["cmd", "kernel"],
  kernel: ["death", "ending"],
  output: ["capture"],
  host: ["calls"],
  state: ["resume"],
  values: ["values"],
  files: ["access", "fork"],
  tools: ["ipython-undo"],
  "code-mode": ["kills", "scripts"],
});

/** What depends most on the runtime. */
const ON_BUN = filesOf({ windows: ["kernel"], "code-mode": ["scripts"] });

/** Output comes only when a run has ended, and a run begins again if Wine's server dies, so none should be long. */
const SHARDS = 8;

const temp = join(checkout.HOME, "temp");
const env = { NO_COLOR: "1", IPYTHON_PROVISIONER_PYTHON: onWindows(checkout.PYTHON) };
const failed = [];

async function run(runtime, ...args) {
  const succeeded = await succeedsUnderWine(checkout.runtime(runtime), args, { cwd: checkout.CHECKOUT, env });
  if (!succeeded) failed.push(`${runtime} ${args.join(" ")}`);
}

const test = (runtime, args) => run(runtime, "../node_modules/vitest/vitest.mjs", "run", ...args);

const [first, ...rest] = process.argv.slice(2);

installWine();
checkout.installRuntimes();
checkout.installPython();
checkout.installPackages();
build();
// An optimized build takes three times as long.
checkout.copyPackage(first === "--bench" ? "release" : "dev");
mkdirSync(temp, { recursive: true });
setInRegistry({ TEMP: onWindows(temp), TMP: onWindows(temp) });

if (first === "--bench") await run("node", "bench/under-wine.js");
else if (first === "--bun") await test("bun", rest);
else if (first === undefined || first === "--short") {
  if (first) await test("node", SHORT);
  else for (let shard = 1; shard <= SHARDS; shard++) await test("node", [`--shard=${shard}/${SHARDS}`]);
  await test("bun", ON_BUN);
  await run("node", "examples/demo.js");
} else if (first !== "--prepare") await test("node", [first, ...rest]);
if (failed.length > 0) fail(`Failed under Wine:\n${failed.join("\n")}`);
