import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { PythonKernelManager } from "ipython-provisioner";
import { startFloor } from "../contenders/floor.js";
import { medians, report, timesFloor, under } from "../harness.js";

async function firstResult(manager, id) {
  const { outputs } = await (await manager.get(id)).execute("1+1");
  assert.equal(outputs[0].data["text/plain"], "2");
}

async function timed(work) {
  const began = performance.now();
  const value = await work();
  return { ms: performance.now() - began, value };
}

const warm = new PythonKernelManager({ spares: 1 });
const spare = await medians({ rounds: 30, turns: { ours: 1 } }, async () => {
  // Nothing announces a spare, and this is several times what one takes.
  await sleep(200);
  const { ms } = await timed(() => firstResult(warm, "next"));
  await warm.release("next");
  return ms;
});
await warm.shutdownAll();
report("`get` with a spare ready, to first result", { ...spare, unit: "ms" }, under(3));

const hundred = (start) => timed(() => Promise.all(Array.from({ length: 100 }, (_, index) => start(`${index}`))));
const crowds = {
  async ours() {
    const manager = new PythonKernelManager();
    const { ms } = await hundred((id) => firstResult(manager, id));
    await manager.shutdownAll();
    return ms;
  },
  async floor() {
    // Each in a session of its own, as a kernel is, since Linux may share a busy processor out by session.
    const { ms, value: sessions } = await hundred(() => startFloor({ detached: true }));
    await Promise.all(sessions.map((session) => session.close()));
    return ms;
  },
};
const crowd = await medians({ rounds: 3, turns: { ours: 1, floor: 1 } }, (name) => crowds[name]());
report("100 kernels at once, to their first results", { ...crowd, unit: "ms" }, timesFloor(3));
