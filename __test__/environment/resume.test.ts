import { readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, vi } from "vitest";
import { evaluate, type ProvisionerOptions, removeDir, run, WAYS } from "../support/index.js";
import { test, versions } from "./support.js";

const snapshotDir = "state";
const PICKS = "import apple\nfruit = apple.Fruit()";

test("what was installed is there after a crash, without a snapshot", async ({ python }) => {
  await (await python.ensure()).install(["berry"]);
  expect((await python.execute("import os; os._exit(1)")).kernelExit).toBeDefined();
  expect(await versions(python, "berry")).toEqual(["1.0"]);
});

test.for<[string, ProvisionerOptions]>([
  ["an install", {}],
  ["the packages option", { packages: ["apple"] }],
])(
  "a resumed kernel has the versions that %s gave it, before it restores",
  async ([, options], { provision, index, dir }) => {
    vi.stubEnv("XDG_CACHE_HOME", join(dir, "cache"));
    index.hidden = ["apple-2.0"];
    const first = provision({ ...options, snapshotDir });
    if (!options.packages) await (await first.ensure()).install(["apple"]);
    await run(first, PICKS);
    await first.dispose();
    index.hidden = [];
    removeDir(join(dir, "cache"));

    const second = provision({ ...options, snapshotDir });
    expect(await evaluate(second, "type(fruit).__module__, apple.version")).toBe("('apple', '1.0')");
    expect(second.lastRestore?.failed).toEqual([]);
  },
);

test.for(WAYS)("an install is saved though no cell follows it, %s", async ([, way], { provision }) => {
  const first = provision({ snapshotDir, ...way });
  await (await first.ensure()).install(["berry"]);
  await first.dispose();
  expect(await versions(provision({ snapshotDir }), "berry")).toEqual(["1.0"]);
});

test("a new packages option beats the snapshot's", async ({ provision }) => {
  const first = provision({ snapshotDir, packages: ["apple==1.0"] });
  await run(first, "total = 7");
  await first.dispose();
  const second = provision({ snapshotDir, packages: ["apple==2.0"] });
  expect([await versions(second, "apple"), second.lastRestore?.failed]).toEqual([["2.0"], []]);
});

test("packages that cannot be had are named, and the rest is restored", async ({ provision, index, dir }) => {
  vi.stubEnv("XDG_CACHE_HOME", join(dir, "cache"));
  const first = provision({ snapshotDir });
  await run(first, "%pip install berry\ntotal = 7");
  await first.dispose();
  removeDir(join(dir, "cache"));
  index.hidden = ["berry"];
  const second = provision({ snapshotDir });
  expect(await evaluate(second, "total")).toBe("7");
  expect(second.lastRestore?.failed).toEqual([{ name: "<packages>", reason: expect.stringContaining("berry") }]);
});

test("a fork has its parent's packages, and its own installs stay its own", async ({ python }) => {
  await run(python, `%pip install apple\n${PICKS}`);
  await using child = await python.fork();
  await run(child, "%pip install berry\nfruit");
  expect([await versions(child, "apple", "berry"), await versions(python, "berry")]).toEqual([["2.0", "1.0"], [null]]);
});

test("an undo leaves packages installed", async ({ provision }) => {
  const kernel = await provision({ history: true }).ensure();
  await run(kernel, "%pip install apple==1.0");
  await run(kernel, "%pip install berry apple==2.0");
  await kernel.undo();
  expect(await versions(kernel, "apple", "berry")).toEqual(["2.0", "1.0"]);
});

function age(folder: string, days: number): void {
  const then = new Date(Date.now() - days * 86_400_000);
  for (const name of readdirSync(folder)) utimesSync(join(folder, name), then, then);
}

test.for([
  ["is made again", false, "2.0"],
  ["still serves while the index is out of reach", true, "1.0"],
] as const)("an old resolution %s", async ([, isDown, version], { provision, index, dir }) => {
  vi.stubEnv("XDG_CACHE_HOME", dir);
  index.hidden = ["apple-2.0"];
  await provision({ packages: ["apple"] }).ensure();
  index.hidden = [];
  age(join(dir, "ipython-provisioner/resolutions"), 1);
  if (isDown) index.close();
  expect(await versions(provision({ packages: ["apple"] }), "apple")).toEqual([version]);
});

test("an install clears out what has been unused for a month", async ({ provision, dir }) => {
  vi.stubEnv("XDG_CACHE_HOME", dir);
  const layers = join(dir, "ipython-provisioner/layers");
  const install = (name: string) => run(provision(), `%pip install ${name}`);
  await Promise.all(["apple", "berry"].map(install));
  age(layers, 31);
  await install("berry");
  await install("cherry");
  const held = readdirSync(layers).flatMap((layer) => readdirSync(join(layers, layer)));
  expect(held.filter((name) => name.endsWith(".dist-info")).sort()).toEqual([
    "berry-1.0.dist-info",
    "cherry-1.0.dist-info",
  ]);
});
