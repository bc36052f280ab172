// `npm test`. Arguments go to vitest and leave out `cargo test`; `--rust` leaves out vitest. vitest runs on whatever
// runs this file, so `bun scripts/test.js` tests on Bun; IPYTHON_PROVISIONER_PYTHON chooses the Python.
import { join } from "node:path";
import { installDevTools } from "./dependencies.js";
import { environment, pinnedUv } from "./python.js";
import { programName, run } from "./run.js";
import { build } from "./setup.js";

installDevTools();
build();
pinnedUv();

const args = process.argv.slice(2);
const env = { ...process.env, IPYTHON_PROVISIONER_PYTHON: join(environment("test"), programName("python")) };

const onlyRust = args[0] === "--rust";
const everything = args.length === 0 && !env.IPYTHON_PROVISIONER_TEST_MODE;

if (onlyRust || everything) run("cargo", ["test"], { env, stdio: "inherit" });
if (!onlyRust) run(process.execPath, ["node_modules/vitest/vitest.mjs", "run", ...args], { env, stdio: "inherit" });
