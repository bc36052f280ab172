import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { KernelStartError } from "ipython-provisioner";
import { expect } from "vitest";
import {
  evaluate,
  failure,
  fakeInterpreter,
  fetchValue,
  PYTHON,
  rejection,
  run,
  stubTemp,
  waitUntil,
  writeFile,
} from "../support/index.js";
import { MINOR_VERSION, OWN_VERSION, otherPython, test, userEnvironment, versions, wheelOf } from "./support.js";

test("a kernel starts with its packages and their dependencies", async ({ provision }) => {
  const python = provision({ packages: ["old-pie", " berry "] });
  expect(await versions(python, "old_pie", "apple", "berry", "cherry")).toEqual(["1.0", "1.0", "1.0", null]);
});

test("packages go in front of the interpreter's own, which stay visible and unchanged", async ({ provision, dir }) => {
  const user = userEnvironment(dir, wheelOf("apple-1.0"), wheelOf("berry-1.0"));
  const before = user.files();
  const python = provision({ python: user.python, packages: ["apple==2.0"] });
  expect(await versions(python, "apple", "berry")).toEqual(["2.0", "1.0"]);
  expect(user.files()).toEqual(before);
});

test("pythonVersion gives that Python, in place of `python` and its packages", async ({ provision, dir, skip }) => {
  const { version } = otherPython(skip);
  const user = userEnvironment(dir, wheelOf("berry-1.0"));
  const python = provision({ python: user.python, pythonVersion: version, packages: ["apple"] });
  expect(await fetchValue(python, MINOR_VERSION)).toBe(version);
  expect(await versions(python, "apple", "berry")).toEqual(["2.0", null]);
});

test("pythonVersion is found behind a version manager's shim that fails, and its Python 2", async ({
  provision,
  dir,
  skip,
}) => {
  const { path, version } = otherPython(skip);
  fakeInterpreter(dir, `manager/shims/python${version}`, "exit 127");
  mkdirSync(join(dir, "manager/versions/x/bin"), { recursive: true });
  symlinkSync(path, join(dir, "manager/versions/x/bin/python3"));
  fakeInterpreter(dir, "manager/versions/2.7.18/bin/python", 'echo "Unknown option: -I" >&2; exit 2');
  const env = { PATH: `${dir}/manager/shims:${process.env.PATH?.split(":")[0]}`, HOME: dir };
  expect(await fetchValue(provision({ pythonVersion: version, env }), MINOR_VERSION)).toBe(version);
});

test("a version that cannot be had fails the start, in uv's words", async ({ provision }) => {
  const error = await rejection(provision({ pythonVersion: "3.99" }).ensure());
  expect(error).toBeInstanceOf(KernelStartError);
  expect(error.message).toMatch(/^Cannot create a Python 3\.99 environment:\n.*No interpreter found.*\n\nhint: /s);
});

test.for<[string, string[], RegExp]>([
  ["a misspelt package", ["aple"], /^Cannot install aple:\n.*aple.? was not found/s],
  ["a conflict", ["old-pie", "new-pie"], /^Cannot install old-pie, new-pie:\n.*apple<2.*\n\nhint: /s],
  ["an option", ["--help"], /^Cannot install "--help": it would be read as an option/],
])("%s fails the start", async ([, packages, message], { provision }) => {
  const python = provision({ packages });
  const error = await rejection(python.ensure());
  expect(error).toBeInstanceOf(KernelStartError);
  expect(error.message).toMatch(message);
  expect(python.hasRunningKernel).toBe(false);
});

test.for([{ packages: "apple" }, { packages: [1] }, { pythonVersion: 3.1 }, { pythonVersion: "--help" }])(
  "the constructor refuses %j",
  (options, { provision }) => {
    expect(() => provision(options as never)).toThrow(Object.keys(options)[0]);
  },
);

test("onProgress hears each step", async ({ provision }) => {
  const heard: string[] = [];
  await provision({ packages: ["jam"] }).ensure((line) => heard.push(line));
  expect(heard).toEqual([
    "Starting Python kernel...",
    "Creating a Python environment...",
    "Resolving jam...",
    "Installing apple==2.0, jam==1.0...",
    "Preparing Python runtime...",
  ]);
});

test("a second kernel with the same packages asks the index nothing", async ({ provision, index }) => {
  await provision({ packages: ["jam"] }).ensure();
  index.requests.length = 0;
  expect(await versions(provision({ packages: ["jam"] }), "jam")).toEqual(["1.0"]);
  expect(index.requests).toEqual([]);
});

test("a second kernel with the same interpreter and packages does not run uv", async ({ provision }) => {
  await provision({ packages: ["jam"] }).ensure();
  expect(await versions(provision({ packages: ["jam"], uvPath: "/bin/false" }), "jam")).toEqual(["1.0"]);
});

test("a script that stands for an interpreter is asked again at each start", async ({ provision, dir, skip }) => {
  const other = otherPython(skip);
  const python = fakeInterpreter(dir, "bin/shim", 'exec "$CHOSEN" "$@"');
  const versionWith = (CHOSEN: string) =>
    fetchValue(provision({ python, packages: ["berry"], env: { CHOSEN, UV_NO_CACHE: "1" } }), MINOR_VERSION);
  expect([await versionWith(PYTHON), await versionWith(other.path)]).toEqual([OWN_VERSION, other.version]);
});

test("an install may take longer than startupTimeoutMs", async ({ provision, index }) => {
  const held = index.hold(/apple/);
  const started = provision({ packages: ["apple"], startupTimeoutMs: 2000 }).ensure();
  await held.reached;
  setTimeout(held.release, 2100);
  expect(await versions(await started, "apple")).toEqual(["2.0"]);
});

test.for(["abort", "kill", "dispose"] as const)(
  "%s during a start stops uv and leaves no temporary file",
  async (how, { provision, index, dir }) => {
    stubTemp(dirname(writeFile(dir, "tmp/mark")));
    const [held, stop, python] = [index.hold(/\.whl$/), new AbortController(), provision({ packages: ["apple"] })];
    const failed = rejection(python.ensure(undefined, stop.signal));
    await held.reached;
    await (how === "abort" ? stop.abort() : python[how]());
    await Promise.all([failed, held.dropped]);
    await python.dispose();
    await waitUntil(() => readdirSync(join(dir, "tmp")).every((name) => /^mark$|\.lock$/.test(name)));
  },
);

test("uv does not outlive a host that is killed", async ({ startHost, index }) => {
  const held = index.hold(/apple/);
  const host = startHost('await provision({ packages: ["apple"] }).ensure();');
  await held.reached;
  await host.stop();
  await held.dropped;
});

test("commands and child interpreters have the packages, also from the cache", async ({ provision }) => {
  const first = provision({ packages: ["apple"] });
  await first.ensure();
  await first.dispose();
  const cell = await run(provision({ packages: ["apple"] }), '!apple\n!python -I -c "import apple; apple.main()"');
  expect(cell.stdout).toBe("apple 2.0\napple 2.0\n");
});

test("what a cell installs with uv itself stays out of other kernels and the user's interpreter", async ({
  provision,
  dir,
}) => {
  const user = userEnvironment(dir);
  const before = user.files();
  const [python, next] = [
    provision({ python: user.python, packages: ["apple"] }),
    provision({ python: user.python, packages: ["apple"] }),
  ];
  await run(python, "!uv pip install --quiet berry");
  expect([await versions(python, "berry"), await versions(next, "berry"), user.files()]).toEqual([
    ["1.0"],
    [null],
    before,
  ]);
});

function skill(dir: string, name: string, dependency: string) {
  writeFile(
    dir,
    `${name}/pyproject.toml`,
    `[project]\nname = "${name}"\nversion = "1"\ndependencies = ["${dependency}"]`,
  );
  writeFile(dir, `${name}/src/${name}/__init__.py`, `import ${dependency}\ndef run(): return ${dependency}.version`);
  return { name, importName: name, packagePath: name };
}

test.for([{ packages: ["cherry"] }, { pythonVersion: OWN_VERSION }])(
  "a skill's dependencies are installed with %j",
  async (options, { provision, dir }) => {
    const python = provision({ ...options, pythonSkills: [skill(dir, "baker", "berry")] });
    expect(await evaluate(python, "await baker()")).toBe("'1.0'");
  },
);

test("a skill whose dependencies cannot be had fails alone", async ({ provision, dir }) => {
  const pythonSkills = [skill(dir, "broken", "aple"), skill(dir, "baker", "berry")];
  const python = provision({ packages: ["cherry"], pythonSkills });
  expect(await evaluate(python, "await baker()")).toBe("'1.0'");
  expect(await failure(python, "await broken()")).toContain("aple");
});

test("a kernel without an environment of its own installs nothing for skills", async ({ provision, dir, index }) => {
  const python = provision({ pythonSkills: [skill(dir, "baker", "berry")] });
  expect(await failure(python, "await baker()")).toContain("berry");
  expect(index.requests).toEqual([]);
});
