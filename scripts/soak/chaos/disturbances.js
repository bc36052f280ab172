// What happens to a kernel in the middle of an action.
import assert from "node:assert/strict";
import { isAlive, killDescendant, parentOf } from "../processes.js";
import { eventually } from "../promises.js";
import { tally } from "../report.js";

/** `victimOf` gets the kernel's id. There is nobody to kill during a start, or if the action has crashed the kernel. */
const killing = (name, victimOf, how) => async (subject) => {
  const { pid } = subject.client;
  if (pid === undefined || !killDescendant(victimOf(pid))) return;
  subject.model.expectEnd(how);
  tally(name);
  assert.ok(await eventually(() => !isAlive(pid)), `the kernel outlived the ${name}`);
};

const calling = (method, how) => async (subject) => {
  subject.model.expectEnd(how);
  tally(`${method}()`);
  await subject.call(method, () => subject.client[method]());
};

export const DISTURBANCES = {
  none: { weight: 4 },
  abort: {
    weight: 5,
    run(_, stop) {
      tally("abort");
      stop.abort();
    },
  },
  "kill of the kernel": { weight: 3, run: killing("kill of the kernel", (pid) => pid, { losesUnsaved: false }) },
  "kill of the supervisor": { weight: 2, run: killing("kill of the supervisor", parentOf, { losesUnsaved: true }) },
  "kill()": { weight: 1, run: calling("kill", { losesUnsaved: true }) },
  "restart()": { weight: 1, run: calling("restart", { losesUnsaved: false }) },
};
