// The steps from a fresh clone to a usable package. Each is skipped when its inputs are unchanged.
import { chmodSync, copyFileSync, existsSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, whenChanged } from "./run.js";

const NATIVE_TYPES = "ts/engine/native.d.ts";

const tool = (name, ...args) => run(`node_modules/.bin/${name}`, args);

const filesUnder = (folder) =>
  readdirSync(folder, { recursive: true })
    .map((name) => `${folder}/${name}`)
    .filter((path) => !path.includes("__pycache__") && statSync(path).isFile())
    .sort();

const findAddon = () => readdirSync(".").find((name) => name.endsWith(".node"));

export function installNodeModules() {
  // npm writes this file at the end of each install; a newer lock file means that the dependencies have changed.
  const receipt = "node_modules/.package-lock.json";
  const lockedAt = statSync("package-lock.json").mtimeMs;
  const current = existsSync("node_modules/.bin/napi") && existsSync(receipt) && statSync(receipt).mtimeMs >= lockedAt;
  if (!current) run("npm", ["install", "--no-save", "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund"]);
}

/** The release build: the addon, `dist/` and the bundled `index.d.ts`. */
export function build({ force = false } = {}) {
  installNodeModules();

  const native = ["Cargo.toml", "Cargo.lock", "scripts/embed_prelude.rs", ...["src", "prelude"].flatMap(filesUnder)];
  whenChanged("addon", { inputs: native, outputs: [NATIVE_TYPES], force: force || !findAddon() }, () => {
    tool("napi", "build", "--platform", "--release", "--features=binding", "--no-js", `--dts=${NATIVE_TYPES}`);
  });

  const guest = findAddon().replace(/\.node$/, ".guest");
  const guestSources = ["Cargo.lock", "src/frame.rs", ...filesUnder("src/code_mode/javascript")];
  whenChanged("guest", { inputs: guestSources, outputs: [guest], force }, () => {
    run("cargo", ["build", "--release", "--package=ipython-provisioner-guest"]);
    // A program that is running cannot be written to.
    rmSync(guest, { force: true });
    copyFileSync(join(process.env.CARGO_TARGET_DIR ?? "target", "release/ipython-provisioner-guest"), guest);
  });

  const face = ["tsconfig.json", "package-lock.json", ...filesUnder("ts")];
  whenChanged("dist", { inputs: face, outputs: ["dist/index.js", "index.d.ts"], force }, () => {
    rmSync("dist", { recursive: true, force: true });
    tool("tsc");
    chmodSync("dist/cli/main.js", 0o755);
    const flags = ["--silent", "--no-check", "--export-referenced-types=false"];
    tool("dts-bundle-generator", ...flags, "-o", "index.d.ts", "ts/index.ts");
    // The other entry points take their types from here. A second declaration of a class would be a second type.
    writeFileSync("dist/index.d.ts", 'export * from "../index.js";\n');
  });
}
