// The virtual environment that is found in a project, with no interpreter named and no environment active.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, realpathSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { PythonKernelManager } from "ipython-provisioner";
import { createExecutePythonTool, createIpythonTool } from "ipython-provisioner/tools";
import { beforeEach, describe, expect, vi } from "vitest";
import { command } from "../cli/support.js";
import { hasBubblewrap } from "../confinement/bubblewrap.js";
import {
  fetchValue,
  IS_WINDOWS,
  IS_WINE,
  PYTHON,
  pythonIn,
  type Runner,
  readLines,
  removeDir,
  run,
  writeFile,
} from "../support/index.js";
import { OWN_VERSION, test, UV, versions } from "./support.js";

const BASE = realpathSync(PYTHON);

beforeEach(() => {
  for (const name of ["IPYTHON_PROVISIONER_PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX"]) vi.stubEnv(name, undefined);
});

/** A literal for a `.pth` file, which some Pythons read in the machine's code page. */
const ascii = (path: string) => `bytes.fromhex("${Buffer.from(path).toString("hex")}").decode()`;

/** Makes an environment that alone has the module `own`, and in which every start of Python adds a line to `runs`. */
function environment(folder: string, name = ".venv") {
  const prefix = join(folder, name);
  execFileSync(UV, ["venv", "--quiet", "--no-project", "--python", BASE, prefix]);
  const [site, log] = [
    join(prefix, IS_WINDOWS ? "Lib" : `lib/python${OWN_VERSION}`, "site-packages"),
    join(prefix, "runs"),
  ];
  writeFile(site, "own.py", 'version = "own"');
  writeFile(
    site,
    "log.pth",
    `import os; os.access(${ascii(prefix)}, os.W_OK) and print("run", file=open(${ascii(log)}, "a"))`,
  );
  return { prefix, python: pythonIn(prefix), runs: () => readLines(log).length };
}

function folder(...parts: string[]): string {
  mkdirSync(join(...parts), { recursive: true });
  return join(...parts);
}

const prefixOf = (python: Runner) => fetchValue<string>(python, '__import__("sys").prefix');

describe("the search", () => {
  test.for<[string, string, string[], boolean]>([
    ["in cwd", "a/b/.venv", [], true],
    ["named venv", "a/b/venv", [], true],
    ["above cwd", ".venv", [], true],
    ["at the root of the repository", ".venv", [".git", "a/pyproject.toml"], true],
    ["above the repository", ".venv", ["a/.git"], false],
    ["above the project", ".venv", ["a/pyproject.toml"], false],
  ])("an environment %s", async ([, place, marks, isUsed], { dir, provision }) => {
    const { prefix } = environment(dir, place);
    for (const mark of marks) writeFile(dir, mark);
    expect((await prefixOf(provision({}, folder(dir, "a/b")))) === prefix).toBe(isUsed);
  });

  test("it does not reach the home folder", async ({ dir, provision }) => {
    const { prefix } = environment(dir);
    for (const name of ["HOME", "USERPROFILE"]) vi.stubEnv(name, dir);
    vi.stubEnv("PATH", `${dirname(BASE)}${delimiter}${process.env.PATH}`);
    expect(await prefixOf(provision({}, folder(dir, "data")))).not.toBe(prefix);
  });

  test("the nearest that can run a kernel wins", async ({ dir, provision }) => {
    const [, near] = [environment(dir), environment(dir, "a/.venv")];
    writeFile(environment(dir, "a/b/.venv").prefix, "pyvenv.cfg", "version = 3.8.18");
    symlinkSync("/no/such/python", join(folder(dir, "a/b/venv/bin"), "python"));
    writeFile(dir, "a/b/venv/pyvenv.cfg");
    expect(await prefixOf(provision({}, join(dir, "a/b")))).toBe(near.prefix);
  });

  test.for(["VIRTUAL_ENV", "CONDA_PREFIX"])("an active %s wins", async (variable, { dir, provision }) => {
    const [found, active] = [environment(dir), environment(dir, "active")];
    vi.stubEnv(variable, active.prefix);
    expect([await prefixOf(provision()), found.runs()]).toEqual([active.prefix, 0]);
  });
});

test.for([{}, { packages: ["berry"] }])("cells and commands use it, with %j", async (options, { dir, provision }) => {
  const [name, script] = IS_WINDOWS ? ["Scripts/pytest.cmd", "@echo ours"] : ["bin/pytest", "#!/bin/sh\necho ours\n"];
  writeFile(environment(dir).prefix, name, script, 0o755);
  const python = provision(options);
  const cell = await run(python, 'import own\n!pytest\n!python -c "import own; print(own.version)"');
  expect(cell.stdout).toBe("ours\nown\n");
});

describe("nothing of it runs before the first cell", () => {
  test("in a prewarm, even if it appears while the start is held back", async ({ dir, provision }) => {
    let open = () => {};
    const python = provision({ packages: ["berry"], readyGate: new Promise<void>((resolve) => (open = resolve)) });
    python.prewarm();
    const found = environment(dir);
    open();
    await expect.poll(() => python.captureKernelState().snapshot.state).toBe("shutdown");
    expect(found.runs()).toBe(0);
    expect(await versions(python, "own", "berry")).toEqual(["own", "1.0"]);
  });

  test("in a manager's spares", async ({ dir }) => {
    const [found, other] = [environment(dir, "project/.venv"), folder(dir, "other")];
    await using manager = new PythonKernelManager({ cwd: join(dir, "project"), spares: 1 });
    await manager.get("elsewhere", { cwd: other });
    expect(found.runs()).toBe(0);
    expect((await (await manager.get("here")).execute("import own")).ok).toBe(true);
  });

  test("in doctor, which names it", async ({ dir }) => {
    const found = environment(dir);
    expect((await command(dir, ["doctor"])).stdout).toContain(`the project's own, at ${found.python}`);
    expect(found.runs()).toBe(0);
  });
});

describe.skipIf(!hasBubblewrap)("with a sandbox", () => {
  test.for(["", "inner"])("it runs only inside, from the folder %j", async (inner, { dir, provision }) => {
    const { prefix, python: program } = environment(dir, "project/.venv");
    // Only the host can write there.
    const mark = join(dir, "ran-on-host");
    const script = `#!/bin/sh\n[ -e "${dir}/host" ] && touch "${mark}"\nexec "${program}3" "$@"\n`;
    writeFile(dir, "host");
    for (const name of [program, `${program}3`]) removeDir(name);
    symlinkSync(BASE, `${program}3`);
    writeFile(prefix, "bin/python", script, 0o755);
    const python = provision({ sandbox: true }, folder(dir, "project", inner));
    await run(python, "%pip install berry");
    expect([await versions(python, "own", "berry"), existsSync(mark)]).toEqual([["own", "1.0"], false]);
  });
});

describe.for(["an environment", "none"])("a kernel that began with %s keeps to that", (began) => {
  /** Returns the working directory, and a function that makes a nearer environment appear. */
  function project(dir: string) {
    if (began !== "none") environment(dir);
    const cwd = folder(dir, "inner");
    return { cwd, addNearer: () => environment(cwd) };
  }

  test("through a restart, a fork and a resume", async ({ dir, provision }) => {
    const { cwd, addNearer } = project(dir);
    const options = { snapshotDir: join(dir, "state") };
    const python = provision(options, cwd);
    const prefix = await prefixOf(python);
    const nearer = addNearer();
    await (await python.ensure()).restart();
    await using fork = await python.fork({ cwd: folder(cwd, "deeper") });
    expect([await prefixOf(python), await prefixOf(fork)]).toEqual([prefix, prefix]);
    await python.dispose();
    expect([await prefixOf(provision(options, cwd)), nearer.runs()]).toEqual([prefix, 0]);
  });

  test("through a restart for packages", async ({ dir }) => {
    const { cwd, addNearer } = project(dir);
    await using tool = createExecutePythonTool({ cwd });
    await tool.execute("1", { code: "1" });
    const nearer = addNearer();
    const { isError } = await tool.execute("2", { code: "import berry, own", packages: ["berry"] });
    expect([isError, nearer.runs()]).toEqual([began === "none", 0]);
  });
});

test("a conversation that began with it active is resumed in it", async ({ dir, provision }) => {
  const [{ prefix }, snapshotDir] = [environment(dir), join(dir, "state")];
  const first = provision({ snapshotDir, env: { VIRTUAL_ENV: prefix } });
  await run(first, "total = 7");
  await first.dispose();
  expect(await prefixOf(provision({ snapshotDir }))).toBe(prefix);
});

test("a tool's first reply names it, and no later one does", async ({ dir }) => {
  const found = environment(dir);
  await using tool = createIpythonTool(dir);
  const say = async (code: string) => (await tool.execute("call", { code })).content;
  const first = await say("import platform\nprint(platform.python_version())");
  const version = execFileSync(BASE, ["-V"], { encoding: "utf8" }).trim().split(" ")[1];
  const shell = IS_WINE ? ". Shell commands run in cmd" : "";
  expect(first).toEqual([
    { type: "text", text: `[Python ${version} at ${found.python}, in ${dir}${shell}]\n${version}` },
  ]);
  expect(await say("1")).toEqual([{ type: "text", text: "1" }]);
});
