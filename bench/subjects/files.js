import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { medians, report, timesFloor } from "../harness.js";

const cwd = mkdtempSync(join(tmpdir(), "ipython-provisioner-bench-"));
for (let n = 0; n < 10_000; n++) {
  const folder = join(cwd, `package${n % 20}`, `module${n % 500}`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `file${n}.py`), `value = ${n}\n`);
}
writeFileSync(join(cwd, ".gitignore"), "build/\ndist/\n*.egg-info\n.cache\n");
// Git reads the content of a file that is as new as its index.
await sleep(1100);
const git = (...args) =>
  execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "gc.auto=0", ...args], { cwd });
for (const args of [
  ["init", "--quiet"],
  ["add", "."],
  ["commit", "--message=files"],
])
  git(...args);

const python = new IpythonKernelProvisioner(cwd);
const ways = {
  ours: async () => assert.deepEqual((await python.execute("1+1", { reportFiles: true })).files, []),
  floor: () => assert.equal(git("status", "--porcelain").length, 0),
};
const ms = await medians({ rounds: 30, turns: { ours: 1, floor: 1 } }, async (name) => {
  const began = performance.now();
  await ways[name]();
  return performance.now() - began;
});
report("`1+1` with `reportFiles` on 10,000 files (floor: `git status`)", { ...ms, unit: "ms" }, timesFloor(1.5));
await python.dispose();
rmSync(cwd, { recursive: true });
