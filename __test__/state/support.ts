import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ForkOptions, IpythonKernelProvisioner } from "ipython-provisioner";
import {
  test as base,
  evaluate,
  hostPid,
  isAlive,
  NO_SUPERVISOR_PROCESS,
  type ProvisionerOptions,
  type Runner,
  skipIf,
} from "../support/index.js";

export * from "../support/index.js";

/** Nothing is saved unless the test asks for it, so the test knows which snapshots exist. */
export const ON_REQUEST = { snapshot: { debounceMs: 3_600_000 } };

export const CRASHES = '__import__("os")._exit(3)';

interface Fixtures {
  /** The path of a snapshot folder, which does not exist yet. */
  store: string;
  /** Makes a provisioner that keeps its state in `store`, and saves on request. */
  open: (options?: ProvisionerOptions) => IpythonKernelProvisioner;
  /** Disposes of a provisioner, and starts another from what it saved. */
  resume: (previous: IpythonKernelProvisioner, options?: ProvisionerOptions) => Promise<IpythonKernelProvisioner>;
  /** Makes a fork that is disposed when the test ends. */
  fork: (parent: IpythonKernelProvisioner, options?: ForkOptions) => Promise<IpythonKernelProvisioner>;
}

export const test = base.extend<Fixtures>({
  store: ({ dir }, use) => use(join(dir, "state")),
  open: ({ provision, store }, use) => use((options) => provision({ snapshotDir: store, ...ON_REQUEST, ...options })),
  resume: ({ open }, use) =>
    use(async (previous, options) => {
      await previous.dispose();
      const next = open(options);
      await next.ensure();
      return next;
    }),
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

type Losses = readonly { name: string; reason: string }[] | undefined;

export const namesOf = (losses: Losses): string[] | undefined => losses?.map(({ name }) => name).sort();

export const reasonFor = (losses: Losses, name: string): string | undefined =>
  losses?.find((loss) => loss.name === name)?.reason;

export const sorted = (names: readonly string[] | undefined): string[] | undefined => names && [...names].sort();

/** Saves now, in a provisioner that must be keeping state. */
export async function save(python: IpythonKernelProvisioner) {
  const result = await (await python.ensure()).snapshotState();
  if (!result) throw new Error("snapshotState() saved nothing");
  return result;
}

export const isBound = async (python: Runner, name: string): Promise<boolean> =>
  (await evaluate(python, `"${name}" in globals()`)) === "True";

/** Python for bytes that are the same for one seed, and that no store can compress or share with another seed's. */
export const noise = (seed: number | string, bytes: number): string =>
  `__import__("random").Random(${seed}).randbytes(${bytes})`;

/** Python for an object that runs `statement` whenever it is pickled. */
export const whenPickled = (statement: string): string =>
  `type("Awkward", (), {"__reduce__": lambda self: exec(${JSON.stringify(statement)}, {}) or (str, ("loaded",))})()`;

/** Python for an object that runs `statement` whenever it is loaded, and comes back as None. */
export const whenLoaded = (statement: string): string =>
  `type("Awkward", (), {"__reduce__": lambda self: (exec, (${JSON.stringify(statement)}, {}))})()`;

export function filesUnder(folder: string): string[] {
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { recursive: true, encoding: "utf8" })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
    .sort();
}

export const bytesUnder = (folder: string): number =>
  filesUnder(folder).reduce((sum, path) => sum + (statSync(path, { throwIfNoEntry: false })?.size ?? 0), 0);

/** Oldest first. */
export const manifestsOf = (store: string): string[] =>
  filesUnder(join(store, "manifests")).filter((path) => /[\\/]\d+\.json$/.test(path));

/** The newest manifest and its twin. */
export function newestManifest(store: string): [string, string] {
  const path = manifestsOf(store).at(-1);
  if (!path) throw new Error(`There is no manifest in ${store}`);
  return [path, path.replace(/json$/, "twin")];
}

export function chunkHolding(store: string, text: string): string {
  const path = filesUnder(join(store, "chunks")).find((chunk) => readFileSync(chunk).includes(text));
  if (!path) throw new Error(`No chunk holds ${text}`);
  return path;
}

export const editFile = (path: string, from: string, to: string): void =>
  writeFileSync(path, readFileSync(path, "latin1").replace(from, to), "latin1");

export async function supervisorOf(python: Runner, dir: string): Promise<number> {
  skipIf(...NO_SUPERVISOR_PROCESS);
  return hostPid(dir, Number(await evaluate(python, '__import__("os").getppid()')));
}

/** Linux only. */
export const childrenOf = (pid: number): number[] =>
  readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).map(Number).filter(isAlive);
