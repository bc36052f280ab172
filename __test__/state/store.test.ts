import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import {
  bytesUnder,
  chunkHolding,
  editFile,
  evaluate,
  filesUnder,
  manifestsOf,
  NO_FILE_MODES,
  namesOf,
  newestManifest,
  noise,
  ON_REQUEST,
  reasonFor,
  rejection,
  run,
  save,
  signalProcess,
  skipIf,
  sorted,
  test,
  waitUntil,
  writeFile,
} from "./support.js";

test("everything in the store is private to the user, whatever the umask", async ({ store, startHost }) => {
  const script = `await provision({ snapshotDir: ${JSON.stringify(store)} }).execute("x = 1");`;
  await startHost(script, { before: "umask 0" }).exit;
  const paths = ["", ...readdirSync(store, { recursive: true, encoding: "utf8" })];
  expect(manifestsOf(store)).not.toEqual([]);
  skipIf(...NO_FILE_MODES);
  expect(paths.filter((path) => statSync(join(store, path)).mode & 0o077)).toEqual([]);
});

test("equal values are stored once, and manifests stay small", async ({ store, open }) => {
  const python = open();
  await run(python, `import pickle\na, b = (pickle.PickleBuffer(${noise(1, 4_000_000)}) for n in "ab")`);
  expect(sorted((await save(python)).saved)).toEqual(["a", "b", "pickle"]);
  expect(bytesUnder(join(store, "chunks"))).toBeLessThan(4_100_000);
  expect(statSync(newestManifest(store)[0]).size).toBeLessThan(20_000);
});

test.for([
  ["without history", undefined],
  ["with history", { keep: 2 }],
] as const)("chunks that nothing refers to are collected, %s", async ([, history], { store, open }) => {
  const python = open({ history });
  for (let seed = 0; seed < 12; seed++) {
    await run(python, `data = ${noise(seed, 1_000_000)}`);
    await save(python);
  }
  await python.dispose();
  expect(bytesUnder(store)).toBeLessThan(5_000_000);
});

describe("damage", () => {
  const TWO_VALUES = 'hurt = "needle" * 100; holder = [hurt]; sound = [1]';

  test.for<[string, (path: string) => void]>([
    ["altered", (path) => editFile(path, "needle", "noodle")],
    ["cut short", (path) => truncateSync(path, 100)],
    ["missing", (path) => rmSync(path)],
  ])("a chunk that is %s costs only the names affected", async ([, damage], { store, open, resume }) => {
    const first = open();
    await run(first, TWO_VALUES);
    await first.dispose();
    damage(chunkHolding(store, "needleneedle"));
    const { lastRestore } = await resume(first);
    expect(lastRestore?.restored).toEqual(["sound"]);
    expect(namesOf(lastRestore?.failed)).toEqual(["holder", "hurt"]);
    expect(reasonFor(lastRestore?.failed, "hurt")).toMatch(/damaged|missing/);
  });

  test("a chunk in the middle of a large value costs only that value", async ({ store, open, resume }) => {
    const first = open();
    await run(first, `hurt = ${noise(1, 2_000_000)} + b"needle" * 9 + ${noise(2, 2_000_000)}; sound = [1]`);
    await first.dispose();
    editFile(chunkHolding(store, "needleneedle"), "needle", "noodle");
    expect((await resume(first)).lastRestore).toMatchObject({ restored: ["sound"], failed: [{ name: "hurt" }] });
  });

  test("a chunk is written anew when its value is made again", async ({ store, open, resume }) => {
    const first = open();
    await run(first, TWO_VALUES);
    await first.dispose();
    editFile(chunkHolding(store, "needleneedle"), "needle", "noodle");
    const second = await resume(first);
    await run(second, TWO_VALUES);
    expect(await evaluate(await resume(second), 'holder == ["needle" * 100]')).toBe("True");
  });

  test.for([0, 1] as const)("copy %i of a manifest costs nothing", async (copy, { store, open, resume }) => {
    const first = open();
    await run(first, "total = 1");
    await first.dispose();
    editFile(newestManifest(store)[copy], "total", "tutal");
    expect((await resume(first)).lastRestore).toMatchObject({ restored: ["total"], failed: [] });
  });

  test("both copies of a manifest give the checkpoint before, and say so", async ({ store, open, resume }) => {
    const first = open({ history: true });
    await run(first, "x = 1");
    await run(first, "x = 2");
    await waitUntil(() => manifestsOf(store).some((path) => readFileSync(path, "utf8").includes("x = 2")));
    await first.kill();
    for (const path of newestManifest(store)) writeFileSync(path, "{");
    const second = await resume(first);
    expect(await evaluate(second, "x")).toBe("1");
    expect(second.lastRestore?.failed).toMatchObject([{ reason: expect.stringContaining("damaged") }]);
  });

  test("every manifest gives an empty kernel that says so, and saves again", async ({ store, open, resume }) => {
    const first = open();
    await run(first, "x = 1");
    await first.dispose();
    for (const path of filesUnder(join(store, "manifests"))) truncateSync(path, 0);
    const second = await resume(first);
    expect(second.lastRestore).toMatchObject({
      restored: [],
      failed: [{ reason: expect.stringContaining("damaged") }],
    });
    await run(second, "y = 2");
    expect(await evaluate(await resume(second), "y")).toBe("2");
  });
});

describe("a name that failed to load", () => {
  test.for([
    ["comes back once it can, many saves later", "other = 0", "4"],
    ["gives way to a cell that binds it", 'square = type("Mine", (), {"sides": 5})', "5"],
  ])("%s", async ([, code = "", sides], { dir, open, resume }) => {
    const source = "class Square: sides = 4";
    const module = writeFile(dir, "shapes.py", source);
    const first = open();
    await run(first, 'square = __import__("shapes").Square()');
    await first.dispose();
    rmSync(module);

    const second = await resume(first);
    expect(reasonFor(second.lastRestore?.failed, "square")).toContain("shapes");
    await run(second, code);
    for (let cell = 0; cell < 5; cell++) {
      await run(second, `other = ${cell}`);
      await save(second);
    }
    writeFile(dir, "shapes.py", source);
    expect(await evaluate(await resume(second), "square.sides")).toBe(sides);
  });
});

test("a newer format is refused and left alone", async ({ store, open }) => {
  const first = open();
  await run(first, "x = 1");
  await first.dispose();
  for (const path of newestManifest(store)) editFile(path, '"version":2', '"version":3');
  writeFile(store, "chunks/of-a-newer-kind", "unknown");
  const contents = () =>
    ["manifests", "chunks"].flatMap((name) => filesUnder(join(store, name))).map((path) => [path, readFileSync(path)]);
  const before = contents();

  const second = open();
  await expect(second.ensure()).rejects.toThrow("version 3");
  await second.dispose();
  expect(contents()).toEqual(before);
});

test("a snapshotDir that cannot be made fails the start, by its path", async ({ dir, provision }) => {
  const snapshotDir = join(writeFile(dir, "a-file"), "state");
  await expect(provision({ snapshotDir }).ensure()).rejects.toThrow(snapshotDir);
});

describe("a second provisioner on one folder", () => {
  test("fails, naming the holder, which goes on unharmed", async ({ open, resume }) => {
    const holder = open({ sessionId: "the-holder" });
    await run(holder, "x = 1");
    const second = open();
    expect((await rejection(second.ensure())).message).toContain(`${process.pid}`);
    await second.dispose();
    expect(await evaluate(await resume(holder), "x")).toBe("1");
  });

  test("waits for a holder that is about to leave", async ({ open }) => {
    const holder = open();
    await run(holder, "x = 1");
    // A first save may have to compile its code, which would use up the other's patience.
    await save(holder);
    const waiting = evaluate(open(), "x");
    await run(holder, '__import__("time").sleep(0.2); x = 2');
    await holder.dispose();
    expect(await waiting).toBe("2");
  });

  test("gets in once the holder's host has been killed", async ({ store, open, startHost }) => {
    const host = startHost(`
      await provision({ snapshotDir: ${JSON.stringify(store)} }).ensure();
      report("holding");
      setInterval(() => {}, 1000);`);
    await host.next();
    signalProcess(host.pid, "SIGKILL");
    expect(await evaluate(open(), "1 + 1")).toBe("2");
  });
});

describe("a write that fails", () => {
  test("for lack of space is reported, and the last snapshot stays whole", async ({ store, open, resume, skip }) => {
    mkdirSync(store);
    const mounted = spawnSync("mount", ["-t", "tmpfs", "-o", "size=2m,mode=700", "tmpfs", store]).status === 0;
    if (!mounted) skip("this user cannot mount a small file system");
    let python = open();
    try {
      await run(python, "x = 1");
      await save(python);
      await run(python, `x = 2; data = ${noise(1, 4_000_000)}`);
      await expect(save(python)).rejects.toThrow(/space/i);
      python = await resume(python);
      expect(await evaluate(python, "x")).toBe("1");
      await run(python, `data = ${noise(2, 1_000_000)}`);
      expect(sorted((await save(python)).saved)).toEqual(["data", "x"]);
    } finally {
      await python.dispose({ snapshot: false });
      spawnSync("umount", ["-l", store]);
    }
  });

  test("at a limit on file size is reported, and the last snapshot stays whole", async ({ store, open, startHost }) => {
    const script = `
      const kernel = await provision(${JSON.stringify({ snapshotDir: store, ...ON_REQUEST })}).ensure();
      await kernel.execute("x = 1");
      await kernel.snapshotState();
      await kernel.execute(${JSON.stringify(`x = 2; data = ${noise(1, 4_000_000)}`)});
      report(await kernel.snapshotState().catch((error) => error.message));
      report((await kernel.execute("x")).result);`;
    const host = startHost(script, { before: "trap '' XFSZ; ulimit -f 200" });
    expect(await host.next()).toMatch(/too large/i);
    expect(await host.next()).toBe("2");
    await host.exit;
    expect(await evaluate(open(), "x")).toBe("1");
  });

  test("in the background is mentioned in a later cell's stderr", async ({ store, open }) => {
    const python = open({ snapshot: { debounceMs: 0 } });
    await python.ensure();
    rmSync(join(store, "chunks"), { recursive: true, force: true });
    writeFile(store, "chunks", "not a folder");
    await waitUntil(async () => /save/i.test((await run(python, "x = 1")).stderr), "word of the failed save");
  });
});

test("without a history, a save leaves no earlier snapshot behind", async ({ store, open }) => {
  const python = open();
  for (const code of ["x = 1", "x = 2"]) {
    await run(python, code);
    await save(python);
  }
  expect(manifestsOf(store)).toHaveLength(1);
});
