import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pinnedUv, uv } from "../../scripts/python.js";
import { medians, report, timesFloor, withSession } from "../harness.js";

Object.assign(process.env, { XDG_CACHE_HOME: resolve(".cache/bench"), UV_PYTHON_DOWNLOADS: "never" });

// The benchmark's own environment has pandas, which would leave both with nothing to do.
const empty = mkdtempSync(join(tmpdir(), "bench-packages-"));
process.on("exit", () => rmSync(empty, { recursive: true }));
uv("venv", "--no-project", "--python", process.env.IPYTHON_PROVISIONER_PYTHON, empty);
const [python, uvPath] = [join(empty, "bin/python"), pinnedUv()];

const uvRun = (flags) => ({
  command: [uvPath, "run", ...flags, "--quiet", "--no-project", "--python", python, "--with", "pandas", "python"],
});

// Offline once its cache is warm, or an index that forbids caching would add its round trips to the floor.
await withSession("floor", () => {}, uvRun([]));
const options = { ours: { python, uvPath, packages: ["pandas"] }, floor: uvRun(["--offline"]) };
const ms = await medians({ rounds: 10, turns: { ours: 4, floor: 4 } }, (name) =>
  withSession(name, (session) => session.startMs, options[name]),
);
report('start with `packages: ["pandas"]`', { ...ms, unit: "ms" }, timesFloor(1));
