import assert from "node:assert/strict";
import { medians, report, timesFloor, withSessions } from "../harness.js";

const CELL = "for i in range(100_000):\n    print(i)";
const CHARACTERS = 588_890;

const ms = await withSessions((sessions) =>
  medians({ rounds: 5, turns: { ours: 1, floor: 1, ipykernel: 1 } }, async (name) => {
    const { ms, streamed } = await sessions[name].time(CELL);
    assert(streamed >= CHARACTERS, `${name} streamed only ${streamed} characters`);
    return ms;
  }),
);
report("100,000 prints, all streamed", { ...ms, unit: "ms" }, timesFloor(2));
