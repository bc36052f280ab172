import type { IpythonKernelProvisioner } from "ipython-provisioner";
import { test as base } from "vitest";
import { createProvisioner, type ProvisionerOptions } from "./factory.js";
import { makeTempDir, removeDir } from "./files.js";
import { Host, type HostOptions } from "./host.js";
import { inTime } from "./wait.js";

interface Fixtures {
  /** An empty folder, and the working directory of the test's kernels. */
  dir: string;
  /** Makes a provisioner that is disposed when the test ends. */
  provision: (options?: ProvisionerOptions, cwd?: string) => IpythonKernelProvisioner;
  /** A provisioner with default options, not yet started. */
  python: IpythonKernelProvisioner;
  /** Runs a script in a child host that is ended with the test. */
  startHost: (script: string, options?: HostOptions) => Host;
}

export const test = base.extend<Fixtures>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern
  dir: async ({}, use) => {
    const dir = makeTempDir();
    await use(dir);
    removeDir(dir);
  },
  provision: async ({ dir }, use) => {
    const made: IpythonKernelProvisioner[] = [];
    await use((options, cwd = dir) => {
      const provisioner = createProvisioner(cwd, options);
      made.push(provisioner);
      return provisioner;
    });
    await inTime(Promise.all(made.map((provisioner) => provisioner.dispose({ snapshot: false }))), "dispose()");
  },
  python: ({ provision }, use) => use(provision()),
  startHost: async ({ dir }, use) => {
    const hosts: Host[] = [];
    await use((script, options) => {
      const host = new Host(dir, script, options);
      hosts.push(host);
      return host;
    });
    await inTime(Promise.all(hosts.map((host) => host.stop())), "the end of a host");
  },
});
