import { spawnSync } from "node:child_process";
import { medians, report, timesFloor, withSession } from "../harness.js";

// The floor is our own kernel without the option.
const withEither = (name, options, use) => withSession("ours", use, name === "ours" ? options : {});

const roundTrips = (options) =>
  withEither("ours", options, (ours) =>
    withEither("floor", options, (floor) =>
      medians(
        { rounds: 30, turns: { ours: 200, floor: 200 } },
        async (name) => (await { ours, floor }[name].time("1+1")).ms,
      ),
    ),
  );

const addsAtMost = (ms) => (row) => ({
  text: `at most ${ms} ms more`,
  met: row.ours - row.floor <= ms,
  detail: ` (${(row.ours - row.floor).toFixed(1)} ms)`,
});

if (spawnSync("bwrap", ["--version"]).status === 0) {
  const starts = await medians({ rounds: 10, turns: { ours: 4, floor: 4 } }, (name) =>
    withEither(name, { sandbox: true }, (session) => session.startMs),
  );
  report("cold start in the sandbox", { ...starts, unit: "ms" }, addsAtMost(25));
  // A tenth is what two kernels that are alike can differ by.
  report("round trip in the sandbox", { ...(await roundTrips({ sandbox: true })), unit: "ms" }, timesFloor(1.1));
} else {
  console.error("The sandbox was not measured: bubblewrap is not installed");
}
report(
  "round trip through the launcher `env`",
  { ...(await roundTrips({ launcher: ["env"] })), unit: "ms" },
  timesFloor(2),
);
