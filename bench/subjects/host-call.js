import { medians, report, timesFloor, withSession } from "../harness.js";

// Timed in Python, where a call begins and ends. Each sample is the median of as many calls as the floor has turns.
const CALLS = 200;
const CELL = `
import statistics, time
times = []
for _ in range(${CALLS}):
    began = time.perf_counter()
    tool.echo(n=1)
    times.append(time.perf_counter() - began)
statistics.median(times) * 1000
`;

const ms = await withSession("floor", (floor) =>
  withSession(
    "ours",
    (ours) =>
      medians({ rounds: 30, turns: { ours: 1, floor: CALLS } }, async (name) =>
        name === "ours" ? ours.measure(CELL) : (await floor.time("1+1")).ms,
      ),
    { tools: { echo: (args) => args } },
  ),
);
report("round trip of a host call", { ...ms, unit: "ms" }, timesFloor(3));
