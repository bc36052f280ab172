import { expect } from "vitest";
import { failure, run, writeFile } from "../support/index.js";
import { localProject, test, userEnvironment, versions } from "./support.js";

/** The two ways in which build backends make a project editable: as setuptools does for `src/`, and for other layouts. */
const LINKS = {
  "a folder": "{source}",
  "an import hook":
    "import sys, importlib.machinery as m; sys.meta_path.append(type('Hook', (), dict(find_spec=staticmethod(" +
    "lambda name, *_, m=m: m.PathFinder.find_spec(name, [{source!r}]) if name == 'mine' else None))))",
};

function editableProject(dir: string, link: string): string {
  const project = localProject(dir, "mine", "1.0", "berry", 'cherry; extra == "more"');
  const backend = `
from backend import build_wheel, pathlib, zipfile
def build_editable(folder, config_settings=None, metadata_directory=None):
    file, source = build_wheel(folder), str(pathlib.Path("src").absolute())
    with zipfile.ZipFile(f"{folder}/{file}") as built:
        files = {name: built.read(name) for name in built.namelist() if name != "mine.py"}
    files["mine.pth"] = f"""${link}"""
    files["mine-1.0.dist-info/RECORD"] = "\\n".join(f"{name},," for name in files)
    with zipfile.ZipFile(f"{folder}/{file}", "w") as wheel:
        for name, content in files.items(): wheel.writestr(name, content)
    return file
`;
  writeFile(project, "linking.py", backend);
  writeFile(
    project,
    "pyproject.toml",
    '[build-system]\nrequires = []\nbuild-backend = "linking"\nbackend-path = ["."]',
  );
  writeFile(project, "src/mine.py", 'version = "first"');
  return project;
}

test.for(Object.entries(LINKS))("edits to a project linked by %s take effect", async ([, link], { dir, provision }) => {
  const project = editableProject(dir, link);
  // The interpreter has an ordinary copy too.
  const options = { python: userEnvironment(dir, "--no-deps", project).python, snapshotDir: `${dir}/state` };
  const python = provision(options, project);
  await run(python, "%pip install -e .");
  writeFile(project, "src/mine.py", 'version = "second"');
  expect(await versions(python, "mine", "berry")).toEqual(["second", "1.0"]);
  expect((await run(python, '!python -c "import mine; print(mine.version)"')).stdout).toBe("second\n");

  writeFile(project, "src/mine.py", 'version = "restarted"');
  await (await python.ensure()).restart();
  expect(await versions(python, "mine")).toEqual(["restarted"]);

  await python.dispose();
  writeFile(project, "src/mine.py", 'version = "resumed"');
  expect(await versions(provision(options, project), "mine")).toEqual(["resumed"]);
});

test.for(['!pip install -qe ".[more]"', "%pip install -r all.txt"])(
  "%s takes extras",
  async (code, { dir, provision }) => {
    const project = editableProject(dir, LINKS["a folder"]);
    writeFile(project, "all.txt", "-e .[more]");
    const python = provision({}, project);
    await run(python, code);
    expect(await versions(python, "mine", "cherry")).toEqual(["first", "1.0"]);
  },
);

test("it replaces an ordinary install of the same folder", async ({ dir, provision }) => {
  const python = provision({}, editableProject(dir, LINKS["a folder"]));
  await run(python, "%pip install .\n%pip install -e .");
  expect(await versions(python, "mine")).toEqual(["first"]);
});

test("it needs a folder", async ({ python }) => {
  expect(await failure(python, "%pip install -e absent")).toContain("there is none at absent");
});
