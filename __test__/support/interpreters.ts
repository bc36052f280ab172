import { execFileSync } from "node:child_process";
import { delimiter, join } from "node:path";
import { readLines, writeFile } from "./files.js";
import { MODE } from "./mode.js";
import { IS_WINDOWS, NO_SCRIPT_PROGRAMS } from "./platform.js";
import { skipIf } from "./skip.js";
import { waitUntil } from "./wait.js";

/** The interpreter under test, as an absolute path. The vitest configuration sets it. */
export const PYTHON = `${process.env.IPYTHON_PROVISIONER_PYTHON}`;

/** The first folder of PATH, which the vitest configuration fills. It has no Python. */
const TOOLS = process.env.PATH?.split(delimiter)[0];

/** A PATH with no interpreter but those in `folder`. A sandbox still needs bubblewrap. */
export const pathOf = (folder: string): string => (MODE === "sandbox" ? `${folder}:${TOOLS}` : folder);

/** A shell script that stands where an interpreter should. */
export function fakeInterpreter(dir: string, name: string, script: string): string {
  skipIf(...NO_SCRIPT_PROGRAMS);
  return writeFile(dir, name, `#!/bin/sh\n${script}\n`, 0o755);
}

/** The real interpreter behind a script that records each run and, if `held`, waits for `release()` first. */
export function watchedInterpreter(dir: string, { name = "watched-python", held = false } = {}) {
  const log = join(dir, `${name}.runs`);
  const hold = held ? `while [ -d "${dir}" ] && [ ! -e "${dir}/${name}.go" ]; do sleep 0.02; done` : "";
  const runs = () => readLines(log).map(Number);
  return {
    path: fakeInterpreter(dir, name, `echo $$ >> "${log}"\n${hold}\nexec "${PYTHON}" "$@"`),
    /** The process id of each run so far, as that run sees it. */
    runs,
    spawned: (count = 1) => waitUntil(() => runs().length >= count, `${count} runs of the interpreter`),
    release: () => writeFile(dir, `${name}.go`),
  };
}

const version = execFileSync(PYTHON, ["-c", "import sys; print(sys.version_info[1])"], { encoding: "utf8" });

/** Whether the interpreter under test is Python 3.`minor` or newer. */
export const isPythonFrom = (minor: number): boolean => Number(version) >= minor;

/** The interpreter of the virtual environment at `prefix`. */
export const pythonIn = (prefix: string): string => join(prefix, IS_WINDOWS ? "Scripts/python.exe" : "bin/python");
