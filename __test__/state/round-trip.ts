// Puts a whole table of values through the pickles of one kernel, since a start and a save for each row would take minutes.
import type { IpythonKernelProvisioner } from "ipython-provisioner";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { IS_WINE } from "../support/index.js";
import {
  createProvisioner,
  makeTempDir,
  ON_REQUEST,
  type ProvisionerOptions,
  removeDir,
  run,
  type Skip,
  TIED,
  WITHOUT_COPIES,
} from "./support.js";

/** It only ends a hang. */
const SET_UP_TIMEOUT_MS = IS_WINE ? 270_000 : 90_000;

/** What is kept, a cell that makes it, and a cell that raises unless it came back. Rows share one namespace. */
export type Row = [what: string, make: string, check: string, unless?: Skip];

type Provision = (options?: ProvisionerOptions) => IpythonKernelProvisioner;
type Fill = (python: IpythonKernelProvisioner) => Promise<IpythonKernelProvisioner>;

const DELETES_EVERYTHING = '[globals().pop(name) for name in list(globals()) if not name.startswith("__")];';

const IDENTITIES = '{(name, id(value)) for name, value in globals().items() if not name.startswith("_")}';

const routes = {
  async "a resume"(provision: Provision, fill: Fill) {
    const first = await fill(provision());
    await first.dispose();
    return provision();
  },
  async "a fork"(provision: Provision, fill: Fill) {
    return (await fill(provision())).fork();
  },
  "an undo": (provision: Provision, fill: Fill) => undo(provision(), fill),
  "an undo without frozen copies": (provision: Provision, fill: Fill) => undo(provision(WITHOUT_COPIES), fill),
  /** What was restored must itself be saved well. */
  async "two resumes"(provision: Provision, fill: Fill) {
    await (await fill(provision())).dispose();
    const second = provision();
    await run(second, "pass");
    await second.dispose();
    return provision();
  },
};

export const EVERY_WAY: (keyof typeof routes)[] = ["two resumes", "an undo", "an undo without frozen copies"];

async function undo(python: IpythonKernelProvisioner, fill: Fill) {
  await fill(python);
  // A value whose pickle differed from one save to the next would be replaced by any undo.
  await run(python, `__import__("sys").before = ${IDENTITIES}`);
  await python.execute("1 / 0", { rollbackOnError: true });
  await run(python, `assert not (replaced := ${IDENTITIES} - __import__("sys").before), replaced\ndel replaced`);
  const cell = await python.execute(`${DELETES_EVERYTHING}\n1 / 0`, { rollbackOnError: true });
  expect(cell).toMatchObject({ error: { ename: "ZeroDivisionError" }, rolledBack: true });
  return python;
}

export function describeRoundTrips(imports: string, rows: Row[], through: (keyof typeof routes)[]): void {
  describe.for(through)("%s brings back", (route) => {
    const made: IpythonKernelProvisioner[] = [];
    let dir: string;
    let python: IpythonKernelProvisioner;

    beforeAll(async () => {
      dir = makeTempDir();
      const provision: Provision = (options) => {
        const provisioner = createProvisioner(dir, { snapshotDir: `${dir}/state`, ...ON_REQUEST, ...TIED, ...options });
        made.push(provisioner);
        return provisioner;
      };
      python = await routes[route](provision, async (first) => {
        await run(first, imports);
        for (const [, make, , unless] of rows) if (!unless?.[0]) await run(first, make);
        return first;
      });
      made.push(python);
      await python.ensure();
    }, SET_UP_TIMEOUT_MS);

    afterAll(async () => {
      await Promise.all(made.map((provisioner) => provisioner.dispose({ snapshot: false })));
      removeDir(dir);
    });

    test("every name", () => expect(python.lastRestore?.failed ?? []).toEqual([]));

    test.for(rows)("%s", async ([, , check, unless], { skip }) => {
      if (unless) skip(...unless);
      await run(python, check);
    });
  });
}
