// The steps from a fresh clone to a usable package. Each is skipped when its inputs are unchanged.
import { chmodSync, copyFileSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { installBuildTools } from "./dependencies.js";
import { stripVariables } from "./release/platforms.js";
import { programName, readJson, run, scriptOf, whenChanged } from "./run.js";

const NATIVE_TYPES = "ts/native/binding.d.ts";

const tool = (dependency, name, ...args) => run(process.execPath, [scriptOf(dependency, name), ...args]);

const filesUnder = (folder) =>
  readdirSync(folder, { recursive: true })
    .map((name) => `${folder}/${name}`)
    .filter((path) => !path.includes("__pycache__") && statSync(path).isFile())
    .sort();

const findAddon = () => readdirSync(".").find((name) => name.endsWith(".node"));

/** What `build` has built for, such as `linux-x64-gnu`. */
export const builtPlatform = () => findAddon().split(".")[1];

/** The release build: the addon, `dist/` and the bundled `index.d.ts`. */
export function build({ force = false } = {}) {
  installBuildTools();
  Object.assign(process.env, stripVariables(process.platform));

  const native = ["Cargo.toml", "Cargo.lock", "scripts/embed_prelude.rs", ...["src", "prelude"].flatMap(filesUnder)];
  whenChanged("addon", { inputs: native, outputs: [NATIVE_TYPES], force: force || !findAddon() }, () => {
    const flags = ["--platform", "--release", "--features=binding", "--no-js", `--dts=${NATIVE_TYPES}`];
    tool("@napi-rs/cli", "napi", "build", ...flags);
    // One addon serves on Windows, whichever compiler has made it.
    const built = readdirSync(".").find((name) => /\.win32-\w+-\w+\.node$/.test(name));
    if (built) renameSync(built, built.replace(/-\w+\.node$/, ".node"));
  });

  const guest = findAddon().replace(/\.node$/, ".guest");
  const guestSources = ["Cargo.lock", "src/frame.rs", ...filesUnder("src/code_mode/javascript")];
  whenChanged("guest", { inputs: guestSources, outputs: [guest], force }, () => {
    run("cargo", ["build", "--release", "--package=ipython-provisioner-guest"]);
    // A program that is running cannot be written to.
    rmSync(guest, { force: true });
    copyFileSync(
      join(process.env.CARGO_TARGET_DIR ?? "target", "release", programName("ipython-provisioner-guest")),
      guest,
    );
  });

  const typescript = ["tsconfig.json", "package.json", "package-lock.json", ...filesUnder("ts")];
  whenChanged("dist", { inputs: typescript, outputs: ["dist/index.js", "index.d.ts"], force }, () => {
    rmSync("dist", { recursive: true, force: true });
    // The frameworks' types may not be installed. `npm run lint` checks the types.
    tool("typescript", "tsc", "--noCheck");
    chmodSync("dist/cli/main.js", 0o755);
    const flags = ["--silent", "--no-check", "--export-referenced-types=false"];
    tool("dts-bundle-generator", "dts-bundle-generator", ...flags, "-o", "index.d.ts", "ts/index.ts");
    // The other entry points take their types from here. A second declaration of a class would be a second type.
    writeFileSync("dist/index.d.ts", 'export * from "../index.js";\n');
    writeCommonJsEntries();
  });
}

/**
 * Every supported runtime can `require` the ES modules themselves. TypeScript's `node16` mode does not believe it, and
 * wants declarations for CommonJS, with a CommonJS file behind them. Both only point to the one real module,
 * which package.json's `module-sync` and `bun` conditions give directly, so that `require.resolve` names it too.
 */
function writeCommonJsEntries() {
  const types =
    '// @ts-ignore: `require` can load this ES module\nimport real = require("./index.js");\nexport = real;\n';
  for (const { require: entry } of Object.values(readJson("package.json").exports)) {
    if (!entry) continue;
    writeFileSync(entry.types, types);
    writeFileSync(entry.default, 'module.exports = require("./index.js");\n');
  }
}
