// Every kernel of a behaviour test is made here, in this process or in a child host. To run the suite another way
// (in a sandbox, through a launcher), change `suiteOptions`.
import { IpythonKernelProvisioner } from "ipython-provisioner";

export type ProvisionerOptions = NonNullable<ConstructorParameters<typeof IpythonKernelProvisioner>[1]>;

/** Laid under each test's own options. Child hosts receive it as JSON. */
export const suiteOptions: ProvisionerOptions = {};

export function createProvisioner(cwd: string, options: ProvisionerOptions = {}): IpythonKernelProvisioner {
  return new IpythonKernelProvisioner(cwd, { ...suiteOptions, ...options });
}

/** The same factory as JavaScript source, for a child host that has imported the class. */
export function factorySource(cwd: string): string {
  const shared = JSON.stringify(suiteOptions);
  return `(options) => new IpythonKernelProvisioner(${JSON.stringify(cwd)}, { ...${shared}, ...options })`;
}
