import assert from "node:assert/strict";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { medians, report } from "../harness.js";

// Each holds about 1 GB, and comes with a quick cell that reaches it.
const NAMESPACES = {
  "one array": ["data = np.ones(125_000_000)", "data[0] += 1"],
  "a frame of 1,000 columns": ["data = pd.DataFrame(np.ones((125_000, 1000)), copy=False)", "data.iat[0, 0] += 1"],
  "4 million dictionaries": ['data = [{"id": n, "name": str(n)} for n in range(4_000_000)]', 'data[0]["id"] += 1'],
  "1,000 arrays, each with a name": [
    'globals().update({f"data{n}": np.ones(125_000) for n in range(1000)})',
    'globals()["data0"][0] += 1',
  ],
};

const mark = ({ ours, floor }) => ({
  text: "at most 10 ms or 10% more",
  met: ours - floor <= Math.max(10, floor / 10),
  detail: ` (${(ours - floor).toFixed(1)} ms)`,
});

for (const [shape, [setup, reaching]] of Object.entries(NAMESPACES)) {
  const python = new IpythonKernelProvisioner(process.cwd());
  const time = async (code, reportChanges) => {
    const began = performance.now();
    const cell = await python.execute(code, { reportChanges });
    assert.equal(cell.status, "ok", cell.error?.evalue);
    assert.equal("changes" in cell, reportChanges);
    return performance.now() - began;
  };
  await time(`import numpy as np, pandas as pd\ncount = 0\n${setup}`, false);
  for (const [reach, code] of Object.entries({ "in reach": reaching, "out of reach": "count += 1" })) {
    // The floor is the same cell without a report.
    const ms = await medians({ rounds: 10, turns: { ours: 5, floor: 5 } }, (name) => time(code, name === "ours"));
    report(`\`reportChanges\`, 1 GB as ${shape}, ${reach}`, { ...ms, unit: "ms" }, mark);
  }
  await python.dispose();
}
