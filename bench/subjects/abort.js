import { medians, report, under, withSessions } from "../harness.js";

const CELL = "print('running', flush=True)\nwhile True: pass";

const ms = await withSessions((sessions) =>
  medians(
    { rounds: 10, turns: { ours: 5, floor: 5, ipykernel: 1 } },
    async (name) => (await sessions[name].timeAbort(CELL)).ms,
  ),
);
report("abort of a busy loop", { ...ms, unit: "ms" }, under(5));
