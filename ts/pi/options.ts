import * as check from "../checks.js";
import { createIpythonTool } from "../tools/ipython.js";
import type { IpythonToolOptions } from "../tools/ipython-types.js";

/** The options of the `ipython` tool, for each conversation's kernel. `history` is on by default. */
export interface PythonExtensionOptions extends Omit<IpythonToolOptions, "provisioner" | "snapshotDir" | "sessionId"> {
  /** Where conversations keep their state: `ipython/` beside pi's session files by default. */
  snapshotRoot?: string | undefined;
  /** Whether cells can call pi's other tools as `tool.NAME(...)`. True by default. */
  harnessTools?: boolean | undefined;
}

const shared = check.absent(
  "left out, since each conversation has its own kernel and state. `snapshotRoot` says where they are kept",
);

const checkOwn = check.optionsOf<Record<"snapshotRoot" | "harnessTools" | "snapshotDir" | "provisioner", unknown>>({
  snapshotRoot: check.path,
  harnessTools: check.boolean,
  snapshotDir: shared,
  provisioner: shared,
});

/** Checks the options, and fills in the defaults. */
export function settle(options: PythonExtensionOptions): PythonExtensionOptions {
  checkOwn(options, "options");
  // This checks the rest, and starts nothing.
  createIpythonTool(".", options);
  return { ...options, history: options.history ?? true, harnessTools: options.harnessTools ?? true };
}
