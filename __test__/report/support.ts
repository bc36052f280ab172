import { readFileSync } from "node:fs";
import { type ExecuteOptions, type ExecuteResult, formatForModel } from "ipython-provisioner";
import { afterAll, beforeAll } from "vitest";
import { createProvisioner, makeTempDir, type Runner, removeDir, run } from "../support/index.js";

/** One kernel for the tests of a file or a `describe`. */
export function sharedKernel(setup = "") {
  const dir = makeTempDir();
  const python = createProvisioner(dir);
  beforeAll(() => run(python, setup));
  afterAll(async () => {
    await python.dispose();
    removeDir(dir);
  });
  return { python, dir };
}

export const textOf = async (python: Runner, code: string, options?: ExecuteOptions): Promise<string> =>
  formatForModel(await python.execute(code, { reportChanges: true, ...options })).text;

/** For a kernel that other tests have used. */
export const withoutCellNumbers = (text: string): string => text.replace(/cell \d+/g, "cell N");

export const withoutFrameCounts = (text: string): string => text.replace(/\(\d+ library frames?/g, "(N library frames");

/** All of the files that a text's markers name. */
export const filesNamedIn = (text: string): string =>
  [...text.matchAll(/full output: (.+?) \.\.\.\]/g)].map(([, path]) => readFileSync(`${path}`, "utf8")).join("\n");

/** The lists that are not empty, as in `added a; changed b c`. */
export const summaryOf = ({ changes }: ExecuteResult): string =>
  Object.entries<string[]>({ ...(changes ?? { missing: ["changes"] }) })
    .flatMap(([kind, names]) => (names.length > 0 ? [`${kind} ${names.join(" ")}`] : []))
    .join("; ");

export const changesBy = async (python: Runner, code: string): Promise<string> =>
  summaryOf(await python.execute(code, { reportChanges: true }));
