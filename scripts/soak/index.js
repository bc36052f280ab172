// `npm run soak [-- scenarios] [--seed N] [--short]`, on whatever runs this file. docs/soak.md has the method.
import { execFileSync, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { parseArgs } from "node:util";
import { interpreter, pinnedUv } from "../python.js";
import { fail } from "../run.js";
import { build } from "../setup.js";

const SCENARIOS = ["cells", "starts", "chaos", "restores"];
/** For a host whose event loop is blocked, and so cannot say what hangs. */
const LONGEST_MS = 3_600_000;

const { values, positionals } = parseArgs({
  options: { seed: { type: "string" }, short: { type: "boolean" } },
  allowPositionals: true,
});
const { seed = `${randomInt(1e6)}`, short = false } = values;
const chosen = positionals.length > 0 ? positionals : SCENARIOS;
for (const name of chosen) {
  if (!SCENARIOS.includes(name)) fail(`There is no scenario \`${name}\`\n\nhint: choose from ${SCENARIOS.join(", ")}`);
}
if (process.platform !== "linux") fail("The soak reads /proc, so it runs on Linux only");

build();
const [python, uvPath] = [interpreter(), pinnedUv()];
const root = mkdtempSync(join(tmpdir(), "soak-"));
const wheels = join(root, "wheels");
mkdirSync(wheels);
execFileSync(python.path, ["__test__/environment/wheels.py", wheels]);

/** Each scenario has a host of its own, with its own temporary folder and cache, and no index but the wheels. */
async function passes(scenario) {
  const folder = mkdtempSync(join(root, `${scenario}-`));
  for (const name of ["tmp", "cache", "work"]) mkdirSync(join(folder, name));
  const unwanted = /^(PIP_|UV_|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE)/;
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !unwanted.test(name))),
    IPYTHON_PROVISIONER_PYTHON: python.path,
    PATH: `${dirname(uvPath)}:${process.env.PATH}`,
    TMPDIR: join(folder, "tmp"),
    XDG_CACHE_HOME: join(folder, "cache"),
    PIP_NO_INDEX: "1",
    UV_FIND_LINKS: wheels,
    UV_NO_CONFIG: "1",
    UV_PYTHON_DOWNLOADS: "never",
    // So that resident memory follows what is in use, and not the most that ever was.
    MALLOC_ARENA_MAX: "1",
    MALLOC_MMAP_THRESHOLD_: "65536",
  };
  const flags = process.versions.bun ? ["--expose-gc", "--smol"] : ["--expose-gc", "--max-semi-space-size=1"];
  const args = [...flags, join(process.cwd(), "scripts/soak/host.js"), JSON.stringify({ scenario, seed, short })];
  const options = { cwd: join(folder, "work"), env, stdio: "inherit", timeout: LONGEST_MS, killSignal: "SIGKILL" };
  const [code, signal] = await once(spawn(process.execPath, args, options), "exit");
  if (signal) console.error(`${scenario}: its host was ended by ${signal}`);
  return code === 0;
}

const runtime = process.versions.bun ? `Bun ${process.versions.bun}` : `Node ${process.versions.node}`;
console.log(`${runtime}, Python ${python.version}, seed ${seed}`);
// Half of a short run is the wait for idle threads to end, which the scenarios can share.
const passed = short ? await Promise.all(chosen.map(passes)) : [];
if (!short) for (const name of chosen) passed.push(await passes(name));

const failed = chosen.filter((_, index) => !passed[index]);
const again = `npm run soak -- ${failed.join(" ")} --seed ${seed}${short ? " --short" : ""}`;
if (failed.length > 0) fail(`The soak failed. Its files are in ${root}\n\nhint: \`${again}\` makes the same choices`);
rmSync(root, { recursive: true });
