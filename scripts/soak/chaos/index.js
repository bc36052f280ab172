// Many kernels at once. In each round a kernel does something, is disturbed at some moment, and is then inspected.
import { setTimeout as sleep } from "node:timers/promises";
import { fault, tally } from "../report.js";
import { ACTIONS } from "./actions.js";
import { DISTURBANCES } from "./disturbances.js";
import { Subject } from "./subject.js";

/** Every way to keep state comes up. A short delay has saves running beside the cells, and a long one has none. */
const SETUPS = [
  (snapshotDir) => ({ snapshotDir, snapshot: { debounceMs: 5 } }),
  () => ({ history: { keep: 8 } }),
  () => ({}),
  (snapshotDir) => ({ snapshotDir, history: { keep: 8 } }),
  (snapshotDir) => ({ snapshotDir }),
];

async function round(subject, random) {
  const possible = Object.entries(ACTIONS).filter(([, { needs }]) => !needs || subject.options[needs]);
  const action = random.weighted(Object.fromEntries(possible));
  const disturbance = ACTIONS[action].undisturbed ? "none" : random.weighted(DISTURBANCES);
  // As many in the first few milliseconds as in the first few hundred.
  const delay = random.below(2 ** random.below(10));
  subject.note(`${action}, disturbed by ${disturbance} after ${delay} ms`);
  tally(action);

  const stop = new AbortController();
  const disturbed = disturbance !== "none" && sleep(delay).then(() => DISTURBANCES[disturbance].run(subject, stop));
  const outcomes = await Promise.allSettled([ACTIONS[action].run(subject, random, stop.signal), disturbed]);
  for (const { status, reason } of outcomes) if (status === "rejected") throw reason;
  await subject.inspect();
}

export async function chaos(random, { kernels, rounds }) {
  const live = async (_, index) => {
    const subject = new Subject(`kernel ${index}`, SETUPS[index % SETUPS.length](`state-${index}`));
    try {
      await subject.inspect();
      for (let done = 0; done < rounds; done++) await round(subject, random.branch(`${index}/${done}`));
    } catch (error) {
      fault(`${subject.name}, with ${JSON.stringify(subject.options)}`, ...subject.notes, error);
    }
    await subject.close();
  };
  await Promise.all(Array.from({ length: kernels }, live));
}
