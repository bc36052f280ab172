// `npm run test:windows`: builds for Windows x64, and runs the tests and the demo under Wine. It needs Debian and
// micromamba, and keeps the rest under .cache/windows. Arguments go to vitest, except a first one of these:
//
//   --prepare      only sets up and builds
//   --bun          runs vitest on Bun
//   --run SCRIPT   runs a script of the checkout instead
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { fail } from "../run.js";
import { build } from "../setup.js";
import * as checkout from "./checkout.js";
import { installWine, onWindows, startWine, succeedsUnderWine } from "./wine.js";

/** What depends most on the runtime. */
const ALSO_ON_BUN = [
  "__test__/kernel/{abort,ending,host,lifecycle}.test.ts",
  "__test__/output/streaming.test.ts",
  "__test__/host/calls.test.ts",
  "__test__/code-mode/scripts.test.ts",
  "__test__/cli/mcp.test.ts",
];

const temp = join(checkout.HOME, "temp");
const env = { NO_COLOR: "1", IPYTHON_PROVISIONER_PYTHON: onWindows(checkout.PYTHON) };

function run(runtime, ...args) {
  const options = { cwd: checkout.CHECKOUT, env };
  if (!succeedsUnderWine(checkout.runtime(runtime), args, options)) fail(`Failed under Wine: ${runtime} ${args.join(" ")}`);
}

const test = (runtime, args) => run(runtime, "../node_modules/vitest/vitest.mjs", "run", ...args);

installWine();
checkout.installRuntimes();
checkout.installPython();
checkout.installPackages();
build();
checkout.copyPackage();
mkdirSync(temp, { recursive: true });

const [first, ...rest] = process.argv.slice(2);
if (first !== "--prepare") startWine({ TEMP: onWindows(temp), TMP: onWindows(temp) });
if (first === "--run") run("node", ...rest);
else if (first === "--bun") test("bun", rest);
else if (first === undefined) {
  test("node", []);
  test("bun", ALSO_ON_BUN);
  run("node", "examples/demo.js");
} else if (first !== "--prepare") test("node", [first, ...rest]);
