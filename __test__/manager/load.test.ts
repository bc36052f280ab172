import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { ManagedKernel } from "ipython-provisioner";
import { expect } from "vitest";
import { PACKAGE, sleep, suiteOptions, tempVariables } from "../support/index.js";
import { census, printed, test } from "./support.js";

/** The head of a host's script, which defines `manager`. */
const withManager = (options: object) => `
  import { PythonKernelManager } from ${JSON.stringify(PACKAGE)};
  const manager = new PythonKernelManager(${JSON.stringify({ ...suiteOptions, ...options })});
`;

// In a host of its own, whose descriptors and temporary folder nothing else uses.
test("200 conversations at once stay within the cap, come back with their variables and leave nothing", {
  timeout: 300_000,
}, async ({ dir, startHost }) => {
  const { python, alive, peak, starts } = census(dir);
  const temporary = join(dir, "tmp");
  mkdirSync(temporary);
  const options = { python, maxKernels: 8, spares: 2, snapshotRoot: "state", maxOutputChars: 100 };
  const script = `
    import { readdirSync } from "node:fs";
    const descriptors = () => readdirSync("/dev/fd").length;
    const say = async (id, code) => (await (await manager.get(id)).execute(code)).stdout;
    const everyone = (talk) => Promise.all(Array.from({ length: 200 }, (_, n) => talk("user-" + n, n)));

    // The engine's thread opens its own descriptors on first use, and keeps them.
    await say("first", "1");
    await manager.shutdownAll();
    const before = descriptors();

    await everyone((id, n) => say(id, "mine = [" + n + "]\\nprint('long' * 100)"));
    const answers = await everyone((id) => say(id, "print(mine[0])"));
    await manager.shutdownAll();
    report({ answers: answers.map(Number), leaked: descriptors() - before });
  `;
  const host = startHost(withManager(options) + script, { env: tempVariables(temporary) });
  expect(await host.exit, host.stderr).toEqual({ code: 0, signal: null });
  expect(await host.next()).toEqual({ answers: [...Array(200).keys()], leaked: 0 });
  expect(host.stderr).toBe("");
  expect(peak()).toBe(8);
  expect(starts()).toBeGreaterThan(390);
  expect(alive()).toEqual([]);
  expect(readdirSync(temporary)).toEqual([]);
});

test("evictions and shutdownAll remove the temporary files of kernels", async ({ dir, startHost }) => {
  const temporary = join(dir, "tmp");
  mkdirSync(temporary);
  const script = `
    import { readdirSync } from "node:fs";
    const counts = [];
    for (const id of ["ada", "bob", "cy"]) {
      await (await manager.get(id)).execute("print('long' * 100)");
      counts.push(readdirSync(process.env.TMPDIR).filter((name) => !name.endsWith(".lock")).length);
    }
    await manager.shutdownAll();
    report([...counts, readdirSync(process.env.TMPDIR).length]);
  `;
  const host = startHost(withManager({ maxKernels: 2, maxOutputChars: 100 }) + script, {
    env: tempVariables(temporary),
  });
  // One for each running kernel, and one for all saved conversations.
  expect(await host.next()).toEqual([2, 3, 3, 0]);
});

test("idle kernels, their timers and spares let the host exit, which saves", async ({ dir, startHost, manage }) => {
  const script = 'await (await manager.get("ada")).execute("x = 1");';
  const host = startHost(withManager({ spares: 1, snapshotRoot: "state" }) + script);
  expect(await host.exit, host.stderr).toEqual({ code: 0, signal: null });
  expect(await printed(await manage({ snapshotRoot: join(dir, "state") }).get("ada"), "x")).toBe("1");
});

/** Whole numbers under a bound, the same for the same seed. */
function generator(seed: number): (bound: number) => number {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}

test.for([
  { seed: 1, maxKernels: 1, spares: 0 },
  { seed: 2, maxKernels: 3, spares: 0 },
  { seed: 3, maxKernels: 3, spares: 2 },
])(
  "a random mix of calls loses no finished cell and no place (seed $seed, cap $maxKernels, $spares spares)",
  { timeout: 120_000 },
  async ({ seed, ...options }, { manage, dir }) => {
    const below = generator(seed);
    const { python, alive, peak } = census(dir);
    const manager = manage({ ...options, python, snapshotRoot: join(dir, "state") });
    const ids = ["a", "b", "c", "d", "e"];
    const kernels = new Map<string, ManagedKernel>();
    const finished: string[] = [];
    const failures: string[] = [];

    async function act(id: string, step: number, dice: number, delay: number) {
      if (dice < 3) return manager.shutdownAll();
      if (dice < 13) return manager.release(id);
      const kernel = (dice % 2 && kernels.get(id)) || (await manager.get(id));
      kernels.set(id, kernel);
      const signal = dice < 40 ? AbortSignal.timeout(delay) : undefined;
      const cell = await kernel.execute(`${id}_${step} = 1\n__import__("time").sleep(0.005)`, { signal });
      if (cell.ok) finished.push(`${id}_${step}`);
      else failures.push(JSON.stringify(cell));
    }
    const note = ({ message }: Error) => {
      if (!/^(Execution aborted|Kernel has been shut down)/.test(message)) failures.push(message);
    };

    // Each worker has its own script, drawn beforehand, so that only the interleaving varies between runs.
    const scripts = [0, 1, 2, 3].map((worker) =>
      Array.from(
        { length: 30 },
        (_, turn) => [`${ids[below(5)]}`, worker * 100 + turn, below(100), below(30)] as const,
      ),
    );
    await Promise.all(
      scripts.map(async (script) => {
        for (const [id, step, dice, delay] of script) {
          await sleep(delay);
          await act(id, step, dice, delay).catch(note);
        }
      }),
    );
    expect(failures).toEqual([]);
    expect(finished.length).toBeGreaterThan(10);

    for (const id of ids) {
      const names = (await printed(await manager.get(id), "*globals()")).split(" ");
      expect(names).toEqual(expect.arrayContaining(finished.filter((name) => name[0] === id)));
      expect(names.filter((name) => /^[a-e]_\d/.test(name) && name[0] !== id)).toEqual([]);
    }

    await manager.shutdownAll();
    expect(alive()).toEqual([]);
    const full = await Promise.all(ids.slice(0, options.maxKernels).map((id) => manager.get(id)));
    expect(full.filter(({ ready }) => ready)).toHaveLength(options.maxKernels);
    expect(peak()).toBe(options.maxKernels);
  },
);
