export { KernelBusyAfterInterruptError, KernelStartError } from "./errors.js";
export type { KernelClient, ShutdownOptions } from "./kernel/client.js";
export type { CellLimits, ExecuteOptions, IpythonKernelProvisionerOptions, StreamName } from "./kernel/options.js";
export {
  type CapturedKernelLifecycle,
  IpythonKernelProvisioner,
  type KernelBootstrapProgressHandler,
  type KernelLifecycleState,
} from "./kernel/provisioner.js";
export type {
  CellError,
  CellOutput,
  ExecuteResult,
  KernelExit,
  KernelRestart,
  LostVariable,
  MimeBundle,
} from "./kernel/result.js";
