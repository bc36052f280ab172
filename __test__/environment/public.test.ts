// These use the machine's own index, and packages that others have published.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, vi } from "vitest";
import { evaluate, fetchValue, NO_CERTIFICATES, run, skipIf, test, writeFile } from "../support/index.js";
import { MINOR_VERSION, OWN_VERSION, otherPython, userEnvironment } from "./support.js";

beforeEach(() => skipIf(...NO_CERTIFICATES));

const ESCAPES = "import markupsafe._speedups\nstr(markupsafe.escape('<'))";

test("each of two Pythons gets its own build of a compiled package", async ({ provision, skip }) => {
  for (const pythonVersion of [OWN_VERSION, otherPython(skip).version]) {
    const python = provision({ pythonVersion, packages: ["markupsafe==3.0.3"] });
    expect([await fetchValue(python, MINOR_VERSION), await evaluate(python, ESCAPES)]).toEqual([
      pythonVersion,
      "'&lt;'",
    ]);
  }
});

test("a single-module package that is imported is named when it changes", async ({ python }) => {
  const kernel = await python.ensure();
  await run(kernel, "%pip install six==1.15.0\nimport six");
  expect(await kernel.install(["six==1.16.0"])).toEqual({ added: ["six==1.16.0"], needsRestart: ["six"] });
});

test("setuptools builds a project without a module that was deleted from it", async ({ python, dir }) => {
  writeFile(dir, "lib/setup.py", 'import setuptools\nsetuptools.setup(name="lib", version="1", packages=["own"])');
  writeFile(dir, "lib/own/__init__.py");
  writeFile(dir, "lib/own/old.py");
  await run(python, "%pip install ./lib\n!mv lib/own/old.py lib/own/new.py\n%pip install ./lib");
  const modules = "import own, pkgutil\n[module.name for module in pkgutil.iter_modules(own.__path__)]";
  expect([await evaluate(python, modules), existsSync(join(dir, "lib/build"))]).toEqual(["['new']", false]);
});

/** Settings that would have pip put uv somewhere else, or refuse to. */
const ELSEWHERE = { PIP_USER: "1", PIP_PREFIX: "prefix", PIP_ROOT: "root", PIP_REQUIRE_VIRTUALENV: "1" };

test("with no uv, pip fetches it once, into the cache", { timeout: 120_000 }, async ({ provision, dir }) => {
  const user = userEnvironment(dir);
  const before = user.files();
  vi.stubEnv("XDG_CACHE_HOME", join(dir, "cache"));
  const heard: string[] = [];
  for (const _ of ["first", "second"]) {
    const python = provision({
      python: user.python,
      packages: ["six==1.16.0"],
      env: { PATH: dir, HOME: dir, ...ELSEWHERE },
    });
    await python.ensure((line) => heard.push(line));
    expect(await evaluate(python, "import six\nsix.__version__")).toBe("'1.16.0'");
  }
  expect([heard.filter((line) => line.includes("uv")), user.files()]).toEqual([["Installing uv..."], before]);
});
