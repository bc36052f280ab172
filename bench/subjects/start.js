import { medians, report, timesFloor, withSession } from "../harness.js";

const ms = await medians({ rounds: 5, turns: { ours: 8, floor: 8, ipykernel: 1 } }, (name) =>
  withSession(name, (session) => session.startMs),
);
report("cold start to first result", { ...ms, unit: "ms" }, timesFloor(2.5));
