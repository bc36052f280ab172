import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { hasBubblewrap } from "../confinement/bubblewrap.js";
import { isAlive, removeDir, waitUntilGone } from "../support/index.js";
import { type Pi, test } from "./pi-support.js";
import { frameworksRun, SPINS } from "./support.js";

const fileOf = (pi: Pi) => pi.runtime.session.sessionFile ?? "";
const pidOf = async (pi: Pi) => Number(await pi.value("__import__('os').getpid()"));
const storesIn = (dir: string) => join(dir, "agent/sessions/ipython");
const NOT_KEPT = /^<ipython_kernel_reset>\n.*no longer kept.*NameError/s;

describe.skipIf(!frameworksRun)("state in pi (needs Node 22)", () => {
  test("a resumed session has its variables, and the model hears of those it lost", async ({ startPi }) => {
    const monday = await startPi();
    await monday.call("rows = [1]\nlog = open('run.log', 'w')");
    const pid = await pidOf(monday);
    await monday.runtime.dispose();
    expect(isAlive(pid)).toBe(false);

    const tuesday = await startPi({ session: (managers) => managers.open(fileOf(monday)) });
    const cell = await tuesday.call("rows");
    expect(cell.details.result).toBe("[1]");
    expect(cell.text).toMatch(/^<ipython_kernel_reset>.*\blog\b/s);
  });

  test.runIf(hasBubblewrap)("a sandbox hides the stores of all sessions", async ({ startPi, dir }) => {
    const pi = await startPi({ options: { sandbox: true, snapshotRoot: "stores" } });
    expect(await pi.value("__import__('os').listdir('stores')")).toBe("[]");
    expect(readdirSync(join(dir, "stores"))).toHaveLength(1);
  });

  test("a new session is empty, and a switch back has the old one's state", async ({ startPi, dir }) => {
    const pi = await startPi();
    await pi.call("owner = 'first'");
    const first = fileOf(pi);
    await pi.runtime.newSession();
    expect(await pi.value("seen = 'owner' in dir(); owner = 'second'; seen")).toBe("False");
    await pi.runtime.switchSession(first);
    expect(await pi.value("owner")).toBe("'first'");
    expect(readdirSync(storesIn(dir))).toHaveLength(2);
  });

  test("a fork has the state at its own point, and leaves its parent's alone", async ({ startPi }) => {
    const pi = await startPi();
    await pi.call("import os; rows = [1]");
    const [parent, point] = [fileOf(pi), pi.leaf()];
    await pi.call("rows.append(2); os.environ['LATER'] = '1'");
    await pi.runtime.fork(point, { position: "at" });
    expect(await pi.value("rows.append('fork'); rows, 'LATER' in os.environ")).toBe("([1, 'fork'], False)");
    await pi.runtime.switchSession(parent);
    expect(await pi.value("rows")).toBe("[1, 2]");
  });

  test("a fork of a session that is still open leaves its kernel running", async ({ startPi, dir }) => {
    const parent = await startPi();
    await parent.call("rows = [1]");
    const pid = await pidOf(parent);
    const fork = await startPi({ session: (managers, sessions) => managers.forkFrom(fileOf(parent), dir, sessions) });
    expect(await fork.value("rows.append(2); rows")).toBe("[1, 2]");
    expect(await parent.value("rows, __import__('os').getpid()")).toBe(`([1], ${pid})`);
  });

  test("each branch of the tree has its own state", async ({ startPi }) => {
    const pi = await startPi();
    await pi.call("rows = [1]");
    const point = pi.leaf();
    await pi.call("rows.append('left')");
    const left = pi.leaf();
    await pi.runtime.session.navigateTree(point);
    expect(await pi.value("rows.append('right'); rows")).toBe("[1, 'right']");
    await pi.runtime.session.navigateTree(left);
    expect(await pi.value("rows")).toBe("[1, 'left']");
  });

  test("going back to before the first cell empties the kernel", async ({ startPi }) => {
    const pi = await startPi();
    await pi.call("rows = [1]");
    const { session } = pi.runtime;
    await session.navigateTree(session.getUserMessagesForForking()[0]?.entryId ?? "");
    expect(await pi.value("'rows' in dir()")).toBe("False");
  });

  test("a fork after an undo has the undone state, and one before it does not", async ({ startPi }) => {
    const pi = await startPi();
    await pi.call("rows = [1]");
    await pi.call("rows.append(2)");
    const [parent, before] = [fileOf(pi), pi.leaf()];
    await pi.call({ code: "", undo: 1 });
    await pi.runtime.fork(pi.leaf(), { position: "at" });
    expect(await pi.value("rows")).toBe("[1]");
    await pi.runtime.switchSession(parent);
    await pi.runtime.fork(before, { position: "at" });
    expect(await pi.value("rows")).toBe("[1, 2]");
  });

  test("a point that is no longer kept gets an empty kernel and says so, once", async ({ startPi }) => {
    const pi = await startPi({ options: { history: false } });
    await pi.call("rows = [1]");
    const point = pi.leaf();
    await pi.call("rows.append(2)");
    await pi.runtime.session.navigateTree(point);
    expect((await pi.call("rows")).text).toMatch(NOT_KEPT);
    expect((await pi.call("1")).text).not.toContain("reset");
  });

  test.for([
    ["missing", removeDir],
    ["damaged", (path: string) => writeFileSync(path, readFileSync(path, "utf8").replaceAll("rows", "cols"))],
  ] as const)("a resume whose last snapshot is %s says that it is behind", async ([, spoil], { startPi, dir }) => {
    const pi = await startPi();
    await pi.call("rows = [1]");
    await pi.call("rows.append(2)");
    await pi.runtime.newSession({ parentSession: fileOf(pi) });
    const manifests = join(storesIn(dir), readdirSync(storesIn(dir))[0] ?? "", "manifests");
    for (const path of readdirSync(manifests).map((name) => join(manifests, name))) {
      if (readFileSync(path, "utf8").includes('"cell":2')) spoil(path);
    }
    await pi.runtime.switchSession(pi.runtime.session.sessionManager.getHeader()?.parentSession ?? "");
    const cell = await pi.call("rows");
    expect(cell.details.result).toBe("[1]");
    expect(cell.text).toContain("without the effects of the last cell");
  });

  test("a store that another holds is an error, and its holder's cells never show", async ({
    startPi,
    provision,
    dir,
  }) => {
    const pi = await startPi();
    await pi.call("rows = [1]");
    await pi.runtime.session.reload();
    const other = provision({ snapshotDir: join(storesIn(dir), readdirSync(storesIn(dir))[0] ?? ""), history: true });
    await other.ensure();
    expect(await pi.call("rows")).toMatchObject({ isError: true, text: expect.stringContaining("in use") });
    await other.execute("rows.append('other')");
    await other.dispose();
    expect(await pi.value("rows")).toBe("[1]");
  });

  test("a session file cannot name a store outside of the root", async ({ startPi, dir }) => {
    const elsewhere = await startPi({ options: { snapshotRoot: "agent/sessions/elsewhere" } });
    await elsewhere.call("rows = [1]");
    await elsewhere.runtime.dispose();
    expect(readdirSync(join(dir, "agent/sessions/elsewhere"))).toHaveLength(1);
    const file = fileOf(elsewhere);
    writeFileSync(file, readFileSync(file, "utf8").replace('"session":"', '"session":"../elsewhere/'));
    const pi = await startPi({ session: (managers) => managers.open(file) });
    expect((await pi.call("rows")).text).toMatch(NOT_KEPT);
  });

  test("a session without a file keeps its state through a reload and a fork", async ({ startPi, dir }) => {
    const pi = await startPi({ session: (managers) => managers.inMemory(dir) });
    await pi.call("rows = [1]");
    const pid = await pidOf(pi);
    await pi.runtime.session.reload();
    expect(isAlive(pid)).toBe(false);
    expect(await pi.value("rows.append(2); rows")).toBe("[1, 2]");
    await pi.runtime.fork(pi.leaf(), { position: "at" });
    expect(await pi.value("rows")).toBe("[1, 2]");
  });

  test("`session.dispose()` ends the kernel", async ({ startPi }) => {
    const pi = await startPi();
    const pid = await pidOf(pi);
    pi.runtime.session.dispose();
    await waitUntilGone(pid);
  });

  test.for([true, false])(
    "a session disposed during a cell can be resumed at once (history: %s)",
    async (history, { startPi }) => {
      const first = await startPi({ options: { history } });
      await first.call("rows = [1]");
      const pid = await pidOf(first);
      first.onUpdate((text) => void (text === "spinning\n" && first.runtime.session.dispose()));
      await first.call(SPINS).catch(() => {});

      const second = await startPi({ options: { history }, session: (managers) => managers.open(fileOf(first)) });
      expect(await second.value("rows")).toBe("[1]");
      expect(isAlive(pid)).toBe(false);
    },
  );
});
