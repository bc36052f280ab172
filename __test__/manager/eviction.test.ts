import { readdirSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import timers from "node:timers";
import type { ManagedKernel, RestoreResult } from "ipython-provisioner";
import { describe, expect, vi } from "vitest";
import { hasFile, isAlive, rejection, waitUntil, waitUntilGone, writeFile } from "../support/index.js";
import { census, knows, occupy, pidOf, printed, test } from "./support.js";

const readyAmong = (...kernels: ManagedKernel[]) => kernels.filter(({ ready }) => ready).map(({ id }) => id);

describe("at the cap", () => {
  test("the kernel that has been idle longest goes, not the oldest", async ({ manage }) => {
    const manager = manage({ maxKernels: 2 });
    const [ada, bob] = [await manager.get("ada"), await manager.get("bob")];
    const pid = await pidOf(bob);
    await ada.execute("1");
    expect(readyAmong(ada, bob, await manager.get("cy"))).toEqual(["ada", "cy"]);
    expect(isAlive(pid)).toBe(false);
  });

  test("a get counts as a use, even just after a newcomer has asked", async ({ manage }) => {
    const manager = manage({ maxKernels: 2 });
    const [ada, bob] = [await manager.get("ada"), await manager.get("bob")];
    const [cy] = await Promise.all([manager.get("cy"), manager.get("ada")]);
    expect(readyAmong(ada, bob, cy)).toEqual(["ada", "cy"]);
  });

  test("a busy kernel stays, however long ago its cell began", async ({ manage, dir }) => {
    const manager = manage({ maxKernels: 2 });
    const ada = await manager.get("ada");
    const cell = await occupy(ada, dir);
    const bob = await manager.get("bob");
    expect(readyAmong(ada, bob, await manager.get("cy"))).toEqual(["ada", "cy"]);
    expect((await cell.finish()).ok).toBe(true);
  });

  test("nobody is evicted for a place that a release is about to free", async ({ manage, dir }) => {
    const manager = manage({ maxKernels: 2, snapshotRoot: join(dir, "state") });
    const [ada, bob] = [await manager.get("ada"), await manager.get("bob")];
    await bob.execute("x = 1");
    const [, cy] = await Promise.all([manager.release("bob"), manager.get("cy")]);
    expect(readyAmong(ada, bob, cy)).toEqual(["ada", "cy"]);
  });

  test("with every kernel busy, newcomers wait and are served in turn", async ({ manage, dir }) => {
    const { python, peak } = census(dir);
    const manager = manage({ maxKernels: 1, python });
    const cell = await occupy(await manager.get("ada"), dir);
    const served: string[] = [];
    const waiting = ["bob", "cy", "dee"].map(async (id) =>
      served.push(await printed(await manager.get(id), `"${id}"`)),
    );
    expect((await cell.finish()).ok).toBe(true);
    await Promise.all(waiting);
    expect(served).toEqual(["bob", "cy", "dee"]);
    expect(peak()).toBe(1);
  });

  test("a conversation keeps its place through cells that follow at once", async ({ manage }) => {
    const manager = manage({ maxKernels: 1 });
    const talk = async (id: string) => {
      const kernel = await manager.get(id);
      await kernel.execute(`name = "${id}"`);
      return printed(kernel, "name");
    };
    expect(await Promise.all(["ada", "bob", "cy"].map(talk))).toEqual(["ada", "bob", "cy"]);
  });

  test.for(["release", "shutdownAll"] as const)("%s rejects a get that waits", async (how, { manage, dir }) => {
    const { python, starts } = census(dir);
    const manager = manage({ maxKernels: 1, python });
    await occupy(await manager.get("ada"), dir);
    const refused = rejection(manager.get("bob"));
    await (how === "release" ? manager.release("bob") : manager.shutdownAll());
    expect((await refused).message).toBe("Kernel has been shut down");
    expect(starts()).toBe(1);
  });

  test("an abort takes a cell out of the wait, and then nobody is evicted for it", async ({ manage, dir }) => {
    const manager = manage({ maxKernels: 1 });
    const ada = await manager.get("ada");
    const bob = await manager.get("bob");
    const cell = await occupy(bob, dir);
    const stop = new AbortController();
    const stopped = rejection(ada.execute("1", { signal: stop.signal }));
    stop.abort();
    expect((await stopped).message).toBe("Execution aborted");
    await cell.finish();
    await new Promise(setImmediate);
    expect(readyAmong(ada, bob)).toEqual(["bob"]);
  });

  test.for([
    ["a missing interpreter", { binary: "/no/such/python" }],
    ["failing bootstrap code", { env: { BREAK: "1" } }],
  ] as const)("a start that met %s holds no place", async ([, options], { manage }) => {
    const manager = manage({ maxKernels: 2, bootstrapCode: 'assert "BREAK" not in __import__("os").environ' });
    const ada = await manager.get("ada");
    await rejection(manager.get("bob", options));
    expect(readyAmong(ada, await manager.get("cy"))).toEqual(["ada", "cy"]);
  });

  test("a dead kernel makes room like any other", async ({ manage }) => {
    const manager = manage({ maxKernels: 1 });
    await rejection((await manager.get("ada")).execute('__import__("os")._exit(1)'));
    expect((await manager.get("bob")).ready).toBe(true);
  });
});

describe("idleMs", () => {
  test("ends an idle kernel but not a busy one, until that is idle too", async ({ manage, dir }) => {
    const manager = manage({ idleMs: 50 });
    const ada = await manager.get("ada");
    const pid = await pidOf(ada);
    const cell = await occupy(ada, dir);
    await waitUntilGone(await pidOf(await manager.get("bob")));
    expect((await cell.finish()).ok).toBe(true);
    await waitUntilGone(pid);
    expect(ada.ready).toBe(false);
  });

  test.for([2 ** 31, Number.POSITIVE_INFINITY])("of %d does not overflow a timer", async (idleMs, { manage }) => {
    const kernel = await manage({ idleMs }).get("ada");
    const witness = await manage({ idleMs: 20 }).get("bob");
    await waitUntil(() => !witness.ready);
    expect(kernel.ready).toBe(true);
  });

  // Bun cannot replace an export of a built-in module.
  test.skipIf(process.versions.bun)("is 30 minutes by default", async ({ manage, onTestFinished }) => {
    const setTimeout = vi.spyOn(timers, "setTimeout");
    syncBuiltinESMExports();
    onTestFinished(() => {
      setTimeout.mockRestore();
      syncBuiltinESMExports();
    });
    await manage().get("ada");
    expect(setTimeout).toHaveBeenCalledWith(expect.any(Function), 30 * 60_000);
  });
});

describe("with snapshotRoot", () => {
  test.for(["the cap", "idleness", "release", "shutdownAll"] as const)(
    "a conversation ended by %s comes back on its next get",
    async (cause, { manage, dir }) => {
      const idleMs = cause === "idleness" ? 10 : undefined;
      const manager = manage({ snapshotRoot: join(dir, "state"), maxKernels: 1, idleMs });
      const ada = await manager.get("ada");
      const pid = await pidOf(ada);
      await ada.execute("prices = [3, 4]\ndef total(): return sum(prices)");
      if (cause === "the cap") expect(await knows(await manager.get("bob"), "prices")).toBe(false);
      else if (cause === "release") await manager.release("ada");
      else if (cause === "shutdownAll") await manager.shutdownAll();
      await waitUntilGone(pid);
      const cell = await (await manager.get("ada")).execute("print(total())");
      expect(cell).toMatchObject({ stdout: "7\n", executionCount: 3 });
    },
  );

  test("an evicted kernel's next cell revives it", async ({ manage, dir }) => {
    const manager = manage({ snapshotRoot: join(dir, "state"), maxKernels: 1 });
    const ada = await manager.get("ada");
    await ada.execute("x = 1");
    const bob = await manager.get("bob");
    expect(await printed(ada, "x")).toBe("1");
    expect(readyAmong(ada, bob)).toEqual(["ada"]);
  });

  test("a get during the save waits for it", async ({ manage, dir }) => {
    const manager = manage({ snapshotRoot: join(dir, "state") });
    await (await manager.get("ada")).execute("x = 1");
    void manager.release("ada");
    expect(await printed(await manager.get("ada"), "x")).toBe("1");
  });

  test("another manager revives the conversation, and onRestore names what was lost", async ({ manage, dir }) => {
    const snapshotRoot = join(dir, "state");
    const first = manage({ snapshotRoot });
    await (await first.get("ada")).execute('x = 1\nlog = open("log", "w")');
    await first.shutdownAll();
    const restores: RestoreResult[] = [];
    await manage({ snapshotRoot, onRestore: (restore) => restores.push(restore) }).get("ada");
    expect(restores).toMatchObject([{ restored: ["x"], failed: [{ name: "log" }] }]);
  });

  test("two managers cannot run one conversation at once", async ({ manage, dir }) => {
    const snapshotRoot = join(dir, "state");
    await manage({ snapshotRoot }).get("ada");
    await expect(manage({ snapshotRoot }).get("ada")).rejects.toMatchObject({ name: "KernelStartError" });
  });

  test.for([0, 1])("a root that is a file fails the start, with %d spares", async (spares, { manage, dir }) => {
    const manager = manage({ snapshotRoot: writeFile(dir, "state"), spares });
    await expect(manager.get("ada")).rejects.toMatchObject({ name: "KernelStartError" });
  });

  test("an id is never a path, and similar ids are kept apart", async ({ manage, dir }) => {
    const ids = ["../out", join(dir, "out"), "a/b", "a_b", "A_B", ".", "", "\0", "\ud800", "\ud801", "x".repeat(5000)];
    const manager = manage({ snapshotRoot: join(dir, "state") });
    await Promise.all(ids.map(async (id, index) => (await manager.get(id)).execute(`index = ${index}`)));
    await manager.shutdownAll();
    const revived = await Promise.all(ids.map(async (id) => Number(await printed(await manager.get(id), "index"))));
    expect(revived).toEqual([...ids.keys()]);
    expect(hasFile(dir, "out")).toBe(false);
    expect(readdirSync(join(dir, "state"))).toEqual(ids.map(() => expect.stringMatching(/^[0-9a-f]{64}$/)));
  });
});
