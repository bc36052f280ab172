import { mkdirSync, readdirSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import {
  hasFile,
  isAlive,
  lines,
  run,
  SLEEPS,
  startCell,
  waitForFile,
  waitUntil,
  writeFile,
} from "../support/index.js";
import { test } from "./support.js";

const WAITS = lines("print('ready')", waitForFile("go"), "total = 7");
const DAY_MS = 24 * 3_600_000;

const codeOf = (call: Promise<unknown>) =>
  call.then(
    () => "resolved",
    ({ code }) => code,
  );

describe.for([
  ["under a root", "root"],
  ["in a temporary folder", undefined],
])("delete, %s,", ([, root]) => {
  test("ends a running cell, saves nothing, and stays gone", async ({ manage, dir }) => {
    const manager = manage({ snapshotRoot: root && join(dir, root), snapshot: { debounceMs: 600_000 } });
    const client = await manager.client("ann");
    await run(
      client,
      "class Loud:\n    def __reduce__(self): open('saved', 'w').close(); return int, ()\nloud = Loud()",
    );
    const { pid } = client;
    const running = await startCell(client, SLEEPS);
    const queued = codeOf(client.execute("open('ran', 'w').close()"));
    const deleted = manager.delete("ann");
    const successor = manager.client("ann");
    await Promise.all([deleted, running.done]);
    expect([isAlive(pid), hasFile(dir, "saved"), hasFile(dir, "ran")]).toEqual([false, false, false]);
    expect([await queued, await codeOf(client.execute("1"))]).toEqual(["CONVERSATION_DELETED", "CONVERSATION_DELETED"]);
    expect(await (await successor).listNamespaceNames()).toEqual([]);
  });

  test("of a conversation that is being evicted leaves nothing", async ({ manage, dir }) => {
    const manager = manage({ snapshotRoot: root && join(dir, root) });
    const client = await manager.client("ann");
    await run(client, "rows = list(range(1_000_000))");
    await Promise.all([client.shutdown(), manager.delete("ann"), manager.delete("ann"), manager.delete("unknown")]);
    expect([await manager.list(), root ? readdirSync(join(dir, root)) : []]).toEqual([[], []]);
    expect(await (await manager.client("ann")).listNamespaceNames()).toEqual([]);
  });
});

test("delete leaves alone a conversation that another host has open, and a cwd that was given", async ({
  manage,
  dir,
}) => {
  const [one, other] = [0, 1].map(() => manage({ snapshotRoot: join(dir, "root") }));
  const client = await one?.client("ann");
  await client?.files.write("mine.txt", "");
  await expect(other?.delete("ann")).rejects.toMatchObject({ code: "STORE_IN_USE" });
  expect((await client?.snapshotState())?.skipped).toEqual([]);
  await one?.shutdownAll();
  await other?.delete("ann");
  expect([readdirSync(join(dir, "root")), hasFile(dir, "mine.txt")]).toEqual([[], true]);
});

test("delete finishes one that a crash cut short", async ({ manage, dir }) => {
  writeFile(dir, "root/deleted-earlier/chunks/secret");
  await manage({ snapshotRoot: join(dir, "root") }).delete("ann");
  expect(readdirSync(join(dir, "root"))).toEqual([]);
});

test("list and stats say what each conversation is doing, and a later host lists the saved ones", async ({
  manage,
  dir,
}) => {
  const options = { snapshotRoot: join(dir, "root"), maxKernels: 1 };
  const manager = manage(options);
  const states = async (of = manager) => Object.fromEntries((await of.list()).map(({ id, state }) => [id, state]));
  await manager.client("Zoë/\ud800");
  const bob = await manager.client("bob");
  expect(await states()).toEqual({ "Zoë/\ud800": "saved", bob: "idle" });
  expect(manager.stats()).toEqual({ kernels: 1, busy: 0, idle: 1, spares: 0, waiting: 0 });
  const busy = await startCell(bob, SLEEPS);
  const waiting = manager.client("cy");
  expect(await states()).toEqual({ "Zoë/\ud800": "saved", bob: "busy", cy: "waiting" });
  expect(manager.stats()).toEqual({ kernels: 1, busy: 1, idle: 0, spares: 0, waiting: 1 });
  await Promise.all([busy.abort(), waiting]);
  await manager.shutdownAll();
  expect(await states(manage(options))).toEqual({ "Zoë/\ud800": "saved", bob: "saved", cy: "saved" });
});

describe("expireAfterMs", () => {
  test("deletes what an earlier host left unused, with or without its id", async ({ manage, dir }) => {
    const snapshotRoot = join(dir, "root");
    const first = manage({ snapshotRoot });
    await Promise.all(["old", "older"].map((id) => first.client(id)));
    await first.shutdownAll();
    mkdirSync(join(snapshotRoot, "not-ours"));
    rmSync(join(snapshotRoot, readdirSync(snapshotRoot)[0] ?? "", "id.json"));
    const long = new Date(Date.now() - 2 * DAY_MS);
    for (const name of readdirSync(snapshotRoot, { recursive: true }))
      utimesSync(join(snapshotRoot, `${name}`), long, long);
    await first.client("recent");
    await first.shutdownAll();

    const second = manage({ snapshotRoot, expireAfterMs: DAY_MS });
    await waitUntil(() => readdirSync(snapshotRoot).length === 2);
    expect([(await second.list()).map(({ id }) => id), hasFile(snapshotRoot, "not-ours")]).toEqual([["recent"], true]);
  });

  test.for(["root", undefined])(
    "deletes an evicted conversation, and none that has a kernel (%s)",
    async (root, { manage, dir }) => {
      const manager = manage({ snapshotRoot: root && join(dir, root), expireAfterMs: 1 });
      const [kept, evicted] = [await manager.client("kept"), await manager.client("evicted")];
      await kept.set("total", 7);
      await evicted.shutdown();
      await expect.poll(async () => (await manager.list()).map(({ id }) => id)).toEqual(["kept"]);
      expect([await kept.get("total"), await codeOf(evicted.get("1"))]).toEqual([7, "CONVERSATION_DELETED"]);
    },
  );
});

describe("shutdownAll with drainMs", () => {
  test("lets a running cell end and saves it, and refuses new work meanwhile", async ({ manage, dir }) => {
    const manager = manage({ snapshotRoot: join(dir, "root") });
    const idle = await manager.client("idle");
    const running = await startCell(await manager.client("ann"), WAITS);
    const drained = manager.shutdownAll({ drainMs: 600_000 });
    expect([await codeOf(manager.client("new")), await codeOf(idle.execute("1"))]).toEqual(["DISPOSED", "DISPOSED"]);
    writeFile(dir, "go");
    await drained;
    expect([(await running.done).status, manager.stats().kernels]).toEqual(["ok", 0]);
    expect(await (await manager.client("ann")).get("total")).toBe(7);
  });

  test("aborts a cell that outlasts it, and keeps the variables", async ({ manage, dir }) => {
    const manager = manage({ snapshotRoot: join(dir, "root") });
    const running = await startCell(await manager.client("ann"), `total = 7\n${SLEEPS}`);
    await manager.shutdownAll({ drainMs: 50 });
    expect([(await running.done).status, await (await manager.client("ann")).get("total")]).toEqual(["aborted", 7]);
  });
});

test("maxWaiting refuses only those who would wait for a busy kernel", async ({ manage, dir }) => {
  const manager = manage({ maxKernels: 1, maxWaiting: 1 });
  const evicted = await manager.client("evicted");
  await evicted.set("total", 1);
  const running = await startCell(await manager.client("ann"), WAITS);
  const admitted = manager.client("bob");
  expect([await codeOf(manager.client("cy")), await codeOf(evicted.execute("1"))]).toEqual([
    "QUEUE_FULL",
    "QUEUE_FULL",
  ]);
  writeFile(dir, "go");
  await Promise.all([running.done, admitted]);
  expect(await evicted.get("total")).toBe(1);

  const unqueued = manage({ maxKernels: 1, maxWaiting: 0 });
  await unqueued.client("idle");
  expect(await codeOf(unqueued.client("next"))).toBe("resolved");
});
