import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { medians, report } from "../harness.js";

const folder = mkdtempSync(join(tmpdir(), "bench-reload-"));
const names = Array.from({ length: 200 }, (_, number) => `module${number}`);
for (const name of names) writeFileSync(join(folder, `${name}.py`), "def answer():\n    return 42\n".repeat(100));

// The floor is a kernel that has imported none of them.
const kernels = { ours: new IpythonKernelProvisioner(folder), floor: new IpythonKernelProvisioner(folder) };
assert.equal((await kernels.ours.execute(`import ${names.join(", ")}`)).status, "ok");
const ms = await medians({ rounds: 20, turns: { ours: 50, floor: 50 } }, async (name) => {
  const began = performance.now();
  await kernels[name].execute("1+1");
  return performance.now() - began;
});
report("`1+1` with 200 of the user's modules imported", { ...ms, unit: "ms" }, ({ ours, floor }) => ({
  text: "under 1 ms more",
  met: ours - floor < 1,
  detail: ` (${(ours - floor).toFixed(2)} ms)`,
}));
await Promise.all(Object.values(kernels).map((kernel) => kernel.dispose()));
rmSync(folder, { recursive: true });
