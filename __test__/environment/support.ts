import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { PythonKernel } from "ipython-provisioner";
import { afterEach, vi } from "vitest";
import { test as base, fetchValue, IS_WINDOWS, PYTHON, pythonIn, type Runner, writeFile } from "../support/index.js";
import { PackageIndex } from "./package-index.js";

export { WHEELS, wheelOf } from "./package-index.js";

const fromRoot = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export const UV = fromRoot(IS_WINDOWS ? ".cache/uv/Scripts/uv.exe" : ".cache/uv/bin/uv");

afterEach(() => void vi.unstubAllEnvs());

interface Fixtures {
  /** The only index of the test's kernels. The machine's own settings are put aside. */
  index: PackageIndex;
  /** Makes a `PythonKernel` that is shut down when the test ends. */
  pythonKernel: (keepState?: boolean) => PythonKernel;
}

export const test = base.extend<Fixtures>({
  index: [
    // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern
    async ({}, use) => {
      const index = new PackageIndex();
      await index.listen();
      for (const name of Object.keys(process.env)) if (/^(PIP|UV)_/.test(name)) vi.stubEnv(name, undefined);
      const settings = { UV_PYTHON_DOWNLOADS: "never", UV_NO_CONFIG: "1", UV_HTTP_RETRIES: "0", NO_PROXY: "127.0.0.1" };
      for (const [name, value] of Object.entries(settings)) vi.stubEnv(name, value);
      vi.stubEnv("PIP_CONFIG_FILE", IS_WINDOWS ? "nul" : "/dev/null");
      vi.stubEnv("UV_DEFAULT_INDEX", index.url);
      await use(index);
      index.close();
    },
    { auto: true },
  ],
  pythonKernel: async ({ dir }, use) => {
    const made: PythonKernel[] = [];
    await use((keepState) => {
      const kernel = new PythonKernel({ cwd: dir, keepState });
      made.push(kernel);
      return kernel;
    });
    await Promise.all(made.map((kernel) => kernel.shutdown()));
  },
});

/** Python for the version of one of the tests' distributions, or None if it cannot be imported. */
export const versionOf = (name: string): string =>
  `(__import__("importlib.util").util.find_spec("${name}") and __import__("${name}").version)`;

export const versions = (python: Runner, ...names: string[]) =>
  fetchValue<(string | null)[]>(python, `[${names.map(versionOf).join(", ")}]`);

/** For a variable of pip's that is split at spaces. `dir` is the kernel's folder. */
export const unspaced = (dir: string, path: string): string => (path.includes(" ") ? relative(dir, path) || "." : path);

/** Markers that hold on this system, and that do not. */
export const [HERE, ELSEWHERE] = ["==", "!="].map((operator) => `os_name ${operator} '${IS_WINDOWS ? "nt" : "posix"}'`);

export const MINOR_VERSION = '"%d.%d" % __import__("sys").version_info[:2]';

const minorVersionOf = (python: string) =>
  execFileSync(python, ["-c", `print(${MINOR_VERSION})`])
    .toString()
    .trim();

export const OWN_VERSION = minorVersionOf(PYTHON);

function findOtherPython() {
  const homes = [fromRoot(".cache/tools"), join(process.env.PYENV_ROOT ?? join(homedir(), ".pyenv"), "versions")];
  const prefixes = homes.filter(existsSync).flatMap((home) => readdirSync(home).map((name) => join(home, name)));
  for (const bin of [...prefixes, "/usr/local", "/usr"].map((prefix) => join(prefix, "bin")).filter(existsSync)) {
    const name = readdirSync(bin).find((it) => /^python3\.[1-9]\d$/.test(it) && it !== `python${OWN_VERSION}`);
    if (name) return { bin, path: join(bin, name), version: name.slice("python".length) };
  }
  return undefined;
}

const other = findOtherPython();

/** An interpreter of another minor version, which uv can find for the rest of the test. Else the test is skipped. */
export function otherPython(skip: (reason: string) => never) {
  if (!other) return skip(`this machine has no supported Python but ${OWN_VERSION}`);
  vi.stubEnv("PATH", `${process.env.PATH}${delimiter}${other.bin}`);
  return other;
}

const BACKEND = `
import pathlib, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    name, version, *needs = pathlib.Path("about.txt").read_text().splitlines()
    info, file = f"{name}-{version}.dist-info", f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{file}", "w") as wheel:
        wheel.write("code.txt", f"{name}.py")
        headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {it}" for it in needs)]
        wheel.writestr(f"{info}/METADATA", "\\n".join(headers))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any")
        digest = zipfile.crc32(pathlib.Path("code.txt").read_bytes())
        wheel.writestr(f"{info}/RECORD", f"{name}.py,crc32={digest},\\n{info}/METADATA,,\\n{info}/WHEEL,,\\n{info}/RECORD,,")
    return file
`;

/** A project that builds with no index. `about.txt` has its name, version and dependencies, and `code.txt` its module. */
export function localProject(dir: string, name: string, version: string, ...dependencies: string[]): string {
  const folder = join(dir, `${name} project`);
  writeFile(folder, "pyproject.toml", '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]');
  writeFile(folder, "backend.py", BACKEND);
  writeFile(folder, "about.txt", [name, version, ...dependencies].join("\n"));
  writeFile(folder, "code.txt", `version = "${version}"`);
  return folder;
}

/** A user's own virtual environment, holding these wheels. `files()` tells whether anything in it has changed. */
export function userEnvironment(dir: string, ...wheels: string[]) {
  const prefix = join(dir, "users-venv");
  const python = pythonIn(prefix);
  execFileSync(UV, ["venv", "--quiet", "--no-project", "--python", realpathSync(PYTHON), prefix]);
  if (wheels.length > 0) execFileSync(UV, ["pip", "install", "--quiet", "--python", python, ...wheels]);
  const files = () =>
    readdirSync(prefix, { recursive: true, encoding: "utf8" })
      .filter((name) => !name.includes("__pycache__") && statSync(join(prefix, name)).isFile())
      .map((name) => `${name} ${statSync(join(prefix, name)).mtimeMs}`)
      .sort();
  return { python, files };
}
