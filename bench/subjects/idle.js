import { medians, megabytes, report, under, withSession } from "../harness.js";

// One session at a time: PSS divides shared pages among the processes that map them.
const size = await medians({ rounds: 3, turns: { ours: 1, floor: 1, ipykernel: 1 } }, (name) =>
  withSession(name, ({ pids }) => pids.reduce((sum, pid) => sum + megabytes(pid, "smaps_rollup", "Pss"), 0)),
);
report("idle kernel with its supervisor (PSS)", { ...size, unit: "MB" }, under(16));
