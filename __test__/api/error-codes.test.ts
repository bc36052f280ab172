import { readFileSync } from "node:fs";
import { join } from "node:path";
import {
  type ErrorCode,
  IpythonKernelProvisioner,
  KernelStartError,
  PythonKernel,
  PythonKernelManager,
} from "ipython-provisioner";
import { expect } from "vitest";
import { createCodeMode } from "../code-mode/factory.js";
import { rejection, test, writeFile } from "../support/index.js";

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");

test("the reference lists exactly the codes that the type has", () => {
  const declared = /type ErrorCode = (.*);/.exec(read("index.d.ts"))?.[1]?.match(/[A-Z_]+/g) ?? [];
  const section = read("docs/reference.md").split("\n## Errors\n")[1]?.split("\n## ")[0] ?? "";
  expect(declared).toContain("ABORTED");
  expect(section.match(/(?<=^\| `)[A-Z_]+/gm)?.sort()).toEqual(declared.sort());
});

test.for<[ErrorCode, object]>([
  ["PYTHON_NOT_FOUND", { python: "./missing" }],
  ["START_FAILED", { python: process.execPath }],
  ["SANDBOX_FAILED", { sandbox: { read: ["missing"] } }],
  ["BOOTSTRAP_FAILED", { bootstrapCode: "1 / 0" }],
  ["INSTALL_FAILED", { packages: ["--no-index"] }],
  ["STORE_FAILED", { snapshotDir: "file/state" }],
])("a start fails with %s", async ([code, options], { dir }) => {
  writeFile(dir, "file");
  await using python = new IpythonKernelProvisioner(dir, options);
  const error = await rejection(python.ensure());
  expect(error).toBeInstanceOf(KernelStartError);
  expect(error).toMatchObject({ code });
});

test("a provisioner's and its client's errors have codes", async ({ dir }) => {
  let reentry: unknown;
  const python = new IpythonKernelProvisioner(dir, {
    tools: {
      async again() {
        reentry = await rejection(python.execute("1"));
      },
    },
  });
  const client = await python.ensure();
  await python.execute("tool.again()");
  const errors = [
    reentry,
    await rejection(python.execute("1", { timeoutMs: -1 })),
    await rejection(python.execute("#".repeat(17 << 20))),
    await rejection(python.ensure(undefined, AbortSignal.abort())),
    await rejection(client.undo()),
    await rejection(client.install(["--no-index"])),
    await python.dispose().then(() => rejection(python.execute("1"))),
    await rejection(python.exportNotebook()),
  ];
  expect(errors.map((error) => (error as { code: string }).code)).toEqual([
    "REENTRANT_CALL",
    "INVALID_ARGUMENT",
    "CODE_TOO_LARGE",
    "ABORTED",
    "NO_CHECKPOINT",
    "INSTALL_FAILED",
    "DISPOSED",
    "DISPOSED",
  ]);
});

test("a managed cell's error says why it stopped", async ({ dir }) => {
  await using manager = new PythonKernelManager({ cwd: dir });
  const kernel = await manager.get("ada");
  await expect(kernel.execute("1", { signal: AbortSignal.abort() })).rejects.toMatchObject({ code: "ABORTED" });
  await expect(kernel.execute("import os; os._exit(1)")).rejects.toMatchObject({ code: "KERNEL_DIED" });
});

test("a PythonKernel refuses a second call with a code", async ({ dir }) => {
  const kernel = new PythonKernel({ cwd: dir });
  const first = kernel.execute({ code: "1" });
  await expect(kernel.execute({ code: "2" })).rejects.toMatchObject({ code: "CALL_IN_PROGRESS" });
  await first;
  await kernel.shutdown();
});

test("code mode tells a journal that fails from an interpreter that is missing", async ({ dir }) => {
  await using unopened = createCodeMode(dir, { journal: dir });
  await expect(unopened.run("1")).rejects.toMatchObject({ code: "JOURNAL_FAILED" });
  await using noPython = createCodeMode(dir, { python: join(dir, "missing") });
  await expect(noPython.run("1", { language: "python" })).rejects.toMatchObject({ code: "PYTHON_NOT_FOUND" });
});

test("code mode's errors have codes", async ({ dir }) => {
  const codeMode = createCodeMode(dir, { journal: join(dir, "journal") });
  await expect(codeMode.resume("unknown")).rejects.toMatchObject({ code: "NO_SUCH_RUN" });
  await expect(codeMode.fork("a", "b", { before: "unknown" })).rejects.toMatchObject({ code: "NO_SUCH_RUN" });
  await codeMode.fork("a", "b");
  await expect(codeMode.fork("a", "b")).rejects.toMatchObject({ code: "CONVERSATION_EXISTS" });
  // A script that could end might do so before the request to suspend it arrives.
  await expect(codeMode.run("for (;;);", { suspend: AbortSignal.abort() })).rejects.toMatchObject({
    code: "RUN_SUSPENDED",
  });
  await codeMode.close();
  await expect(codeMode.pending()).rejects.toMatchObject({ code: "DISPOSED" });
});
