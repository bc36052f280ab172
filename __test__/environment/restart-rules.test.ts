import type { KernelExecuteOptions, PythonKernel, RestartReason } from "ipython-provisioner";
import { expect } from "vitest";
import { PYTHON, waitUntilGone } from "../support/index.js";
import { MINOR_VERSION, OWN_VERSION, otherPython, test, versionOf } from "./support.js";

type Asked = Omit<KernelExecuteOptions, "code">;

/** Makes a call, and gives what it reported together with what its cell found. */
async function probe(kernel: PythonKernel, asked: Asked = {}) {
  const names = '["apple", "berry", "cherry"]';
  const facts = `[${MINOR_VERSION}, [it for it in ${names} if __import__("importlib.util").util.find_spec(it)]]`;
  const result = await kernel.execute({ ...asked, code: `print(__import__("json").dumps(${facts}))` });
  expect(result.error).toBeNull();
  const [version, has] = JSON.parse(result.stdout);
  const { restarted, restartReason: reason, addedPackages: added, variables } = result;
  return { restarted, reason, added, variables, version, has };
}

const CRASH = { code: "__import__('os')._exit(1)" };

// The kernel holds apple. A call with new packages asks for berry alone.
const RULES: [state: string, packages: string, interpreter: string, reset: boolean, RestartReason | undefined][] = [
  ["alive", "no", "same", false, undefined],
  ["alive", "new", "same", false, "packages"],
  ["alive", "no", "pythonVersion", false, "pythonVersion"],
  ["alive", "new", "pythonVersion", false, "pythonVersion"],
  ["alive", "no", "pythonExecutable", false, "pythonExecutable"],
  ["alive", "new", "pythonExecutable", false, "pythonExecutable"],
  ["crashed", "no", "same", false, "crash"],
  ["crashed", "new", "same", false, "crash"],
  ["crashed", "no", "pythonVersion", false, "pythonVersion"],
  ["crashed", "new", "pythonVersion", false, "pythonVersion"],
  ["crashed", "no", "pythonExecutable", false, "pythonExecutable"],
  ["crashed", "new", "pythonExecutable", false, "pythonExecutable"],
];
const WITH_RESET: typeof RULES = RULES.map(([state, packages, python]) => [state, packages, python, true, "reset"]);

test.for([...RULES, ...WITH_RESET])(
  "%s, %s packages, interpreter %s, reset %s: the reason is %s",
  async ([state, packages, interpreter, reset, reason], { pythonKernel, skip }) => {
    const other = interpreter === "same" ? undefined : otherPython(skip);
    const kernel = pythonKernel();
    await kernel.execute({ code: "total = 7", packages: ["apple"] });
    if (state === "crashed") await kernel.execute(CRASH);
    const asked = packages === "new" ? ["berry"] : [];
    const choice = other && { [interpreter]: interpreter === "pythonVersion" ? other.version : other.path };
    expect(await probe(kernel, { packages: asked, reset, ...choice })).toEqual({
      restarted: reason !== undefined,
      reason,
      added: reset ? [] : asked,
      variables: reason ? [] : ["total"],
      version: other?.version ?? OWN_VERSION,
      has: reset ? asked : ["apple", ...asked],
    });
  },
);

const REUSED = { restarted: false, reason: undefined, added: [] };

test.for([false, true])("a first start reports nothing, with reset %s", async (reset, { pythonKernel }) => {
  expect(await probe(pythonKernel(), { packages: ["apple"], reset })).toMatchObject({ ...REUSED, has: ["apple"] });
});

test("requirements are compared trimmed and without repeats", async ({ pythonKernel }) => {
  const kernel = pythonKernel();
  await probe(kernel, { packages: [" apple", "berry"] });
  expect(await probe(kernel, { packages: ["apple ", "apple"] })).toMatchObject({ ...REUSED, has: ["apple", "berry"] });
  expect((await probe(kernel, { packages: ["cherry", " cherry", "berry"] })).added).toEqual(["cherry"]);
});

test("a restart ends the old process", async ({ pythonKernel }) => {
  const kernel = pythonKernel();
  const { displays } = await kernel.execute({ code: "__import__('os').getpid()" });
  await probe(kernel, { reset: true });
  await waitUntilGone(Number(displays[0]));
});

test("pythonVersion beats pythonExecutable, and holds while it is left out", async ({ pythonKernel, skip }) => {
  const [{ version }, kernel] = [otherPython(skip), pythonKernel()];
  expect(await probe(kernel, { pythonVersion: version, pythonExecutable: PYTHON })).toMatchObject({ version });
  expect(await probe(kernel, { pythonVersion: version })).toMatchObject(REUSED);
  expect(await probe(kernel)).toMatchObject(REUSED);
  expect(await probe(kernel, { reset: true })).toMatchObject({ reason: "reset", version });
});

test("with keepState, new packages are installed live and outlast a crash", async ({ pythonKernel }) => {
  const kernel = pythonKernel(true);
  await kernel.execute({ code: "total = 7" });
  const live = { restarted: false, added: ["berry"], variables: ["total"], has: ["berry"] };
  expect(await probe(kernel, { packages: ["berry"] })).toMatchObject(live);
  expect(await probe(kernel, { packages: ["berry"] })).toMatchObject(REUSED);
  await kernel.execute(CRASH);
  expect(await probe(kernel, { packages: ["apple"] })).toMatchObject({ reason: "crash", has: ["apple", "berry"] });
});

test("with keepState, stderr names a package that is imported in its old version", async ({ pythonKernel }) => {
  const kernel = pythonKernel(true);
  await kernel.execute({ code: versionOf("apple"), packages: ["apple"] });
  const { stderr } = await kernel.execute({ code: "", packages: ["old-pie"] });
  expect(stderr).toBe("[Already imported in another version, which stays until a reset: apple]\n");
});

test.for<[string, Asked, string, boolean?]>([
  ["a misspelt package", { packages: ["berry", "aple"] }, "Cannot install"],
  ["a misspelt package, with keepState", { packages: ["berry", "aple"] }, "Cannot install", true],
  ["a misspelt package, with reset", { packages: ["berry", "aple"], reset: true }, "Cannot install"],
  ["a conflict with an earlier call", { packages: ["apple==2.0"] }, "apple==1.0"],
  ["a conflict with an earlier call, with keepState", { packages: ["apple==2.0"] }, "apple==1.0", true],
  ["an option", { packages: ["--help"] }, "it would be read as an option"],
  ["a version that cannot be had", { pythonVersion: "3.99" }, "Cannot create a Python 3.99 environment"],
  ["a missing interpreter", { pythonExecutable: "./absent" }, "Python not found at"],
])("%s is a StartupError that the kernel survives", async ([, asked, words, keepState], { pythonKernel }) => {
  const kernel = pythonKernel(keepState);
  await kernel.execute({ code: "total = 7", packages: ["apple==1.0"] });
  expect(await kernel.execute({ ...asked, code: "ran = True" })).toMatchObject({
    exitCode: 1,
    error: { name: "StartupError", value: expect.stringContaining(words) },
    stderr: expect.stringContaining(words),
    restarted: false,
    addedPackages: [],
    cancelled: false,
    kernelKilled: false,
  });
  expect(await probe(kernel)).toMatchObject({ ...REUSED, variables: ["total"], has: ["apple"] });
});

test.for([
  ["before the first start", false, undefined],
  ["after a crash", true, "crash"],
] as const)("a failed start %s leaves no kernel, and is forgotten", async ([, crashes, reason], { pythonKernel }) => {
  const kernel = pythonKernel();
  if (crashes) await kernel.execute(CRASH);
  const failed = await kernel.execute({ code: "", packages: ["aple"] });
  expect(failed).toMatchObject({ exitCode: 1, kernelKilled: true, restarted: false, variables: [] });
  expect(await probe(kernel)).toMatchObject({ reason, added: [] });
});

test.for([false, true])(
  "an abort during an install spares the kernel, with keepState %s",
  async (keep, { pythonKernel, index }) => {
    const [kernel, held, stop] = [pythonKernel(keep), index.hold(/berry/), new AbortController()];
    await kernel.execute({ code: "total = 7" });
    const call = kernel.execute({ code: "ran = True", packages: ["berry"], signal: stop.signal });
    await held.reached;
    stop.abort();
    expect(await call).toMatchObject({ exitCode: 130, cancelled: true, kernelKilled: false, addedPackages: [] });
    expect(await probe(kernel)).toMatchObject({ ...REUSED, variables: ["total"], has: [] });
  },
);

test("after a shutdown, the next call is a first start", async ({ pythonKernel }) => {
  const kernel = pythonKernel();
  await kernel.execute({ code: "total = 7", packages: ["apple"] });
  await kernel.shutdown();
  expect(await probe(kernel, { packages: ["berry"] })).toMatchObject({ ...REUSED, variables: [], has: ["berry"] });
});
