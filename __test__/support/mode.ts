const MODES = ["local", "sandbox", "launcher"] as const;
const chosen = process.env.IPYTHON_PROVISIONER_TEST_MODE || "local";
const known = MODES.find((mode) => mode === chosen);
if (!known) throw new Error(`IPYTHON_PROVISIONER_TEST_MODE must be one of ${MODES.join(", ")}, but is ${chosen}`);

/** Where the factory's kernels run. */
export const MODE = known;

// What cannot be tested in a mode, each as the arguments of a test's `skip`.
const inMode = (mode: typeof MODE, reason: string) => [MODE === mode, reason] as const;

export const NO_BOOT_GATE = inMode("launcher", "a start elsewhere holds no place at this machine's gate");
export const NO_LOCAL_SEARCH = inMode(
  "launcher",
  "the host's virtual environment and PATH say nothing of the far side",
);
export const NO_CWD_NEEDED = inMode("launcher", "a far side that lacks the cwd stays in its own");
export const OUTPUT_IN_TRANSIT = inMode("launcher", "a pipe's text may still be on its way when the next cell begins");
export const NO_OUTPUT_IN_STORE = inMode(
  "sandbox",
  "cells can read their full output, so it is not in the hidden store",
);
export const NO_START_WITHOUT_TEMP = inMode("sandbox", "it does not start without the folder that it must mount");
