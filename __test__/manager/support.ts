import { join } from "node:path";
import {
  type ManagedExecuteOptions,
  type ManagedKernel,
  PythonKernelManager,
  type PythonKernelManagerOptions,
} from "ipython-provisioner";
import { expect } from "vitest";
import {
  test as base,
  fakeInterpreter,
  hasFile,
  isAlive,
  lines,
  PYTHON,
  pyPath,
  readLines,
  suiteOptions,
  waitForFile,
  waitUntil,
  writeFile,
} from "../support/index.js";

interface Fixtures {
  /** Makes a manager whose kernels run in `dir`, and which is shut down when the test ends. */
  manage: (options?: PythonKernelManagerOptions) => PythonKernelManager;
  /** The kernel of a manager with default options. */
  kernel: ManagedKernel;
}

export const test = base.extend<Fixtures>({
  manage: async ({ dir }, use) => {
    const made: PythonKernelManager[] = [];
    await use((options) => {
      const manager = new PythonKernelManager({ ...suiteOptions, cwd: dir, ...options });
      made.push(manager);
      return manager;
    });
    await Promise.all(made.map((manager) => manager.shutdownAll()));
  },
  kernel: async ({ manage }, use) => use(await manage().get("only")),
});

/** What `print` makes of an expression. */
export async function printed(kernel: ManagedKernel, expression: string): Promise<string> {
  const cell = await kernel.execute(`print(${expression})`);
  expect(cell.ok, JSON.stringify(cell.outputs)).toBe(true);
  return cell.stdout.trim();
}

export const pidOf = async (kernel: ManagedKernel) => Number(await printed(kernel, '__import__("os").getpid()'));

export const knows = async (kernel: ManagedKernel, name: string) =>
  (await printed(kernel, `"${name}" in globals()`)) === "True";

/** Starts a cell that prints "working" and then runs until `finish()`. */
export async function occupy(kernel: ManagedKernel, dir: string, options?: ManagedExecuteOptions) {
  const [busy, go] = [`${kernel.id}.busy`, `${kernel.id}.go`];
  const done = kernel.execute(lines('print("working")', `open("${busy}", "w").close()`, waitForFile(go)), options);
  done.catch(() => {});
  await waitUntil(() => hasFile(dir, busy));
  return {
    done,
    finish() {
      writeFile(dir, go);
      return done;
    },
  };
}

/** The real interpreter behind a script that counts, as each kernel starts, how many there then are. */
export function census(dir: string) {
  const [pids, counts] = [join(dir, "census.pids"), join(dir, "census.counts")];
  const script = lines(
    `echo $$ >> "${pids}"`,
    "count=0",
    `for pid in $(cat "${pids}"); do [ -d /proc/$pid ] && count=$((count + 1)); done`,
    `echo $count >> "${counts}"`,
    `exec "${PYTHON}" "$@"`,
  );
  return {
    python: fakeInterpreter(dir, "census-python", script),
    starts: () => readLines(pids).length,
    alive: () => readLines(pids).map(Number).filter(isAlive),
    peak: () => Math.max(...readLines(counts).map(Number)),
  };
}

/** Options under which each kernel notes its id as the last step of its start. */
export function roll(dir: string) {
  const path = join(dir, "roll");
  const pids = () => readLines(path).map(Number);
  return {
    options: {
      bootstrapCode: `with open(${pyPath(path)}, "a") as _roll: print(__import__("os").getpid(), file=_roll)`,
    },
    pids,
    /** The ids so far, once there are `count`. */
    async reaches(count: number): Promise<number[]> {
      await waitUntil(() => pids().length >= count, `${count} kernels`);
      return pids();
    },
  };
}
