import { setTimeout } from "node:timers/promises";
import { medians, report, timesFloor, withSessions } from "../harness.js";

await withSessions(async (sessions) => {
  const time = async (name) => (await sessions[name].time("1+1")).ms;
  const inARow = await medians({ rounds: 30, turns: { ours: 200, floor: 200, ipykernel: 5 } }, time);
  report("round trip of `1+1`", { ...inARow, unit: "ms" }, timesFloor(3));

  // By now every process is asleep, as it is between a model's calls.
  const turns = { ours: 30, floor: 30, ipykernel: 5 };
  const rested = await medians({ rounds: 10, turns }, (name) => setTimeout(5).then(() => time(name)));
  report("round trip of `1+1`, after a pause of 5 ms", { ...rested, unit: "ms" }, timesFloor(3));
});
