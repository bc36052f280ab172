// Every cell moves three variables on together, so a snapshot that mixes two saves, or half of one, shows.
import { expect } from "vitest";
import { evaluate, lines, noise, run, save, signalProcess, sleep, test, waitUntil } from "./support.js";

const ROUNDS = 6;
const DATA = noise("step", 3_000_000);
const ADVANCES = lines('step = globals().get("step", 0) + 1', `data = ${DATA}`, "trail = [*range(step)]", "step");
const WHOLE_STEP = lines(`assert data == ${DATA} and trail == [*range(step)]`, "step");

/** A random moment in this round's share of a save, so that the rounds cover all of it. */
const moment = (round: number, saveMs: number): number => ((round + Math.random()) / ROUNDS) * saveMs * 1.2;

test("a host killed at any point of a save leaves that snapshot or the one before", async ({
  store,
  open,
  startHost,
}) => {
  for (let round = 0; round < ROUNDS; round++) {
    const host = startHost(`
      const kernel = await provision({ snapshotDir: ${JSON.stringify(store)} }).ensure();
      const advance = async () => Number((await kernel.execute(${JSON.stringify(ADVANCES)})).result);
      const saved = await advance();
      const began = performance.now();
      await kernel.snapshotState();
      const saveMs = performance.now() - began;
      await advance();
      report({ saved, saveMs });
      await kernel.snapshotState();
      setInterval(() => {}, 1000);`);
    const { saved, saveMs } = await host.next<{ saved: number; saveMs: number }>();
    await sleep(moment(round, saveMs));
    await host.stop();

    const python = open();
    expect([saved, saved + 1]).toContain(Number(await evaluate(python, WHOLE_STEP)));
    expect(python.lastRestore?.failed).toEqual([]);
    await python.dispose({ snapshot: false });
  }
});

test("a kernel killed at any point of a save loses no finished cell", async ({ open }) => {
  const python = open();
  await run(python, ADVANCES);
  const began = performance.now();
  await save(python);
  const saveMs = performance.now() - began;

  for (let round = 0; round < ROUNDS; round++) {
    const step = await evaluate(python, ADVANCES);
    const kernel = await python.ensure();
    const pid = kernel.pid;
    const saving = kernel.snapshotState().catch(() => {});
    await sleep(moment(round, saveMs));
    signalProcess(pid, "SIGKILL");
    await saving;
    await waitUntil(() => kernel.pid !== pid || !kernel.isRunning);
    expect(await run(python, WHOLE_STEP)).toMatchObject({ result: step, restart: { reason: "crash", lost: [] } });
  }
});

test("kill() at any point of a save leaves that snapshot or the one before", async ({ open }) => {
  const python = open();
  for (let round = 0; round < ROUNDS; round++) {
    const saved = Number(await evaluate(python, ADVANCES));
    const began = performance.now();
    await save(python);
    const saveMs = performance.now() - began;
    await run(python, ADVANCES);
    const saving = python.manager?.snapshotState().catch(() => {});
    await sleep(moment(round, saveMs));
    await python.kill();
    await saving;
    expect([saved, saved + 1]).toContain(Number(await evaluate(python, WHOLE_STEP)));
  }
});
