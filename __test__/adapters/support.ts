import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { writeFile } from "../support/index.js";

const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);

/** Both frameworks need Node 22.19, or a Bun that stands for it. */
export const frameworksRun = major > 22 || (major === 22 && minor >= 19);

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

export const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

export const PLOTS = "import matplotlib.pyplot as plt\nplt.figure(figsize=(2, 1.5))\nplt.plot([1, 3, 2]);";

/** Shows an image without the second that matplotlib takes to import. */
export const SHOWS_IMAGE = `import base64
class Picture:
    def _repr_png_(self): return base64.b64decode("${PNG}")
display(Picture())`;

/** Prints a line, and a second once the test has written the file `go`; then ends once it has written `end`. */
export const PRINTS_IN_STEPS = `import os, time
for line, file in [("one", "go"), ("two", "end")]:
    print(line)
    while not os.path.exists(file): time.sleep(0.005)`;

export const SPINS = 'print("spinning")\nimport time\nwhile True: time.sleep(0.01)';

export const FLOODS = "for n in range(20_000): print(n, 'x' * 1000)\nprint('the answer')";

export const isPng = (base64: unknown): boolean => String(base64).startsWith("iVBORw0KGgo");

/** Makes `dir` a project that has installed this package and the frameworks. */
export function installInto(dir: string): void {
  writeFile(dir, "node_modules/.keep");
  symlinkSync(ROOT, join(dir, "node_modules/ipython-provisioner"));
  for (const name of ["ai", "@earendil-works"]) {
    symlinkSync(join(ROOT, "node_modules", name), join(dir, "node_modules", name));
  }
}

/** Keeps pi off the network and out of the real home. */
export const piEnvironment = (dir: string) => ({ PI_OFFLINE: "1", PI_CODING_AGENT_DIR: join(dir, "agent"), HOME: dir });
