import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { KernelStartError } from "ipython-provisioner";
import { expect } from "vitest";
import {
  evaluate,
  fakeInterpreter,
  isAliveIn,
  lines,
  MODE,
  NO_CWD_NEEDED,
  NO_SYMLINKS,
  pathOf,
  rejection,
  skipIf,
  test,
  waitUntil,
  watchedInterpreter,
  writeFile,
} from "../support/index.js";

async function startFailure(start: Promise<unknown>) {
  const error = await rejection(start);
  expect(error).toBeInstanceOf(KernelStartError);
  return { message: error.message, hint: /^hint: (.+)$/m.exec(error.message)?.[1] ?? "no hint" };
}

const danglingLink = (dir: string) => {
  skipIf(...NO_SYMLINKS);
  symlinkSync(join(dir, "removed"), join(dir, "linked-python"));
  return join(dir, "linked-python");
};

test.for<[string, (dir: string) => string, RegExp]>([
  ["a missing file", (dir) => join(dir, "absent", "python"), /no such file|not exist|not found|missing/i],
  ["a name that is not on PATH", () => "python-that-is-not-installed", /PATH/],
  ["a link to a missing file", danglingLink, /link/],
  ["a file that is not executable", (dir) => writeFile(dir, "plain.exe"), /permission|executable|bad exe/i],
  ["a folder", (dir) => dir, /folder|directory|permission|executable/i],
])("an interpreter that is %s is named with the cause and a remedy", async ([, make, cause], { dir, provision }) => {
  const python = make(dir);
  const { message, hint } = await startFailure(provision({ python }).ensure());
  expect(message).toContain(python);
  expect(message).toMatch(cause);
  expect(hint).toContain("`python`");
});

test("a machine with no Python is told to install one", async ({ dir, startHost }) => {
  const script = `
    delete process.env.IPYTHON_PROVISIONER_PYTHON;
    delete process.env.VIRTUAL_ENV;
    await provision().ensure().catch((error) => report(error.message));
  `;
  const message = await startHost(script, { env: { PATH: pathOf(dir) } }).next();
  expect(message).toContain("PATH");
  expect(message).toMatch(/^hint: .*install/im);
});

test("a Python that is too old is told its version and the oldest that works", async ({ dir, provision }) => {
  const pretendToBeOld = lines(
    "import collections, sys",
    'Version = collections.namedtuple("Version", "major minor micro releaselevel serial")',
    'sys.version_info, sys.hexversion, sys.version = Version(3, 8, 10, "final", 0), 0x03080AF0, "3.8.10 (default)"',
  );
  writeFile(dir, "site/sitecustomize.py", pretendToBeOld);
  const { message, hint } = await startFailure(provision({ env: { PYTHONPATH: join(dir, "site") } }).ensure());
  expect(message).toContain("3.8");
  expect(message).toContain("3.10");
  expect(hint).toContain("`python`");
  expect(hint?.includes("`pythonVersion`")).toBe(MODE !== "launcher");
});

test.for<[string, (dir: string) => string]>([
  ["missing", (dir) => join(dir, "absent")],
  ["a file", (dir) => writeFile(dir, "plain")],
])("a cwd that is %s is blamed, and not the interpreter", async ([, make], { dir, provision, skip }) => {
  skip(...NO_CWD_NEEDED);
  const cwd = make(dir);
  const { message, hint } = await startFailure(provision({}, cwd).ensure());
  expect(message).toContain(cwd);
  expect(message).toMatch(/working directory|cwd/);
  expect(hint).toMatch(/create|cwd|directory|folder/);
});

test("an interpreter that exits is quoted by the end of its stderr", async ({ dir, provision }) => {
  const python = fakeInterpreter(dir, "broken", 'seq 100000 >&2\necho "libpython is missing" >&2\nexit 47');
  const { message } = await startFailure(provision({ python }).ensure());
  expect(message).toContain("libpython is missing");
  expect(message).toMatch(/(code|status) 47/);
  expect(message.length).toBeLessThan(20_000);
});

test("an interpreter that never answers is gone by the time the start rejects", async ({ dir, provision }) => {
  const python = fakeInterpreter(dir, "silent", `echo $$ > "${dir}/pid"\necho "still loading" >&2\nexec sleep 120`);
  const { message } = await startFailure(provision({ python, startupTimeoutMs: 1000 }).ensure());
  expect(isAliveIn(dir, Number(readFileSync(join(dir, "pid"), "utf8")))).toBe(false);
  expect(message).toContain("startupTimeoutMs");
  expect(message).toContain("still loading");
});

test("startupTimeoutMs does not cover bootstrapCode", async ({ provision }) => {
  const python = provision({ startupTimeoutMs: 4000, bootstrapCode: "import time\ntime.sleep(4.2)\nslept = True" });
  expect(await evaluate(python, "slept")).toBe("True");
});

test("failing bootstrapCode fails the start with its traceback and leaves no process", async ({ dir, provision }) => {
  const python = provision({
    bootstrapCode: lines(
      "import os, pathlib",
      'pathlib.Path("pid").write_text(str(os.getpid()))',
      "def configure(): return {}['token']",
      "configure()",
    ),
  });
  const { message } = await startFailure(python.ensure());
  expect(isAliveIn(dir, Number(readFileSync(join(dir, "pid"), "utf8")))).toBe(false);
  expect(message).toContain("def configure(): return {}['token']");
  expect(message).toContain("KeyError: 'token'");
  expect([python.manager, python.hasRunningKernel]).toEqual([undefined, false]);
});

test("bootstrapCode that ends the process fails the start once, without a loop", async ({ dir, provision }) => {
  const interpreter = watchedInterpreter(dir);
  const python = provision({ python: interpreter.path, bootstrapCode: "import os\nos._exit(47)" });
  expect((await startFailure(python.execute("1"))).message).toContain("47");
  expect(interpreter.runs()).toHaveLength(1);
});

test("every caller of a failed start is rejected", async ({ dir, provision }) => {
  const python = provision({ python: join(dir, "absent") });
  const errors = await Promise.all([python.ensure(), python.execute("1"), python.ensure()].map(rejection));
  expect(errors.map((error) => error instanceof KernelStartError)).toEqual([true, true, true]);
});

test("a failed start is forgotten", async ({ dir, provision }) => {
  const python = provision({ python: join(dir, "later") });
  await startFailure(python.ensure());
  watchedInterpreter(dir, { name: "later" });
  expect(await evaluate(python, "1 + 1")).toBe("2");
});

test("a failed prewarm surfaces on the next ensure", async ({ dir, provision }) => {
  const python = provision({ python: join(dir, "absent") });
  python.prewarm();
  await waitUntil(() => python.captureKernelState().snapshot.state !== "provisioning");
  expect((await startFailure(python.ensure())).message).toContain(join(dir, "absent"));
});
