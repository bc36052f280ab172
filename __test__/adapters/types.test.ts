// These are checked by `tsc`, in `npm run lint`.
import type { AgentSession, ExtensionFactory, ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Extension, ToolRegistration } from "@earendil-works/pi-durable";
import type { InferToolInput, InferToolOutput, ToolSet } from "ai";
import type { IpythonKernelProvisioner } from "ipython-provisioner";
import type { PythonTool, PythonToolOutput } from "ipython-provisioner/ai-sdk";
import type pythonExtension from "ipython-provisioner/pi";
import type {
  createDurableCodemodeExtension,
  createDurableCodemodeTool,
  createPythonExtension,
} from "ipython-provisioner/pi";
import { createIpythonTool, createIpythonToolDefinition, type IpythonToolInput } from "ipython-provisioner/tools";
import { expect, expectTypeOf, test } from "vitest";

type AgentTool = AgentSession["agent"]["state"]["tools"][number];

test("the tool definitions are pi's tools, with no cast", () => {
  const definition: ToolDefinition = createIpythonToolDefinition(".");
  const tool: AgentTool = createIpythonTool(".");
  expect([definition.name, tool.name]).toEqual(["ipython", "ipython"]);
});

expectTypeOf<typeof pythonExtension>().toExtend<ExtensionFactory>();
expectTypeOf<ReturnType<typeof createPythonExtension>>().toExtend<ExtensionFactory>();

expectTypeOf<ReturnType<typeof createDurableCodemodeTool>>().toExtend<ToolRegistration>();
expectTypeOf<ReturnType<typeof createDurableCodemodeExtension>>().toExtend<Extension>();

expectTypeOf<{ python: PythonTool }>().toExtend<ToolSet>();
expectTypeOf<InferToolInput<PythonTool>>().toEqualTypeOf<IpythonToolInput>();
expectTypeOf<InferToolOutput<PythonTool>>().toEqualTypeOf<PythonToolOutput>();
expectTypeOf<PythonTool["provisioner"]>().toEqualTypeOf<IpythonKernelProvisioner>();
