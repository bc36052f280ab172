// Projects and wheels on the disk, whose content changes while their name does not.
import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { PYTHON, removeDir, run, writeFile } from "../support/index.js";
import { localProject, test, unspaced, versions, wheelOf } from "./support.js";

test("a project is built again after an edit", async ({ provision, dir }) => {
  const project = localProject(dir, "mine", "1.0");
  const python = provision({}, project);
  await run(python, "%pip install .");
  writeFile(project, "code.txt", 'version = "edited"');
  expect((await run(python, "%pip install .")).stdout).toBe(`Installed: ${project}\n`);
  expect(await versions(python, "mine")).toEqual(["edited"]);
});

test("a dependency that was added outside of pyproject.toml is installed", async ({ provision, dir }) => {
  const project = localProject(dir, "mine", "1.0");
  await provision({ packages: [project] }).ensure();
  writeFile(project, "about.txt", "mine\n1.0\nberry");
  expect(await versions(provision({ packages: [project] }), "berry")).toEqual(["1.0"]);
});

test("an imported project needs a restart once it is edited, and not before", async ({ python, dir }) => {
  const [kernel, project] = [await python.ensure(), localProject(dir, "mine", "1.0")];
  await kernel.install([project]);
  await run(kernel, "import mine");
  expect((await kernel.install([project])).needsRestart).toEqual([]);
  writeFile(project, "code.txt", 'version = "edited"');
  expect((await kernel.install([project])).needsRestart).toEqual(["mine"]);
  await kernel.restart();
  expect(await versions(kernel, "mine")).toEqual(["edited"]);
});

test("a restart keeps a project whose folder has gone", async ({ python, dir }) => {
  const [kernel, project] = [await python.ensure(), localProject(dir, "mine", "1.0")];
  await kernel.install([project]);
  removeDir(project);
  await kernel.restart();
  expect(await versions(kernel, "mine")).toEqual(["1.0"]);
});

test("a wheel replaces an earlier one of its package", async ({ python }) => {
  const kernel = await python.ensure();
  for (const release of ["apple-1.0", "apple-2.0"]) await kernel.install([wheelOf(release)]);
  expect(await versions(kernel, "apple")).toEqual(["2.0"]);
});

test("a wheel that is rebuilt in a folder of wheels is installed anew", async ({ provision, dir }) => {
  const [project, wheels] = [localProject(dir, "mine", "1.0"), join(dir, "wheels")];
  mkdirSync(wheels);
  for (const build of ["first", "second"]) {
    writeFile(project, "code.txt", `version = "${build}"`);
    execFileSync(PYTHON, ["-c", 'import backend; backend.build_wheel("../wheels")'], { cwd: project });
    expect(
      await versions(provision({ packages: ["mine"], env: { PIP_FIND_LINKS: unspaced(dir, wheels) } }), "mine"),
    ).toEqual([build]);
  }
});
