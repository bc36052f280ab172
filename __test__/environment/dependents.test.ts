// An install that replaces a package which the interpreter's own packages depend on.
import { execFileSync } from "node:child_process";
import { expect } from "vitest";
import { failure, IS_WINDOWS, type ProvisionerOptions, rejection, run, skipIf } from "../support/index.js";
import { test as base, localProject, UV, userEnvironment, versions, WHEELS } from "./support.js";

const test = base.extend<{ having: (...requirements: string[]) => ProvisionerOptions }>({
  having: ({ dir }, use) =>
    use((...requirements) => {
      const { python } = userEnvironment(dir);
      const flags = ["--quiet", "--no-deps", "--no-index", "--find-links", WHEELS, "--python", python];
      execFileSync(UV, ["pip", "install", ...flags, ...requirements]);
      return { python };
    }),
});

test("a dependent is upgraded along with what it needs, and stays so", async ({ provision, having }) => {
  const kernel = await provision(having("apple==1.0", "tart==1.0")).ensure();
  expect((await run(kernel, "import tart\n%pip install new-pie")).stdout).toMatchInlineSnapshot(`
    "Installed: new-pie
    Also installed, since the interpreter's own would no longer work: tart==2.0
    Already imported in another version, which stays until the kernel restarts: tart
    "
  `);
  expect((await run(kernel, "%pip install berry")).stdout).toBe("Installed: berry\n");
  await kernel.restart();
  expect(await versions(kernel, "apple", "tart")).toEqual(["2.0", "2.0"]);
});

test("a dependent is downgraded along with it, for the packages option too", async ({ provision, having }) => {
  const python = provision({ ...having("apple==2.0", "tart==2.0"), packages: ["apple<2"] });
  expect(await versions(python, "apple", "tart")).toEqual(["1.0", "1.0"]);
});

test("an upgrade is held back for a dependent that has no later version", async ({ provision, having }) => {
  const python = provision(having("apple==1.0", "old-pie", "tart==1.0"));
  expect((await run(python, "%pip install -U apple")).stdout).toContain(
    "Kept to apple<2, which the interpreter's old-pie needs\n",
  );
  expect(await versions(python, "apple", "tart")).toEqual(["1.0", "1.0"]);
});

test("an install is refused, rather than met by an older dependent that sets no bound", async ({
  provision,
  having,
}) => {
  const python = provision(having("apple==1.0", "crumble==2.0"));
  expect(await failure(python, "%pip install berry new-pie")).toMatch(
    /Cannot install berry, new-pie: it would break the interpreter's crumble 2\.0, which needs apple<2.*\n\nhint: /s,
  );
  expect(await versions(python, "apple", "berry")).toEqual(["1.0", null]);
});

test("the user's own project is not replaced by its namesake", async ({ provision, having, dir, index }) => {
  const options = having("apple==1.0", localProject(dir, "tart", "1.0", "apple<2"));
  const { message } = await rejection(provision({ ...options, packages: ["new-pie"] }).ensure());
  expect(message).toContain("it would break the interpreter's tart 1.0");
  expect(index.requests).not.toContain("tart/");
});

test("nor is a release that the index does not have", async ({ provision, having, index }) => {
  index.hidden = ["tart-1.0"];
  expect(await failure(provision(having("apple==1.0", "tart==1.0")), "%pip install new-pie")).toContain("tart 1.0");
});

test("a local project that would break a dependent is treated like a release", async ({ provision, having, dir }) => {
  const packages = [localProject(dir, "apple", "2.0")];
  const python = provision({ ...having("apple==1.0", "tart==1.0"), packages });
  expect(await versions(python, "apple", "tart")).toEqual(["2.0", "2.0"]);
});

test.for([
  ["for another platform, or for an extra", ["apple==1.0", "strudel"], "apple==2.0"],
  ["that the interpreter did not meet before", ["compiled==1.0", "numpy==1.0", "sorbet"], "compiled==2.0"],
] as const)("a requirement %s is no obstacle", async ([, held, wanted], { provision, having }) => {
  skipIf(IS_WINDOWS && held[1] === "strudel", "Windows: it is that other platform");
  const python = provision(having(...held));
  expect((await run(python, `%pip install ${wanted}`)).stdout).toBe(`Installed: ${wanted}\n`);
});

test.for([
  ["NumPy 1 is upgraded", "1.0", "3.0"],
  ["NumPy 2 stays", "2.0", "2.0"],
])("an extension that was built for %s, whatever it declares", async ([, had, expected], { provision, having }) => {
  const python = provision({ ...having("numpy==1.0", `compiled==${had}`), packages: ["numpy>=2"] });
  expect(await versions(python, "compiled")).toEqual([expected]);
});

test("a snapshot's packages come back, though the interpreter has since got one that they break", async ({
  provision,
  having,
  dir,
}) => {
  const options = { ...having("apple==1.0"), snapshotDir: "state" };
  const first = provision(options);
  await run(first, "%pip install new-pie");
  await first.dispose();
  execFileSync(UV, [
    "pip",
    "install",
    "--quiet",
    "--python",
    `${dir}/users-venv`,
    "--no-index",
    "-f",
    WHEELS,
    "old-pie",
  ]);
  const second = provision(options);
  expect([await versions(second, "apple"), second.lastRestore?.failed]).toEqual([["2.0"], []]);
});
