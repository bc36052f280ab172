import { join } from "node:path";
import { describe, expect } from "vitest";
import { CRASHES, evaluate, FORKS_ARE_EXACT, isBound, lines, namesOf, run, TIED, test, WAYS } from "./support.js";

test("a fork has the present state, and neither side sees the other's changes", async ({ python, fork }) => {
  await run(python, "items = [1]");
  const child = await fork(python);
  await run(python, "items.append('parent')");
  await run(child, "items.append('child')");
  expect(await evaluate(python, "items")).toBe("[1, 'parent']");
  expect(await evaluate(child, "items")).toBe("[1, 'child']");
});

test("a fork that is not exact names what did not carry over, and the parent keeps it", async ({ provision, fork }) => {
  const python = provision(TIED);
  await run(python, "x = 1; stream = (n for n in [7])");
  const { lastRestore } = await fork(python);
  expect([lastRestore?.restored, namesOf(lastRestore?.failed)]).toEqual([["x"], ["stream"]]);
  expect(await evaluate(python, "next(stream)")).toBe("7");
});

test("a fork outlives its parent, and can be forked in turn", async ({ python, fork }) => {
  await run(python, "x = 1");
  const child = await fork(python);
  await python.dispose();
  await run(child, "x += 1");
  expect(await evaluate(await fork(child), "x")).toBe("2");
});

test("a fork inherits the options, under those that it is given", async ({ provision, fork }) => {
  const parent = provision({ env: { INHERITED: "yes" }, sessionId: "parent" });
  await parent.ensure();
  const child = await fork(parent, { sessionId: "child" });
  expect(await evaluate(child, '__import__("os").environ["INHERITED"]')).toBe("'yes'");
  expect(child.manager?.ownerSessionId).toBe("child");
});

test("a fork does not write to its parent's snapshotDir", async ({ open, resume, fork }) => {
  const parent = open();
  await run(parent, "x = 1");
  const child = await fork(parent);
  await parent.dispose();
  await run(child, "x = 2");
  await child.dispose();
  expect(await evaluate(await resume(parent), "x")).toBe("1");
});

test("a fork with a snapshotDir of its own can be resumed from it", async ({ dir, python, provision, fork }) => {
  const snapshotDir = join(dir, "branch");
  await run(python, "x = 1");
  await (await fork(python, { snapshotDir })).dispose();
  expect(await evaluate(provision({ snapshotDir }), "x")).toBe("1");
});

test("a fork of a provisioner that has not started has its saved state", async ({ open, fork }) => {
  const first = open();
  await run(first, "x = 1");
  await first.dispose();
  expect(await evaluate(await fork(open()), "x")).toBe("1");
});

test("a fork with history recovers its own state after a crash", async ({ python, fork }) => {
  await run(python, "x = 1");
  const child = await fork(python, { history: true });
  await run(child, "x += 1");
  await child.execute(CRASHES);
  expect(await evaluate(child, "x")).toBe("2");
});

test("forks can be taken side by side", async ({ python, fork }) => {
  await run(python, "x = 1");
  const children = await Promise.all([fork(python), fork(python), fork(python)]);
  expect(await Promise.all(children.map((child, n) => evaluate(child, `x + ${n}`)))).toEqual(["1", "2", "3"]);
});

test("a disposed provisioner cannot be forked", async ({ python }) => {
  await python.dispose();
  await expect(python.fork()).rejects.toThrow("Kernel has been shut down");
});

describe.for(WAYS)("%s,", ([, way, isExact]) => {
  const options = { ...way, history: true };
  const exact = isExact && FORKS_ARE_EXACT;

  test("a fork starts from any checkpoint, and its parent stays where it is", async ({ provision, fork }) => {
    const python = provision(options);
    await run(python, "items = [1]");
    await run(python, "items.append(2)");
    const [first, empty] = [await fork(python, { at: 1 }), await fork(python, { at: 0 })];
    expect([first.lastRestore?.exact, await evaluate(first, "items")]).toEqual([exact, "[1]"]);
    expect(await isBound(empty, "items")).toBe(false);
    expect(await evaluate(python, "items")).toBe("[1, 2]");
    await expect(python.fork({ at: 42 })).rejects.toThrow("42");
  });

  test("an adopted state is one more step of the history, and outlasts the fork", async ({ provision, fork }) => {
    const python = provision(options);
    await run(python, "items = [1]; gone = 0; same = []");
    const child = await fork(python);
    await run(child, "items.append('child'); del gone; made = 1");
    expect(await python.adopt(child)).toMatchObject({ exact, restored: ["items", "made"], removed: ["gone"] });
    await run(child, "items.append('later')");
    await child.dispose();
    await python.execute(CRASHES);
    expect(await evaluate(python, "items, made")).toBe("([1, 'child'], 1)");
    await python.undo(3);
    expect(await evaluate(python, "items, gone")).toBe("([1], 0)");
  });

  test("forks draw their own random numbers, the same ones in every seeded run", async ({ provision, fork }) => {
    const DRAW = "random.random(), float(numpy.random.random())";
    const python = provision(options);
    await run(python, lines("import random, numpy", "random.seed(1); numpy.random.seed(1)"));
    const draw = async (parent = python, reseed = true) => evaluate(await fork(parent, { reseed }), DRAW);
    const [twin, other] = [await fork(python, { reseed: false }), await fork(python, { reseed: false })];
    const [first, second] = [await draw(twin), await draw(twin)];
    expect([await draw(other), await draw(other)]).toEqual([first, second]);

    const [kept, own] = [await draw(python, false), await evaluate(python, DRAW)];
    expect(kept).toBe(own);
    expect(new Set([first, second, own].flatMap((pair) => pair?.split(", "))).size).toBe(6);
  });
});

test("a client can fork, and a provisioner cannot adopt itself", async ({ python }) => {
  await run(python, "x = 1");
  const child = await (await python.ensure()).fork();
  expect(await evaluate(child, "x").finally(() => child.dispose())).toBe("1");
  await expect(python.adopt(python)).rejects.toThrow("another provisioner");
});

test("a fork whose options need another process goes the variables way, and says so", async ({ python, fork }) => {
  await run(python, "import os");
  const child = await fork(python, { env: { ONLY_HERE: "yes" } });
  expect(child.lastRestore).toMatchObject({ exact: false, inexactReason: expect.any(String) });
  expect(await evaluate(child, "os.environ['ONLY_HERE']")).toBe("'yes'");
});
