// The process of one scenario: a warm-up, the baseline, the scenario, and the wait for the baseline to return.

import { countAnswers } from "./answers.js";
import { cells } from "./cells.js";
import { chaos } from "./chaos/index.js";
import { DEADLINE_MS, stopWatching } from "./promises.js";
import { Random } from "./random.js";
import { fault, takeTally } from "./report.js";
import { describeGrowth, returnTo, takeBaseline } from "./resources.js";
import { restores } from "./restores.js";
import { starts } from "./starts.js";

const SIZES = {
  cells: { warmUp: { count: 500 }, short: { count: 2000 }, full: { count: 100_000 } },
  starts: { warmUp: { count: 8 }, short: { count: 24 }, full: { count: 1000 } },
  chaos: { warmUp: { kernels: 3, rounds: 6 }, short: { kernels: 5, rounds: 10 }, full: { kernels: 50, rounds: 40 } },
  restores: { warmUp: { count: 60 }, short: { count: 200 }, full: { count: 10_000 } },
};

const { scenario, seed, short } = JSON.parse(process.argv[2]);
const [run, sizes] = [{ cells, starts, chaos, restores }[scenario], SIZES[scenario]];

process.on("unhandledRejection", (error) => fault("a rejection was not handled", error));
// This is how the package tells of a callback that threw, and of a last save that failed.
process.on("warning", (warning) => fault("the process was warned", warning));

countAnswers();
await run(new Random(seed, "warm-up"), sizes.warmUp);
const baseline = await takeBaseline();
takeTally();

const began = performance.now();
await run(new Random(seed, scenario), short ? sizes.short : sizes.full);
const seconds = ((performance.now() - began) / 1000).toFixed(1);
const after = await returnTo(baseline);

const verdict = process.exitCode ? "FAILED" : "passed";
console.log(`${scenario}: ${verdict} in ${seconds} s\n  ${takeTally()}\n  ${describeGrowth(baseline, after)}`);

stopWatching();
setTimeout(() => {
  fault("something keeps the host from exiting", process.getActiveResourcesInfo().join(", "));
  process.exit();
}, DEADLINE_MS).unref();
