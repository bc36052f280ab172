export {
  type DockerOptions,
  docker,
  type KubernetesOptions,
  kubernetes,
  type SlurmOptions,
  type SshOptions,
  slurm,
  ssh,
} from "./confinement/launchers.js";
export type { ConfinementOptions, Launcher, ResourceLimits, SandboxOptions } from "./confinement/options.js";
export type { EnvironmentOptions, InstallOptions, InstallResult } from "./environment/options.js";
export { PythonKernel } from "./environment/python-kernel.js";
export type {
  KernelConstructorOptions,
  KernelError,
  KernelExecuteOptions,
  KernelExecuteResult,
  KernelShutdownResult,
} from "./environment/python-kernel-types.js";
export type { RestartReason } from "./environment/restart-rules.js";
export { KernelBusyAfterInterruptError, KernelStartError } from "./errors.js";
export type { NativeRecoveryRunner } from "./host/calls.js";
export type {
  HostOptions,
  HostRequestContext,
  HostRequestHandler,
  HostRequestHandlers,
  HostRequestPayload,
  KernelTool,
  KernelToolFunction,
} from "./host/handlers.js";
export { type McpClient, mcpHandlers } from "./host/mcp.js";
export { buildRlmBootstrapCode, type PythonSkillRuntimeInfo } from "./host/skills.js";
export type { KernelClient, ShutdownOptions } from "./kernel/client.js";
export type {
  CellLimits,
  ExecuteOptions,
  ForkOptions,
  IpythonKernelProvisionerOptions,
  StreamName,
} from "./kernel/options.js";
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
} from "./kernel/result.js";
export type { ManagedExecuteOptions, ManagedKernel } from "./manager/conversation.js";
export {
  PythonKernelManager,
  type PythonKernelManagerOptions,
  pythonKernels,
} from "./manager/manager.js";
export { CellStoppedError, type ManagedOutput, type ManagedResult } from "./manager/results.js";
export type { ManagedKernelOptions } from "./manager/setup.js";
export type { ImageBlock } from "./output/blocks.js";
export type {
  DisplayOutput,
  KernelAttachment,
  KernelDiffDisplay,
  KernelEvent,
  KernelSentAgentMessage,
  KernelStatusEvent,
  MimeBundle,
} from "./output/rich.js";
export { type FormatOptions, type FormattedResult, formatForModel } from "./report/format.js";
export type { CellChanges, Notebook, VariableInfo } from "./report/types.js";
export type { SnapshotOptions, StateOptions } from "./snapshot/options.js";
export type { Checkpoint, LostVariable, RestoreResult, SnapshotResult, UndoResult } from "./snapshot/results.js";
