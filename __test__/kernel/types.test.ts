import { readFileSync } from "node:fs";
import { expect, test } from "vitest";

const declarations = readFileSync(new URL("../../index.d.ts", import.meta.url), "utf8");

test.for([
  "KernelClient",
  "ExecuteOptions",
  "ExecuteResult",
  "HostRequestHandlers",
  "KernelAttachment",
  "KernelDiffDisplay",
  "KernelSentAgentMessage",
  "CapturedKernelLifecycle",
  "KernelBootstrapProgressHandler",
  "PythonSkillRuntimeInfo",
  "RestoreResult",
  "KernelConstructorOptions",
  "KernelExecuteOptions",
  "KernelExecuteResult",
  "KernelError",
  "RestartReason",
  "KernelShutdownResult",
])("a harness can import the type %s", (name) => {
  expect(new RegExp(`^export (declare )?(type|interface|class) ${name}\\b`, "m").test(declarations)).toBe(true);
});
