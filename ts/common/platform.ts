// The little that TypeScript needs to know about the operating system. The rest is in `src/sys/`.

import { basename, join } from "node:path";

/** Whether a kernel's memory can be measured on this machine. */
export const CAN_LIMIT_MEMORY = process.platform === "linux" || process.platform === "win32";

export const CAN_LIMIT_PROCESSES = process.platform === "linux";

/** Whether `program` is a path. A bare name is looked for on PATH. */
export const isPath = (program: string): boolean => basename(program) !== program;

/** The interpreter of the virtual environment at `prefix`. */
export const pythonIn = (prefix: string): string =>
  join(prefix, process.platform === "win32" ? "Scripts/python.exe" : "bin/python");
