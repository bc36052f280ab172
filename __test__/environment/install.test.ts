import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, vi } from "vitest";
import {
  evaluate,
  fetchValue,
  py,
  rejection,
  run,
  startCell,
  waitForFile,
  waitUntil,
  writeFile,
} from "../support/index.js";
import { test, userEnvironment, versions, wheelOf } from "./support.js";

describe.for([
  ["a plain kernel", {}],
  ["a kernel with its own environment", { packages: ["cherry"] }],
] as const)("%s", ([, options]) => {
  test("keeps its process and variables, and the interpreter is unchanged", async ({ provision, dir }) => {
    const user = userEnvironment(dir, wheelOf("apple-1.0"));
    const before = user.files();
    const kernel = await provision({ ...options, python: user.python }).ensure();
    const pid = kernel.pid;
    await run(kernel, "total = 7");
    expect(await kernel.install(["new-pie"])).toEqual({ added: ["new-pie"], needsRestart: [] });
    expect(await versions(kernel, "new_pie", "apple")).toEqual(["1.0", "2.0"]);
    expect([kernel.pid, await evaluate(kernel, "total"), user.files()]).toEqual([pid, "7", before]);
  });

  test("passes what it installs on to commands and process pools", async ({ provision }) => {
    const kernel = await provision(options).ensure();
    await kernel.install(["apple==1.0"]);
    await kernel.install(["apple==2.0"]);
    const code = py`
      !apple
      import apple, multiprocessing
      with multiprocessing.get_context("spawn").Pool(1) as pool:
          print(pool.apply(eval, ["__import__('apple').version"]))`;
    expect((await run(kernel, code)).stdout).toBe("apple 2.0\n2.0\n");
  });
});

test("added lists the strings that were not held yet", async ({ provision }) => {
  const kernel = await provision({ packages: ["apple"] }).ensure();
  expect((await kernel.install([" apple", "berry ", "berry"])).added).toEqual(["berry"]);
  expect((await kernel.install(["berry"])).added).toEqual([]);
  expect(await kernel.install([])).toEqual({ added: [], needsRestart: [] });
  expect(await versions(kernel, "apple", "berry")).toEqual(["2.0", "1.0"]);
});

test("a package that failed to import can be imported once it is installed", async ({ python }) => {
  expect((await python.execute("import berry")).error?.ename).toBe("ModuleNotFoundError");
  await (await python.ensure()).install(["berry"]);
  await run(python, "import berry");
});

test("a wheel can be given by its path", async ({ python }) => {
  await (await python.ensure()).install([wheelOf("old_pie-1.0")]);
  expect(await versions(python, "old_pie", "apple")).toEqual(["1.0", "1.0"]);
});

test("a version that an earlier install chose is kept", async ({ python, index }) => {
  const kernel = await python.ensure();
  index.hidden = ["apple-2.0"];
  await kernel.install(["apple"]);
  await run(kernel, "import apple");
  index.hidden = [];
  expect(await kernel.install(["jam"])).toEqual({ added: ["jam"], needsRestart: [] });
  expect((await run(kernel, "!apple")).stdout).toBe("apple 1.0\n");
});

test("a version that the interpreter has is kept, and not fetched again", async ({ provision, dir, index }) => {
  const kernel = await provision({ python: userEnvironment(dir, wheelOf("apple-1.0")).python }).ensure();
  await run(kernel, "import apple");
  expect((await kernel.install(["jam"])).needsRestart).toEqual([]);
  expect(index.requests.filter((path) => path.endsWith(".whl"))).toEqual(["jam-1.0-py3-none-any.whl"]);
});

test("an imported distribution that had to change is named, and stays whole until a restart", async ({ python }) => {
  const kernel = await python.ensure();
  await kernel.install(["apple", "berry"]);
  await run(kernel, "import apple, berry");
  expect((await kernel.install(["old-pie"])).needsRestart).toEqual(["apple"]);
  expect(await evaluate(kernel, "import apple.late\napple.version, apple.late.version")).toBe("('2.0', '2.0')");
  await kernel.restart();
  expect(await versions(kernel, "apple", "berry", "old_pie")).toEqual(["1.0", "1.0", "1.0"]);
});

test("going back to the version that is imported needs no restart", async ({ python }) => {
  const kernel = await python.ensure();
  await kernel.install(["apple==1.0"]);
  await run(kernel, "import apple");
  expect((await kernel.install(["Apple==2.0"])).needsRestart).toEqual(["apple"]);
  expect((await kernel.install(["apple==1.0"])).needsRestart).toEqual([]);
});

test.for<[string, string[], RegExp]>([
  [
    "a misspelt package",
    ["berry", "aple"],
    /^Cannot install berry, aple:\n.*aple.? was not found.*nothing was changed/s,
  ],
  ["a conflict", ["berry", "new-pie"], /^Cannot install berry, new-pie:\n.*apple>=2/s],
  ["bad syntax", ["berry", "apple=1"], /^Cannot install berry, apple=1:\n.*apple=1/s],
  ["an option", ["berry", "-e ."], /^Cannot install "-e \.": it would be read as an option/],
  ["an option on a second line", ["berry\n--no-index"], /would be read as an option/],
  ["an empty string", ["berry", " "], /it is empty/],
])("%s rejects and changes nothing", async ([, packages, message], { provision, dir }) => {
  const user = userEnvironment(dir);
  const before = user.files();
  const kernel = await provision({ python: user.python, packages: ["old-pie"] }).ensure();
  await run(kernel, "total = 7");
  expect((await rejection(kernel.install(packages))).message).toMatch(message);
  expect(await versions(kernel, "apple", "berry")).toEqual(["1.0", null]);
  expect([await evaluate(kernel, "total"), user.files()]).toEqual(["7", before]);
  expect((await kernel.install(["berry"])).added).toEqual(["berry"]);
});

test.for([
  ["resolving", /berry\/$/],
  ["downloading", /\.whl$/],
] as const)("an abort while %s stops uv and changes nothing", async ([, pattern], { python, index, dir }) => {
  vi.stubEnv("XDG_CACHE_HOME", dir);
  const [kernel, held, stop] = [await python.ensure(), index.hold(pattern), new AbortController()];
  await run(kernel, "total = 7");
  const failed = rejection(kernel.install(["berry"], { signal: stop.signal }));
  await held.reached;
  stop.abort();
  expect(await failed).toMatchObject({ name: "AbortError", message: "Python execution aborted" });
  await held.dropped;
  expect([await versions(kernel, "berry"), await evaluate(kernel, "total")]).toEqual([[null], "7"]);
  const cached = () => readdirSync(join(dir, "ipython-provisioner"), { recursive: true, encoding: "utf8" });
  await waitUntil(() => !cached().some((name) => /\.tmp|^layers\//.test(name)), "the drafts to go");
  held.release();
  expect((await kernel.install(["berry"])).added).toEqual(["berry"]);
});

/** Has the kernel interrupt itself when this function next returns, and count that in `interrupts`. */
const interruptAfter = (module: string, name: string) => py`
  import importlib, signal
  module = importlib.import_module("${module}")
  real, interrupts = module.${name}, 0
  def once(*args):
      global interrupts
      module.${name} = real
      value = real(*args)
      interrupts += 1
      signal.raise_signal(signal.SIGINT)
      return value
  module.${name} = once`;

test("an interrupt between the host's answer and the switch leaves nothing for later", async ({ python }) => {
  const kernel = await python.ensure();
  await run(kernel, interruptAfter("_ipython_provisioner.environment.packages", "request"));
  expect((await rejection(kernel.install(["berry"]))).message).toContain("KeyboardInterrupt");
  await kernel.install(["cherry"]);
  expect(await versions(kernel, "berry")).toEqual([null]);
  await kernel.restart();
  expect(await versions(python, "berry", "cherry")).toEqual([null, "1.0"]);
});

test("an interrupt during the switch comes too late to reject the install", async ({ python }) => {
  const kernel = await python.ensure();
  await run(kernel, interruptAfter("site", "addsitedir"));
  expect((await kernel.install(["berry"])).added).toEqual(["berry"]);
  expect([await evaluate(kernel, "interrupts"), await versions(kernel, "berry")]).toEqual(["1", ["1.0"]]);
});

test("an install that another thread's overtakes keeps both packages", async ({ python, index, dir }) => {
  vi.stubEnv("XDG_CACHE_HOME", dir);
  const [kernel, held] = [await python.ensure(), index.hold(/berry.*\.whl$/)];
  const code = py`
    import threading
    def install():
        %pip install berry
    thread = threading.Thread(target=install)
    thread.start()`;
  await run(kernel, code);
  await held.reached;
  await kernel.install(["cherry"]);
  held.release();
  await run(kernel, "thread.join()");
  expect(await versions(kernel, "berry", "cherry")).toEqual(["1.0", "1.0"]);
});

test("an install cannot overrule the packages option", async ({ provision }) => {
  const kernel = await provision({ packages: ["apple==1.0"] }).ensure();
  expect((await rejection(kernel.install(["apple==2.0"]))).message).toContain("apple==1.0");
  expect(await versions(kernel, "apple")).toEqual(["1.0"]);
});

test("an install that is aborted beforehand never starts", async ({ python, index }) => {
  const kernel = await python.ensure();
  expect((await rejection(kernel.install(["berry"], { signal: AbortSignal.abort() }))).name).toBe("AbortError");
  expect([await versions(kernel, "berry"), index.requests]).toEqual([[null], []]);
});

test("a kill during an install rejects it and stops uv", async ({ python, index }) => {
  const held = index.hold(/berry/);
  const failed = rejection((await python.ensure()).install(["berry"]));
  await held.reached;
  await python.kill();
  await Promise.all([failed, held.dropped]);
  expect(await versions(python, "berry")).toEqual([null]);
});

test("an install takes its turn among the cells", async ({ python, dir }) => {
  const kernel = await python.ensure();
  const first = await startCell(kernel, `print("ready")\n${waitForFile("go")}\nimport berry`);
  const [installed, last] = [kernel.install(["berry"]), versions(kernel, "berry")];
  writeFile(dir, "go");
  expect((await first.done).error?.ename).toBe("ModuleNotFoundError");
  expect([(await installed).added, await last]).toEqual([["berry"], ["1.0"]]);
});

test.for([
  ["the same package", "1.0"],
  ["two versions of a package", "2.0"],
])("two kernels install %s at once", async ([, second], { provision, index }) => {
  const kernels = await Promise.all([provision().ensure(), provision().ensure()]);
  const wanted = ["1.0", second];
  const held = index.hold(/apple.*\.whl$/);
  const installs = kernels.map((kernel, at) => kernel.install([`apple==${wanted[at]}`]));
  await held.reached;
  held.release();
  await Promise.all(installs);
  expect((await Promise.all(kernels.map((kernel) => versions(kernel, "apple")))).flat()).toEqual(wanted);
});

test("an abort in one kernel spares another's install of the same package", async ({ provision, index }) => {
  const [one, two] = await Promise.all([provision().ensure(), provision().ensure()]);
  const [held, stop] = [index.hold(/\.whl$/), new AbortController()];
  const failed = rejection(one.install(["berry"], { signal: stop.signal }));
  await held.reached;
  const installed = two.install(["berry"]);
  stop.abort();
  await Promise.all([failed, held.dropped]);
  held.release();
  await installed;
  expect([await versions(one, "berry"), await versions(two, "berry")]).toEqual([[null], ["1.0"]]);
});

test("a module in the working directory still comes before a package", async ({ python, dir }) => {
  writeFile(dir, "berry.py", "version = 'mine'");
  await (await python.ensure()).install(["berry"]);
  expect(await fetchValue(python, "__import__('berry').version")).toBe("mine");
});
