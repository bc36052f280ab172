// Every kernel of a behaviour test is made here, in this process or in a child host.
import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { PYTHON } from "./interpreters.js";
import { MODE } from "./mode.js";

export type ProvisionerOptions = NonNullable<ConstructorParameters<typeof IpythonKernelProvisioner>[1]>;

/** As ssh does, it prints a banner and gives its words to a shell as one line. It stays, as a process of its own. */
const REMOTE_SHELL = [
  "/bin/sh",
  "-c",
  'echo "Welcome to elsewhere"; echo "Last login: never" >&2; /bin/sh -c "$*"',
  "sh",
];

const MODES = { local: {}, sandbox: { sandbox: true }, launcher: { launcher: REMOTE_SHELL } };

/** Laid under each test's own options. Child hosts receive it as JSON. */
export const suiteOptions: ProvisionerOptions = MODES[MODE];

/** Options for a kernel that must read these paths outside its folder. */
export const showing = (...read: string[]): ProvisionerOptions => (MODE === "sandbox" ? { sandbox: { read } } : {});

/** A sandbox cannot tell which interpreter a test's own script will run, so it is told, as a user would tell it. */
const forOwnInterpreter = showing(...[PYTHON, realpathSync(PYTHON)].map((path) => resolve(path, "../..")));

export function createProvisioner(cwd: string, options: ProvisionerOptions = {}): IpythonKernelProvisioner {
  return new IpythonKernelProvisioner(cwd, {
    ...suiteOptions,
    ...("python" in options && forOwnInterpreter),
    ...options,
  });
}

/** The same factory as JavaScript source, for a child host that has imported the class. */
export function factorySource(cwd: string): string {
  const shared = `...${JSON.stringify(suiteOptions)}, ...("python" in options && ${JSON.stringify(forOwnInterpreter)})`;
  return `(options = {}) => new IpythonKernelProvisioner(${JSON.stringify(cwd)}, { ${shared}, ...options })`;
}
