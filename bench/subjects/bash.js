import { medians, report, timesFloor, withSession } from "../harness.js";

// Both run in one kernel and are timed there, so they start from the same process with the same environment.
const STATEMENTS = {
  ours: 'await bash("true")',
  floor: 'subprocess.run(["/bin/bash", "-c", "true"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)',
};

const timed = (statement) => `
import subprocess, time
began = time.perf_counter()
${statement}
(time.perf_counter() - began) * 1000
`;

const ms = await withSession("ours", (session) =>
  medians({ rounds: 30, turns: { ours: 20, floor: 20 } }, (name) => session.measure(timed(STATEMENTS[name]))),
);
report('`await bash("true")`', { ...ms, unit: "ms" }, timesFloor(1.5));
