// Puts a whole table of values through the pickles of one kernel, since a start and a save for each row would take minutes.
import type { IpythonKernelProvisioner } from "ipython-provisioner";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  createProvisioner,
  makeTempDir,
  ON_REQUEST,
  type ProvisionerOptions,
  removeDir,
  run,
  TIED,
} from "./support.js";

/** What is kept, a cell that makes it, and a cell that raises unless it came back. Rows share one namespace. */
export type Row = [what: string, make: string, check: string];

type Provision = (options?: ProvisionerOptions) => IpythonKernelProvisioner;
type Fill = (python: IpythonKernelProvisioner) => Promise<IpythonKernelProvisioner>;

const DELETES_EVERYTHING = '[globals().pop(name) for name in list(globals()) if not name.startswith("__")];';

const routes = {
  async "a resume"(provision: Provision, fill: Fill) {
    const first = await fill(provision());
    await first.dispose();
    return provision();
  },
  async "a fork"(provision: Provision, fill: Fill) {
    return (await fill(provision())).fork();
  },
  async "an undo"(provision: Provision, fill: Fill) {
    const python = await fill(provision());
    const cell = await python.execute(`${DELETES_EVERYTHING}\n1 / 0`, { rollbackOnError: true });
    expect(cell).toMatchObject({ error: { ename: "ZeroDivisionError" }, rolledBack: true });
    return python;
  },
};

export function describeRoundTrips(imports: string, rows: Row[], through: (keyof typeof routes)[]): void {
  describe.for(through)("%s brings back", (route) => {
    const made: IpythonKernelProvisioner[] = [];
    let dir: string;
    let python: IpythonKernelProvisioner;

    beforeAll(async () => {
      dir = makeTempDir();
      const provision = () => {
        const provisioner = createProvisioner(dir, { snapshotDir: `${dir}/state`, ...ON_REQUEST, ...TIED });
        made.push(provisioner);
        return provisioner;
      };
      python = await routes[route](provision, async (first) => {
        for (const code of [imports, ...rows.map(([, make]) => make)]) await run(first, code);
        return first;
      });
      made.push(python);
      await python.ensure();
    }, 90_000);

    afterAll(async () => {
      await Promise.all(made.map((provisioner) => provisioner.dispose({ snapshot: false })));
      removeDir(dir);
    });

    test("every name", () => expect(python.lastRestore?.failed ?? []).toEqual([]));

    test.for(rows)("%s", async ([, , check]) => {
      await run(python, check);
    });
  });
}
