// `npm run fuzz [-- targets] [--seconds N] [--lint]`. Its tool, build and corpus stay in .cache/fuzz. See docs/soak.md.
import { copyFileSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { fail, run } from "../run.js";
import { SEEDS } from "./seeds.js";

const CARGO_FUZZ = "cargo-fuzz@0.13.1";
const CRATE = "scripts/fuzz";
const HOME = resolve(".cache/fuzz");

/** In the package's own target folder, where its linting has checked the dependencies, and without libFuzzer's C++. */
function lint() {
  const crate = `--manifest-path=${CRATE}/Cargo.toml`;
  const shared = `--target-dir=${process.env.CARGO_TARGET_DIR ?? "target"}`;
  run("cargo", ["fmt", crate, "--check"]);
  run("cargo", ["clippy", crate, shared, "--no-default-features", "--no-deps", "--", "-D", "warnings"]);
}

function fuzz(name, seconds) {
  const cargoFuzz = `${HOME}/bin/cargo-fuzz`;
  if (!existsSync(cargoFuzz)) run("cargo", ["install", CARGO_FUZZ, "--locked", "--debug", "--root", HOME]);

  const corpus = `${HOME}/corpus/${name}`;
  mkdirSync(corpus, { recursive: true });
  for (const [index, seed] of SEEDS[name].entries()) writeFileSync(`${corpus}/seed-${index}`, seed);

  // Sanitizers need a nightly compiler, and these targets run no unsafe code of ours. Overflows do panic.
  const build = [`--fuzz-dir=${CRATE}`, `--target-dir=${HOME}/target`, "--sanitizer=none", "--codegen-units=16"];
  const limits = [`-max_total_time=${seconds}`, "-timeout=60", "-rss_limit_mb=1024"];
  run(cargoFuzz, ["run", ...build, name, corpus, "--", ...limits, `-dict=${CRATE}/fuzz.dict`, "-print_final_stats=1"]);
}

const options = { seconds: { type: "string", default: "180" }, lint: { type: "boolean" } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const known = Object.keys(SEEDS);
const chosen = positionals.length > 0 ? positionals : known;
for (const name of chosen) {
  if (!known.includes(name)) fail(`There is no target \`${name}\`\n\nhint: choose from ${known.join(", ")}`);
}
if (!/^[1-9]\d*$/.test(values.seconds)) fail(`--seconds must be a whole number above 0, not \`${values.seconds}\``);

// The targets get the versions that the package ships with.
copyFileSync("Cargo.lock", `${CRATE}/Cargo.lock`);
if (values.lint) lint();
else for (const name of chosen) fuzz(name, values.seconds);
