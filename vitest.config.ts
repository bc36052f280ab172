import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { MODE } from "./__test__/support/mode.js";
import { IS_WINDOWS, IS_WINE } from "./__test__/support/platform.js";

// Build machines often set these and users' machines do not; either would hide a buffering or caching fault.
delete process.env.PYTHONUNBUFFERED;
delete process.env.PYTHONDONTWRITEBYTECODE;

// Resolved once, since a version manager's shim can take longer than a whole kernel start.
const python = execFileSync(
  process.env.IPYTHON_PROVISIONER_PYTHON || (IS_WINDOWS ? "python" : "python3"),
  ["-Xutf8", "-c", "import sys; print(sys.executable)"],
  { encoding: "utf8" },
).trim();

// Each run has its own caches, ours and uv's. The pinned uv is linked, since its folder also holds a Python.
const scratch = mkdtempSync(join(tmpdir(), "ipython-provisioner-run-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true, maxRetries: 3 }));
mkdirSync(join(scratch, "bin"));
if (IS_WINDOWS) {
  copyFileSync(".cache/uv/Scripts/uv.exe", join(scratch, "bin/uv.exe"));
  // So that a command which only has to last can be the same in `cmd`.
  writeFileSync(join(scratch, "bin/sleep.cmd"), '@"%IPYTHON_PROVISIONER_PYTHON%" -Sc "import time; time.sleep(%1)"');
} else symlinkSync(resolve(".cache/uv/bin/uv"), join(scratch, "bin/uv"));
if (MODE === "sandbox") {
  const find = 'command -v bwrap || { echo "The sandbox mode needs bubblewrap" >&2; exit 1; }';
  symlinkSync(execFileSync("sh", ["-c", find], { encoding: "utf8" }).trim(), join(scratch, "bin/bwrap"));
}

/** The folders whose kernels all come from `support/factory.ts`, and so follow the mode. */
const BEHAVIOUR = "{kernel,output,display,magics,shell,host,helpers,state,values,files}/";

const NOT_ON_WINDOWS = [
  // The sandbox and launchers are refused there.
  "confinement/{entry-points,kubernetes,launcher,sandbox-*,slurm,ssh}.test.ts",
  // These drive POSIX tools, and the examples' commands are for a POSIX shell.
  "{package,docs}/**",
  // These reach the package through symbolic links.
  "adapters/{pi-durable,programs}.test.ts",
  // Its frameworks are not installed under Wine.
  "adapters/frameworks.test.ts",
  // These check the sources, which are the same everywhere.
  "{api/{comment-lint,declarations,rust-layers},adapters/types}.test.ts",
];

/** Starts the longest files first, so that none is left running alone at the end. A new clone has no past timings. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const isLong = ({ moduleId }: TestSpecification) => /__test__\/(package\/|docs\/|state\/awkward)/.test(moduleId);
    return (await super.sort(files)).sort((a, b) => Number(isLong(b)) - Number(isLong(a)));
  }
}

export default defineConfig({
  test: {
    include: [`__test__/${MODE === "local" ? "" : BEHAVIOUR}**/*.test.ts`],
    exclude: IS_WINDOWS ? NOT_ON_WINDOWS.map((pattern) => `__test__/${pattern}`) : [],
    env: {
      IPYTHON_PROVISIONER_PYTHON: python,
      // Ends in the interpreter under test, so that uv can find it by its version.
      PATH: [join(scratch, "bin"), process.env.PATH, dirname(realpathSync(python))].join(delimiter),
      [IS_WINDOWS ? "LOCALAPPDATA" : "XDG_CACHE_HOME"]: join(scratch, "cache"),
      IPYTHON_PROVISIONER_TEST_RUN: scratch,
      UV_PYTHON_DOWNLOADS: "never",
    },
    pool: "forks",
    isolate: false,
    setupFiles: ["__test__/support/setup.ts"],
    sequence: { sequencer: LongestFirst },
    // The tests mostly wait on other processes, so one worker a core would leave a small machine idle.
    maxWorkers: 4,
    // These only end a hang: beside a busy file, a test can take ten times as long as it does alone.
    testTimeout: IS_WINE ? 180_000 : 60_000,
    hookTimeout: IS_WINE ? 180_000 : 60_000,
    expect: { poll: { timeout: 30_000, interval: 10 } },
    // The runtime loads the built package itself, as it does for a user.
    server: { deps: { external: [/\/dist\//, /\.node$/] } },
  },
});
