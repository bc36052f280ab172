// What a conversation keeps through an eviction, and until when.
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { join, relative } from "node:path";
import type { PythonKernelManager } from "ipython-provisioner";
import { describe, expect, onTestFinished, vi } from "vitest";
import { hasBubblewrap } from "../confinement/bubblewrap.js";
import {
  hasFile,
  lines,
  NO_FROZEN_COPIES,
  pyPath,
  rejection,
  skipIf,
  stubTemp,
  waitUntil,
  watchedInterpreter,
  writeFile,
} from "../support/index.js";
import { knows, printed, test } from "./support.js";

const CWD = '__import__("os").getcwd()';
const TEAM = '__import__("os").environ.get("TEAM")';
const exists = (path: string) => `__import__("os").path.exists(${JSON.stringify(path)})`;

function folder(dir: string, name: string): string {
  mkdirSync(join(dir, name));
  return join(dir, name);
}

/** Has the manager's temporary folder made in `dir`, and gives a way to list the stores in it. */
function watchTemporaryStores(dir: string): () => string[] {
  const temp = folder(dir, "temp");
  stubTemp(temp);
  onTestFinished(() => void vi.unstubAllEnvs());
  const isStore = (path: string) => existsSync(join(temp, path, "manifests"));
  return () => (readdirSync(temp, { recursive: true }) as string[]).filter(isStore);
}

describe("an evicted conversation", () => {
  test.for([
    ["the cap", undefined, 0],
    ["the cap", undefined, 1],
    ["the cap", "state", 0],
    ["idleness", undefined, 0],
  ] as const)(
    "keeps its cwd, env, interpreter and variables (%s, snapshotRoot %s, %d spares)",
    async ([cause, root, spares], { manage, dir }) => {
      const [cwd, binary] = [folder(dir, "ada"), watchedInterpreter(dir)];
      const idleMs = cause === "idleness" ? 10 : undefined;
      const manager = manage({ maxKernels: 1, idleMs, spares, snapshotRoot: root && join(dir, root) });
      const ada = await manager.get("ada", { cwd, env: { TEAM: "blue" }, binary: binary.path });
      await ada.execute("rows = []");
      for (const round of [1, 2]) {
        await ada.execute(`rows.append(${round})`);
        if (cause === "the cap") expect(await knows(await manager.get("bob"), "rows")).toBe(false);
        await waitUntil(() => !ada.ready);
      }
      expect(await printed(await manager.get("ada"), `${CWD}, ${TEAM}, rows`)).toBe(`${cwd} blue [1, 2]`);
      expect(binary.runs().length).toBeGreaterThanOrEqual(3);
    },
  );

  test("keeps the variables that it made on a spare", async ({ manage }) => {
    const manager = manage({ maxKernels: 1, spares: 1 });
    const ada = await manager.get("ada");
    await ada.execute("total = 7");
    await manager.get("bob");
    expect(await printed(ada, "total")).toBe("7");
  });

  test("does not go back to the values of its eviction after a later crash", async ({ manage }) => {
    skipIf(...NO_FROZEN_COPIES);
    const manager = manage({ maxKernels: 1 });
    const ada = await manager.get("ada");
    await ada.execute("total = 1");
    await manager.get("bob");
    await ada.execute("total = 2");
    await rejection(ada.execute('__import__("os")._exit(1)'));
    expect(await printed(ada, "total")).toBe("2");
  });

  test("outlasts a start that fails", async ({ manage, dir }) => {
    const cwd = folder(dir, "ada");
    const manager = manage({ maxKernels: 1, bootstrapCode: `assert not ${exists("broken")}` });
    await (await manager.get("ada", { cwd })).execute("total = 7");
    await manager.get("bob");
    const broken = writeFile(cwd, "broken");
    await expect(manager.get("ada")).rejects.toMatchObject({ name: "KernelStartError" });
    await (await manager.get("bob")).execute(`__import__("os").remove(${pyPath(broken)})`);
    expect(await printed(await manager.get("ada"), `${CWD}, total`)).toBe(`${cwd} 7`);
  });

  test("that cannot be saved is a warning", async ({ manage, dir }) => {
    stubTemp(writeFile(dir, "not-a-folder"));
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    onTestFinished(() => void [vi.unstubAllEnvs(), warn.mockRestore()]);
    const manager = manage({ maxKernels: 1, sandbox: false });
    await (await manager.get("ada")).execute("total = 7");
    await manager.get("bob");
    expect(warn.mock.calls[0]?.[0]).toMatch(/^The Python kernel's last state could not be saved/);
  });

  test.for(["release", "shutdownAll"] as const)("leaves nothing after %s", async (how, { manage, dir }) => {
    const stores = watchTemporaryStores(dir);
    const manager = manage({ maxKernels: 1 });
    await (await manager.get("ada", { cwd: folder(dir, "ada") })).execute("total = 7");
    await manager.get("bob");
    expect(stores()).toHaveLength(1);
    await (how === "release" ? manager.release("ada") : manager.shutdownAll());
    expect(stores()).toEqual([]);
    expect(await printed(await manager.get("ada"), `${CWD}, "total" in globals()`)).toBe(`${dir} False`);
  });
});

test("without snapshotRoot, nothing is pickled until there is an eviction", async ({ manage, dir }) => {
  const manager = manage({ snapshot: { debounceMs: 0 } });
  const ada = await manager.get("ada");
  await ada.execute(
    lines("class Witness:", '    def __reduce__(self): open("pickled", "w").close(); return int, ()', "w = Witness()"),
  );
  await ada.execute("1");
  await manager.release("ada");
  expect(hasFile(dir, "pickled")).toBe(false);
});

describe.for(["starting", "running", "evicted"] as const)("a get for a conversation that is %s", (state) => {
  async function begin(manager: PythonKernelManager, cwd: string): Promise<void> {
    const started = manager.get("ada", { cwd, env: { TEAM: "blue" } });
    if (state !== "starting") await started;
    if (state === "evicted") await manager.get("bob");
  }

  test("refuses another cwd, env or binary, and changes nothing", async ({ manage, dir }) => {
    const [manager, cwd] = [manage({ maxKernels: 1 }), folder(dir, "ada")];
    await begin(manager, cwd);
    const others = [{ cwd: dir }, { env: { TEAM: "red" } }, { env: { MORE: "1" } }, { binary: "python2" }];
    const errors = await Promise.all(others.map((options) => rejection(manager.get("ada", options))));
    expect(errors.map(({ message }) => message.split("`")[1])).toEqual(["cwd", "env.TEAM", "env.MORE", "binary"]);
    expect(errors[1]?.message).toBe(
      "Invalid `env.TEAM`: the conversation began with another, and keeps it until it is released\n\n" +
        "hint: leave it out, or call `release()` first",
    );
    expect(await printed(await manager.get("ada"), `${CWD}, ${TEAM}`)).toBe(`${cwd} blue`);
  });

  test("may repeat what is so already", async ({ manage, dir }) => {
    const [manager, cwd] = [manage({ maxKernels: 1, env: { SHARED: "all" } }), folder(dir, "ada")];
    await begin(manager, cwd);
    const ada = await manager.get("ada", { cwd: relative(".", cwd), env: { SHARED: "all" } });
    expect(await printed(ada, TEAM)).toBe("blue");
  });
});

describe("a later manager on the same snapshotRoot", () => {
  test("has the cwd and the interpreter, and `env` was never written", async ({ manage, dir }) => {
    const [cwd, binary, snapshotRoot] = [folder(dir, "ada"), watchedInterpreter(dir), join(dir, "state")];
    const first = manage({ snapshotRoot });
    await (await first.get("ada", { cwd, binary: binary.path, env: { TEAM: "a-secret" } })).execute("total = 7");
    await first.shutdownAll();
    const files = readdirSync(snapshotRoot, { recursive: true, withFileTypes: true }).filter((it) => it.isFile());
    expect(files.filter((it) => readFileSync(join(it.parentPath, it.name)).includes("a-secret"))).toEqual([]);
    expect(await printed(await manage({ snapshotRoot }).get("ada"), `${CWD}, total`)).toBe(`${cwd} 7`);
    expect(binary.runs()).toHaveLength(2);
  });

  test("can move the conversation, and forgets its cwd at a release", async ({ manage, dir }) => {
    const [old, moved, snapshotRoot] = [folder(dir, "old"), folder(dir, "moved"), join(dir, "state")];
    const visit = async (cwd?: string) => {
      await using manager = manage({ snapshotRoot });
      return await printed(await manager.get("ada", { cwd }), CWD);
    };
    expect([await visit(old), await visit(moved), await visit()]).toEqual([old, moved, moved]);
    await manage({ snapshotRoot }).release("ada");
    expect(await visit()).toBe(dir);
  });

  test("does not guess at a cwd whose record is damaged", async ({ manage, dir }) => {
    const snapshotRoot = join(dir, "state");
    const manager = manage({ snapshotRoot });
    await manager.get("ada", { cwd: folder(dir, "ada") });
    await manager.shutdownAll();
    writeFile(snapshotRoot, `${readdirSync(snapshotRoot)[0]}/setup.json`, "{");
    await expect(manager.get("ada")).rejects.toThrow(/^Cannot read the conversation's setup.*\n\nhint: call `release/);
    await manager.release("ada");
    expect((await manager.get("ada")).ready).toBe(true);
  });
});

describe.skipIf(!hasBubblewrap)("a sandboxed conversation with no cwd", () => {
  const confined = { sandbox: true, cwd: undefined, launcher: undefined };

  test.for([
    [undefined, 0],
    [undefined, 1],
    ["state", 1],
  ] as const)("has a folder of its own (snapshotRoot %s, %d spares)", async ([root, spares], { manage, dir }) => {
    const manager = manage({ ...confined, maxKernels: 1, spares, snapshotRoot: root && join(dir, root) });
    const ada = await manager.get("ada");
    await ada.execute('open("notes", "w").close()');
    const home = await printed(ada, CWD);
    expect(await printed(ada, `${exists(realpathSync("package.json"))}, sorted(__import__("os").listdir(".."))`)).toBe(
      "False ['output', 'work']",
    );
    expect(await printed(await manager.get("bob"), `__import__("os").listdir(), ${exists(home)}`)).toBe("[] False");
    expect(await printed(await manager.get("ada"), `${CWD}, ${exists("notes")}`)).toBe(`${home} True`);
    await manager.release("ada");
    expect(hasFile(home, "notes")).toBe(root !== undefined);
  });

  test("reads what a relative path names from the host's folder", async ({ manage }) => {
    const ada = await manage({ ...confined, sandbox: { read: ["package.json"] } }).get("ada");
    expect(await printed(ada, exists(realpathSync("package.json")))).toBe("True");
  });
});
