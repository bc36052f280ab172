import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as check from "../common/checks.js";
import { invalid } from "../common/errors.js";
import {
  type IpythonKernelProvisionerOptions,
  kernelOptionsOf,
  limitChecks,
  provisionerChecks,
  provisionerOptionsIn,
} from "../kernel/options.js";
import { cwdOf, IpythonKernelProvisioner, optionsOf } from "../kernel/provisioner.js";
import { formatChecks } from "../report/format.js";
import { rlmToolChecks } from "../rlm/tool.js";
import type { IpythonToolOptions } from "./ipython-types.js";

type Options = IpythonToolOptions & { cwd?: string | undefined };

export const ipythonChecks: check.Checks<IpythonToolOptions> = {
  ...provisionerChecks,
  provisioner: check.expecting("an IpythonKernelProvisioner", (value) => value instanceof IpythonKernelProvisioner),
  ...formatChecks,
  ...rlmToolChecks,
};

const checkOptions = kernelOptionsOf<Options>({ ...ipythonChecks, cwd: check.path });

const OFF: IpythonKernelProvisionerOptions = { sandbox: false, history: false };

/** Checks the `ipython` tool's options, and gives the provisioner that they name or describe. */
export function provisionerFor(cwd: string, options: Options): IpythonKernelProvisioner {
  checkOptions(options, "options");
  const { provisioner } = options;
  if (!provisioner) return new IpythonKernelProvisioner(cwd, options);

  // The tool can set a cell's limits. The rest were fixed when the provisioner was made, and can only be repeated.
  const fixed: Options = { ...OFF, ...optionsOf(provisioner), cwd: cwdOf(provisioner) };
  const given = { ...provisionerOptionsIn(options), cwd: options.cwd && resolve(options.cwd) };
  for (const [key, value] of Object.entries(given)) {
    if (value === undefined || key in limitChecks || isDeepStrictEqual(value, fixed[key as keyof Options])) continue;
    throw invalid(
      key,
      "the `provisioner` was not made with this value, so it would have no effect",
      "give it to `new IpythonKernelProvisioner()`, or leave `provisioner` out",
    );
  }
  return provisioner;
}
