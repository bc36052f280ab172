import { medians, report, timesFloor, withSessions } from "../harness.js";

const ms = await withSessions((sessions) =>
  medians(
    { rounds: 30, turns: { ours: 200, floor: 200, ipykernel: 5 } },
    async (name) => (await sessions[name].time("1+1")).ms,
  ),
);
report("round trip of `1+1`", { ...ms, unit: "ms" }, timesFloor(3));
