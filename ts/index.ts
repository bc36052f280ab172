export type { ImageBlock } from "./common/blocks.js";
export type { ErrorCode } from "./common/error-codes.js";
export { KernelBusyAfterInterruptError, KernelStartError } from "./common/errors.js";
export type { FileChange, UndoneFiles } from "./files/changes.js";
export type { FileContent, FileEntry, KernelFiles, WriteOptions } from "./files/files.js";
export type { InstallApprover } from "./host/approval.js";
export type {
  HostOptions,
  HostRequestContext,
  HostRequestHandler,
  HostRequestHandlers,
  HostRequestPayload,
  KernelTool,
  KernelToolContext,
  KernelToolFunction,
} from "./host/handlers.js";
export { type McpClient, mcpHandlers } from "./host/mcp.js";
export type { PythonSkillRuntimeInfo } from "./host/skills.js";
export type { KernelClient, ShutdownOptions } from "./kernel/client.js";
export type { ConfinementOptions, Launcher, ResourceLimits, SandboxOptions } from "./kernel/confinement.js";
export type { KernelDiagnostics } from "./kernel/diagnostics.js";
export type { CellChanges, Notebook, VariableInfo } from "./kernel/inspection.js";
export type {
  CellLimits,
  ExecuteOptions,
  ForkOptions,
  IpythonKernelProvisionerOptions,
  StreamName,
} from "./kernel/options.js";
export type {
  DisplayOutput,
  KernelAttachment,
  KernelEvent,
  KernelStatusEvent,
  MimeBundle,
} from "./kernel/outputs.js";
export type { EnvironmentOptions, InstallOptions, InstallResult } from "./kernel/packages.js";
export {
  type CapturedKernelLifecycle,
  IpythonKernelProvisioner,
  type KernelBootstrapProgressHandler,
  type KernelLifecycleState,
} from "./kernel/provisioner.js";
export type {
  CellError,
  CellOutput,
  CellUsage,
  ExecuteResult,
  KernelExit,
  KernelRestart,
} from "./kernel/result.js";
export type { SnapshotOptions, StateOptions } from "./kernel/state-options.js";
export type {
  Checkpoint,
  Exactness,
  LostVariable,
  RestoreResult,
  SnapshotResult,
  UndoResult,
} from "./kernel/state-results.js";
export {
  type DockerOptions,
  docker,
  type KubernetesOptions,
  kubernetes,
  type SlurmOptions,
  type SshOptions,
  slurm,
  ssh,
} from "./launchers/commands.js";
export type { ManagedExecuteOptions, ManagedKernel } from "./manager/managed-kernel.js";
export { type ConversationInfo, type ManagerStats, PythonKernelManager, pythonKernels } from "./manager/manager.js";
export type { PythonKernelManagerOptions } from "./manager/options.js";
export { CellStoppedError, type ManagedOutput, type ManagedResult } from "./manager/results.js";
export type { ConversationOptions, ManagedKernelOptions } from "./manager/setup.js";
export { PythonKernel } from "./python-kernel/python-kernel.js";
export type { RestartReason } from "./python-kernel/restart-rules.js";
export type {
  KernelConstructorOptions,
  KernelError,
  KernelExecuteOptions,
  KernelExecuteResult,
  KernelShutdownResult,
} from "./python-kernel/types.js";
export { type FormatOptions, type FormattedResult, formatForModel } from "./report/format.js";
export { buildRlmBootstrapCode } from "./rlm/bootstrap.js";
export type { RlmCellOptions, RlmCellResult } from "./rlm/cell.js";
export type { KernelDiffDisplay, KernelSentAgentMessage } from "./rlm/emitted.js";
export type { NativeRecoveryRunner } from "./rlm/recovery.js";
export type { GetOptions, KernelValues, SetOptions } from "./values/options.js";
