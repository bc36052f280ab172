// `npm run lint:platforms`: clippy for every platform package, or for those named, on any machine. Nothing is linked.
import { standardLibraryFlags } from "../cross/rust-std.js";
import { fail, succeeds } from "../run.js";
import { cargoVariables, platformNamed, platforms } from "./platforms.js";

const named = process.argv.slice(2).map(platformNamed);

function passes(platform) {
  const { triple } = platform;
  const env = {
    ...process.env,
    ...cargoVariables(platform, standardLibraryFlags(triple)),
    // The build scripts of SQLite, QuickJS and BLAKE3 compile C, which only a link would need. What they leave
    // behind is then of no use to a real build, so it has a folder of its own.
    [`CC_${triple}`]: "true",
    [`AR_${triple}`]: "true",
    CARGO_TARGET_DIR: ".cache/platforms",
  };
  const what = ["--workspace", "--all-targets", "--all-features", `--target=${triple}`];
  console.error(`Checking ${platform.name}`);
  return succeeds("cargo", ["clippy", "--quiet", "--locked", ...what, "--", "-D", "warnings"], { env });
}

const failed = (named.length > 0 ? named : platforms).filter((each) => !passes(each));
if (failed.length > 0) fail(`Failed: ${failed.map(({ name }) => name).join(", ")}`);
