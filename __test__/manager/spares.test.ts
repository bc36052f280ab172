import { readdirSync } from "node:fs";
import { join } from "node:path";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { beforeEach, expect, onTestFinished, vi } from "vitest";
import {
  isAlive,
  NO_JUNCTIONS,
  PYTHON,
  signalProcess,
  skipIf,
  sleep,
  waitUntil,
  waitUntilGone,
} from "../support/index.js";
import { census, knows, pidOf, printed, roll, test } from "./support.js";

/** The provisioners of the spares that start from now on. A process would show only some time after its start. */
function watchSpares(): IpythonKernelProvisioner[] {
  const prewarm = vi.spyOn(IpythonKernelProvisioner.prototype, "prewarm");
  onTestFinished(() => prewarm.mockRestore());
  return prewarm.mock.contexts as IpythonKernelProvisioner[];
}

/** Timers fire in order, so by the end of this one any refill that was due has happened. */
const refillIsDue = () => sleep(100);

beforeEach(() => skipIf(...NO_JUNCTIONS));

test("get takes a kernel that was started ahead, and another replaces it", async ({ manage, dir }) => {
  const started = roll(dir);
  const manager = manage({ ...started.options, spares: 1 });
  const [first] = await started.reaches(1);
  expect(await pidOf(await manager.get("ada"))).toBe(first);
  const [, second] = await started.reaches(2);
  expect(await pidOf(await manager.get("bob"))).toBe(second);
});

test("there are none by default", async ({ manage }) => {
  const spares = watchSpares();
  await manage().get("ada");
  await refillIsDue();
  expect(spares).toHaveLength(0);
});

test("a burst larger than the spares gives each conversation its own kernel", async ({ manage, dir }) => {
  const started = roll(dir);
  const manager = manage({ ...started.options, spares: 2 });
  const spares = await started.reaches(2);
  const pids = await Promise.all(["ada", "bob", "cy", "dee"].map(async (id) => pidOf(await manager.get(id))));
  expect(new Set(pids).size).toBe(4);
  expect(pids).toEqual(expect.arrayContaining(spares));
});

test("a released kernel never becomes a spare", async ({ manage }) => {
  const manager = manage({ spares: 1, maxKernels: 1 });
  await (await manager.get("ada")).execute("secret = 1");
  await manager.release("ada");
  expect(await knows(await manager.get("bob"), "secret")).toBe(false);
});

test.for([{ cwd: "/" }, { env: { OWN: "ada" } }, { binary: PYTHON }])(
  "a get with another %o passes the spare by, and the next spare is started its way",
  async (options, { manage, dir }) => {
    const started = roll(dir);
    const manager = manage({ ...started.options, spares: 1 });
    const [unfit] = await started.reaches(1);
    expect(await pidOf(await manager.get("ada", options))).not.toBe(unfit);
    await waitUntilGone(unfit);
    const before = await started.reaches(3);
    expect(before).toContain(await pidOf(await manager.get("bob", options)));
  },
);

test("the order of the variables in `env` does not matter to a spare", async ({ manage, dir }) => {
  const started = roll(dir);
  const manager = manage({ ...started.options, spares: 1 });
  await started.reaches(1);
  await manager.get("ada", { env: { A: "1", B: "2" } });
  const before = await started.reaches(3);
  expect(before).toContain(await pidOf(await manager.get("bob", { env: { B: "2", A: "1" } })));
});

test("spares count toward the cap, and return when there is room", async ({ manage, dir }) => {
  const started = roll(dir);
  const { python, peak } = census(dir);
  const manager = manage({ ...started.options, python, spares: 5, maxKernels: 2 });
  await started.reaches(2);
  await Promise.all([manager.get("ada"), manager.get("bob")]);
  await manager.release("ada");
  await started.reaches(3);
  expect(peak()).toBe(2);
});

test("a spare makes room before a conversation that has been idle longer", async ({ manage, dir }) => {
  const started = roll(dir);
  const manager = manage({ ...started.options, spares: 1, maxKernels: 2 });
  await started.reaches(1);
  const ada = await manager.get("ada");
  const [, spare] = await started.reaches(2);
  await manager.get("bob", { env: { OWN: "bob" } });
  expect([ada.ready, isAlive(spare)]).toEqual([true, false]);
});

test("a spare that has died is started again for the conversation that takes it", async ({ manage }) => {
  const spares = watchSpares();
  const manager = manage({ spares: 1 });
  const [spare] = spares;
  // A death during the start would be a failed start, which is another matter.
  await waitUntil(() => spare?.hasRunningKernel === true);
  signalProcess(spare?.manager?.pid, "SIGKILL");
  await waitUntil(() => !spare?.hasRunningKernel);
  expect(await printed(await manager.get("bob"), "6 * 7")).toBe("42");
});

test("spares that cannot start leave the error to get", async ({ manage }) => {
  await expect(manage({ spares: 2, python: "/no/such/python" }).get("ada")).rejects.toThrow(/^Python not found/);
});

test("a conversation that began on a spare is saved and revived", async ({ manage, dir }) => {
  const started = roll(dir);
  const manager = manage({ ...started.options, spares: 1, snapshotRoot: join(dir, "state") });
  const [spare] = await started.reaches(1);
  const ada = await manager.get("ada");
  expect(await pidOf(ada)).toBe(spare);
  await ada.execute("x = 1");
  await started.reaches(2);
  await manager.release("ada");
  expect(await printed(await manager.get("ada"), "x")).toBe("1");
});

test("shutdownAll ends the spares and removes their folders", async ({ manage, dir }) => {
  const started = roll(dir);
  const snapshotRoot = join(dir, "state");
  const manager = manage({ ...started.options, spares: 2, snapshotRoot });
  const spares = await started.reaches(2);
  await manager.shutdownAll();
  expect(spares.filter(isAlive)).toEqual([]);
  expect(readdirSync(snapshotRoot)).toEqual([]);
});

test("after shutdownAll no spare starts until the next get", async ({ manage, dir }) => {
  const { python, alive } = census(dir);
  const manager = manage({ python, spares: 1 });
  await manager.get("ada");
  const spares = watchSpares();
  await manager.shutdownAll();
  await refillIsDue();
  expect([spares.length, alive()]).toEqual([0, []]);
  await manager.get("ada");
  await waitUntil(() => alive().length === 2);
});

test("spares resume after shutdownAll even if the next get is a revival", async ({ manage, dir }) => {
  const { python, alive } = census(dir);
  const manager = manage({ python, spares: 1, snapshotRoot: join(dir, "state") });
  await (await manager.get("ada")).execute("x = 1");
  await manager.shutdownAll();
  await manager.get("ada");
  await waitUntil(() => alive().length === 2);
});
