// The two measures that need no /proc and no ipykernel: `npm run test:windows -- --bench`.
import { medians, report, timesFloor, withSession } from "./harness.js";

const start = await medians({ rounds: 5, turns: { ours: 6, floor: 6 } }, (name) =>
  withSession(name, (session) => session.startMs),
);
report("cold start to first result", { ...start, unit: "ms" }, timesFloor(2.5));

await withSession("ours", (ours) =>
  withSession("floor", async (floor) => {
    const time = async (name) => (await { ours, floor }[name].time("1+1")).ms;
    const inARow = await medians({ rounds: 15, turns: { ours: 200, floor: 200 } }, time);
    report("round trip of `1+1`", { ...inARow, unit: "ms" }, timesFloor(4));
  }),
);
