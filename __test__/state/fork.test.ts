import { join } from "node:path";
import type { IpythonKernelProvisioner } from "ipython-provisioner";
import { expect } from "vitest";
import { test as base, CRASHES, evaluate, namesOf, type ProvisionerOptions, run } from "./support.js";

type Fork = (parent: IpythonKernelProvisioner, options?: ProvisionerOptions) => Promise<IpythonKernelProvisioner>;

const test = base.extend<{ fork: Fork }>({
  // It asks for `dir` so that the forks end before their working directory is removed.
  fork: async ({ dir: _ }, use) => {
    const forks: IpythonKernelProvisioner[] = [];
    await use(async (parent, options) => {
      const child = await parent.fork(options);
      forks.push(child);
      return child;
    });
    await Promise.all(forks.map((child) => child.dispose({ snapshot: false })));
  },
});

test("a fork has the present state, and neither side sees the other's changes", async ({ python, fork }) => {
  await run(python, "items = [1]");
  const child = await fork(python);
  await run(python, "items.append('parent')");
  await run(child, "items.append('child')");
  expect(await evaluate(python, "items")).toBe("[1, 'parent']");
  expect(await evaluate(child, "items")).toBe("[1, 'child']");
});

test("a fork names what did not carry over, and the parent keeps it", async ({ python, fork }) => {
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
