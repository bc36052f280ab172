// `npm run test:platforms`: on Debian for x64, links the addon and the guest for macOS, arm64 and musl, or for the
// platforms that are named. Where this machine can run them, it runs the demo and a selection of the tests.
import { copyFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { installDevTools } from "../dependencies.js";
import { pinnedUv } from "../python.js";
import { compile } from "../release/compile.js";
import { platformNamed } from "../release/platforms.js";
import { fail } from "../run.js";
import { build } from "../setup.js";
import { installMusl } from "./musl.js";
import { installArm64 } from "./qemu.js";

/** Few, since the emulator is slow. None needs a Python package, or a frozen copy. */
const TESTS = ["kernel/abort", "kernel/results", "code-mode/sqlite"];
/** With those, one for each part that meets the system. */
const NATIVE_TESTS = [
  "kernel/processes",
  "output/streaming",
  "shell/bash",
  "host/calls",
  "state/variables-undo",
  "state/undo",
  "state/fork",
  "code-mode/calls",
];

/** How to run each platform's binaries. The others are only linked. */
const TRIALS = {
  "linux-x64-musl": { install: installMusl, tests: [...TESTS, ...NATIVE_TESTS], workers: 4 },
  // Emulated workers that shared a core would miss the time limits of an abort.
  "linux-arm64-gnu": { install: installArm64, tests: TESTS, workers: 1 },
};
const PLATFORMS = ["darwin-arm64", "darwin-x64", "linux-arm64-musl", ...Object.keys(TRIALS)];

function passes(name, { addon, guest }, { install, tests, workers }) {
  installDevTools();
  build();
  pinnedUv();
  const { node, succeeds, placeGuest = copyFileSync } = install();
  // The package looks beside the runtime too. In the checkout, the build would take them for its own.
  const binary = join(dirname(node), `ipython-provisioner.${name}`);
  copyFileSync(addon, `${binary}.node`);
  placeGuest(guest, `${binary}.guest`);
  const files = tests.map((test) => `__test__/${test}.test.ts`);
  return [
    succeeds(process.execPath, ["scripts/cross/vitest.js", node, "run", `--maxWorkers=${workers}`, ...files]),
    succeeds(node, ["examples/demo.js"]),
  ].every(Boolean);
}

function check(name) {
  const binaries = compile(platformNamed(name), { profile: "dev" });
  if (!TRIALS[name]) return "linked";
  if (passes(name, binaries, TRIALS[name])) return "linked, and passed the demo and the tests";
  process.exitCode = 1;
  return "failed";
}

const names = process.argv.length > 2 ? process.argv.slice(2) : PLATFORMS;
const unknown = names.find((name) => !PLATFORMS.includes(name));
if (unknown) fail(`There is no check for \`${unknown}\`\n\nhint: name any of ${PLATFORMS.join(", ")}`);

// Debugging information and incremental builds would only add time, and gigabytes for each platform. Without the
// former, cargo strips unless it is told not to, which can spoil a library for macOS.
Object.assign(process.env, { CARGO_PROFILE_DEV_DEBUG: "0", CARGO_PROFILE_DEV_STRIP: "none", CARGO_INCREMENTAL: "0" });
console.log(names.map((name) => `${name}: ${check(name)}`).join("\n"));
