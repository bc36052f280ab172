import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { formatForModel, type KernelClient, type KernelToolContext } from "ipython-provisioner";
import { describe, expect, onTestFinished } from "vitest";
import { hasBubblewrap } from "../confinement/bubblewrap.js";
import { evaluate, NO_JUNCTIONS, run, SLEEPS, skipIf, startCell, waitForFile, waitUntil } from "../support/index.js";
import { roll, test } from "./support.js";

const names = async (client: KernelClient) => (await client.variables()).map(({ name }) => name);

describe("a conversation's client", () => {
  test("streams, and gives results that can be formatted", async ({ manage }) => {
    const client = await manage().client("ann");
    const chunks: string[] = [];
    const cell = await client.execute("print('one')\n1 / 0", { onStream: (chunk) => chunks.push(chunk) });
    expect([chunks.join(""), client.ownerSessionId]).toEqual(["one\n", "ann"]);
    expect((await formatForModel(cell)).text).toMatch(/^one\n.*ZeroDivisionError/s);
  });

  test.for<[string, (client: KernelClient) => Promise<unknown>, unknown]>([
    ["execute", (client) => evaluate(client, "total"), "2"],
    ["get", (client) => client.get("total"), 2],
    ["set", (client) => client.set("more", 1).then(() => client.get("total + more")), 3],
    ["variables", names, ["total"]],
    ["listNamespaceNames", (client) => client.listNamespaceNames(), ["total"]],
    ["checkpoints", async (client) => (await client.checkpoints()).map(({ cell }) => cell), [1, 2]],
    ["undo", (client) => client.undo().then(() => client.get("total")), 1],
    ["checkout", (client) => client.checkout(1).then(() => client.get("total")), 1],
    ["snapshotState", async (client) => (await client.snapshotState())?.saved, ["total"]],
    ["restart", (client) => client.restart().then(() => client.get("total")), 2],
    [
      "fork",
      async (client) => {
        const fork = await client.fork();
        return await fork.get("total").finally(() => fork.dispose());
      },
      2,
    ],
  ])("brings an evicted kernel back for %s", async ([, call, expected], { manage }) => {
    const manager = manage({ maxKernels: 1, history: true });
    const client = await manager.client("ann");
    await run(client, "total = 1");
    await run(client, "total = 2");
    await manager.client("bob");
    expect([client.isRunning, client.pid]).toEqual([false, undefined]);
    expect(await call(client)).toEqual(expected);
  });

  test("keeps the order of calls that are made while it is evicted", async ({ manage }) => {
    const client = await manage().client("ann");
    await client.shutdown();
    const calls = [client.execute("a = 1"), names(client), client.set("b", 2), client.listNamespaceNames()];
    const [, first, , second] = await Promise.all([...calls, client.execute("del a, b")]);
    expect([first, second]).toEqual([["a"], ["a", "b"]]);
  });

  test("is the same conversation as that of `get`, also after a release", async ({ manage }) => {
    const manager = manage();
    const [client, kernel] = [await manager.client("ann"), await manager.get("ann")];
    await manager.release("ann");
    await kernel.execute("total = 7");
    expect([await client.get("total"), await manager.client("ann")]).toEqual([7, client]);
  });

  test("names a variable that an eviction has lost", async ({ manage }) => {
    const manager = manage();
    const [client, kernel] = [await manager.client("ann"), await manager.get("ann")];
    for (const next of [() => client.execute("1"), () => kernel.execute("1")]) {
      await run(client, "numbers = (n for n in range(3))");
      await client.shutdown();
      expect((await next()).restart?.lost.map(({ name }) => name)).toEqual(["numbers"]);
    }
  });

  test("does not name as restored what an undo has removed since", async ({ manage }) => {
    const client = await manage({ history: true }).client("ann");
    await run(client, "early = 1");
    await run(client, "late = 2\nnumbers = (n for n in range(3))");
    await client.shutdown();
    await client.undo();
    expect((await run(client, "1")).restart?.restored).toEqual(["early"]);
  });

  test("adopts a fork, and ends the others when it is deleted", async ({ manage, dir }) => {
    const manager = manage({ cwd: undefined, workspaceRoot: dir });
    const client = await manager.client("ann");
    const [winner, loser] = [await client.fork({ files: "copy" }), await client.fork({ files: "copy" })];
    await run(winner, "score = 7\nwith open('model.txt', 'w') as file: file.write('best')\ndel file");
    await client.shutdown();
    expect((await client.adopt(winner)).files?.restored).toEqual(["model.txt"]);
    expect([await client.get("score"), await client.files.read("model.txt", "utf8")]).toEqual([7, "best"]);
    await manager.delete("ann");
    expect([winner.hasRunningKernel, loser.hasRunningKernel]).toEqual([false, false]);
  });

  test("needs no place for its files, and an upload across an eviction is no cell's work", async ({ manage, dir }) => {
    const manager = manage({ cwd: undefined, workspaceRoot: dir, maxKernels: 1 });
    const client = await manager.client("ann");
    const slow = new PassThrough();
    const upload = client.files.write("slow.csv", slow);
    await manager.client("bob");
    expect([await client.files.list(), client.isRunning]).toEqual([[], false]);
    const cell = await startCell(client, `print("ready")\n${waitForFile("slow.csv")}`, { reportFiles: true });
    slow.end("rows");
    await upload;
    expect((await cell.done).files).toEqual([]);
    await client.undo();
    expect(await client.files.read("slow.csv", "utf8")).toBe("rows");
  });

  test("gives a stalled upload up at its signal, or when it is deleted", async ({ manage, dir }) => {
    const manager = manage({ cwd: undefined, workspaceRoot: dir });
    const { files } = await manager.client("ann");
    const [first, second] = [new PassThrough(), new PassThrough()];
    await expect(files.write("a", first, { signal: AbortSignal.timeout(50) })).rejects.toMatchObject({
      code: "ABORTED",
    });
    const upload = files.write("b", second).catch(({ code }) => code);
    await waitUntil(() => second.listenerCount("readable") > 0);
    await manager.delete("ann");
    expect([await upload, first.destroyed, second.destroyed]).toEqual(["CONVERSATION_DELETED", true, true]);
    await expect(files.list()).rejects.toMatchObject({ code: "CONVERSATION_DELETED" });
    expect(readdirSync(dir)).toEqual([]);
  });

  test("gives up its wait for a place at a signal", async ({ manage }) => {
    const manager = manage({ maxKernels: 1 });
    const bob = await manager.client("bob");
    const busy = await startCell(await manager.client("ann"), SLEEPS);
    const stop = new AbortController();
    const { signal } = stop;
    const waits = [manager.client("cy", { signal }), bob.get("1", { signal })].map((wait) =>
      wait.catch(({ code }) => code),
    );
    const cell = bob.execute("1", { signal });
    await waitUntil(() => manager.stats().waiting === 2);
    stop.abort();
    expect([...(await Promise.all(waits)), (await cell).status]).toEqual(["ABORTED", "ABORTED", "aborted"]);
    expect(manager.stats()).toMatchObject({ waiting: 0, busy: 1 });
    await busy.abort();
  });
});

describe("configure", () => {
  test.runIf(process.platform === "linux")("keeps the manager's other limits", async ({ manage }) => {
    const manager = manage({ limits: { processes: 0 }, configure: () => ({ limits: { memoryBytes: 2 ** 30 } }) });
    expect((await (await manager.client("ann")).execute("!sleep 600")).error?.ename).toBe("ChildProcessError");
  });

  test("gives each conversation its own options, anew at each start", async ({ manage }) => {
    let plan = "free";
    const configure = async (id: string) => ({
      env: { PLAN: `${id} ${plan}` },
      maxTimeoutMs: id === "bob" ? 100 : undefined,
    });
    const manager = manage({ env: { SHARED: "yes" }, configure });
    const [ann, bob] = [await manager.client("ann"), await manager.client("bob")];
    const seen = () => ann.get("[__import__('os').environ[name] for name in ('PLAN', 'SHARED')]");
    expect(await seen()).toEqual(["ann free", "yes"]);
    plan = "paid";
    await ann.shutdown();
    expect(await seen()).toEqual(["ann paid", "yes"]);
    expect((await bob.execute(SLEEPS)).timedOut).toBe(true);
  });

  test.for<[string, () => object, string]>([
    ["throws", () => Promise.reject(new Error("no such user")), "no such user"],
    ["misspells an option", () => ({ sandBox: true }), "did you mean `configure().sandbox`"],
    ["gives options that do not go together", () => ({ limits: { tmpBytes: 2 ** 20 } }), "`limits.tmpBytes`"],
  ])("holds no place if it %s", async ([, bad, message], { manage }) => {
    const manager = manage({ maxKernels: 1, configure: (id) => (id === "bad" ? bad() : undefined) });
    await expect(manager.client("bad")).rejects.toThrow(message);
    expect(await (await manager.client("good")).get("6 * 7")).toBe(42);
  });

  test.runIf(hasBubblewrap)(
    "with a sandbox never lands in the host's folder, nor in a spare",
    async ({ manage, dir }) => {
      const kernels = roll(dir);
      const configure = (id: string) => (id === "stranger" ? { sandbox: true, bootstrapCode: "" } : undefined);
      const manager = manage({ ...kernels.options, cwd: undefined, spares: 1, configure });
      await manager.client("friend");
      await kernels.reaches(2);
      const stranger = await manager.client("stranger");
      expect(
        await stranger.get(`[(os := __import__('os')).listdir(), os.path.exists(${JSON.stringify(dir)})]`),
      ).toEqual([[], false]);
    },
  );
});

test.for([0, 1])("tools and handlers are told the conversation, with %i spares", async (spares, { manage, dir }) => {
  if (spares) skipIf(...NO_JUNCTIONS);
  const kernels = roll(dir);
  const tools = { whoami: (_: unknown, { sessionId }: KernelToolContext) => sessionId };
  const manager = manage({
    ...kernels.options,
    spares,
    tools,
    hostHandlers: { "tool.call": (_, { sessionId }) => sessionId },
  });
  const early = await kernels.reaches(spares);
  const client = await manager.client("ann");
  expect(await client.get("[tool.whoami(), tool.other()]")).toEqual(["ann", "ann"]);
  expect(early.includes(await client.get("__import__('os').getpid()"))).toBe(spares > 0);
});

describe.for([
  ["alone", {}],
  ["beside snapshotRoot", { snapshotRoot: "state" }],
  ["with a spare", { spares: 1 }],
  ["with a spare, beside snapshotRoot", { spares: 1, snapshotRoot: "state" }],
  ...(hasBubblewrap ? [["in a sandbox", { sandbox: true }] as const] : []),
] as [string, { snapshotRoot?: string; spares?: number; sandbox?: boolean }][])("workspaceRoot %s", ([, given]) => {
  test("gives each a folder whose files follow its history, until it is deleted", async ({ manage, dir }) => {
    if (given.spares) skipIf(...NO_JUNCTIONS);
    const snapshotRoot = given.snapshotRoot && join(dir, given.snapshotRoot);
    const options = { ...given, cwd: undefined, workspaceRoot: join(dir, "folders"), snapshotRoot };
    const first = manage(options);
    const [ann, bob] = [await first.client("../ann"), await first.client("bob")];
    await ann.files.write("data.csv", "upload");
    const cell = await run(ann, "with open('data.csv', 'w') as file: file.write('overwritten')", { reportFiles: true });
    expect([cell.files, await bob.files.list()]).toEqual([[{ path: "data.csv", size: 11, change: "changed" }], []]);
    await first.shutdownAll();

    const second = manage(options);
    const again = await second.client("../ann");
    await again.undo();
    expect(await again.files.read("data.csv", "utf8")).toBe("upload");
    await Promise.all([second.delete("../ann"), second.delete("bob")]);
    await second.shutdownAll();
    const roots = [options.workspaceRoot, snapshotRoot ?? ""].filter(existsSync);
    expect(roots.flatMap((root) => readdirSync(root))).toEqual([]);
  });
});

test("workspaceRoot is refused beside a shared cwd", ({ manage, dir }) => {
  expect(() => manage({ workspaceRoot: dir })).toThrow("Invalid `cwd`");
});

test("starts, cells, crashes, evictions and restores are published", async ({ manage, dir }) => {
  const seen: unknown[] = [];
  for (const kind of ["start", "cell", "crash", "evict", "restore"]) {
    const listener = (message: unknown) =>
      (message as { sessionId?: string }).sessionId === dir && seen.push([kind, message]);
    subscribe(`ipython-provisioner:${kind}`, listener);
    onTestFinished(() => void unsubscribe(`ipython-provisioner:${kind}`, listener));
  }
  const manager = manage({ maxKernels: 1 });
  const client = await manager.client(dir);
  const { pid } = client;
  await run(client, "total = 1");
  await manager.client("another");
  await client.execute("__import__('os')._exit(3)");
  expect(seen).toMatchObject([
    ["start", { pid }],
    ["cell", { status: "ok", executionCount: 1, timedOut: false, usage: { cpuMs: expect.any(Number) } }],
    ["evict", { reason: "maxKernels", durationMs: expect.any(Number) }],
    ["start", {}],
    ["restore", { restored: ["total"], failed: [] }],
    ["crash", { code: 3, signal: null }],
    ["cell", { status: "error", executionCount: 2 }],
  ]);
});
