// Virtual environments under .cache/, one for each interpreter and dependency group of pyproject.toml.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { join, resolve } from "node:path";
import { fail, PLAIN_PYTHON, programName, programsOf, run, whenChanged } from "./run.js";

/** The real interpreter behind a name. Version managers put shims on PATH that take longer than Python to start. */
export function interpreter(name = process.env.IPYTHON_PROVISIONER_PYTHON || PLAIN_PYTHON) {
  const probe = "import sys; print(sys.executable); print('%d.%d' % sys.version_info[:2])";
  const { status, stdout } = spawnSync(name, ["-c", probe], { encoding: "utf8" });
  if (status !== 0) {
    fail(`Cannot run Python as \`${name}\`\n\nhint: install Python 3.10 or newer, or set IPYTHON_PROVISIONER_PYTHON`);
  }
  const [path, version] = stdout.trim().split(/\r?\n/);
  return { path, version };
}

/** The path of the pinned uv, which is installed first if need be. */
export function pinnedUv() {
  const pins = "scripts/requirements/uv.txt";
  const program = join(programsOf(".cache/uv"), programName("uv"));
  whenChanged("uv", { inputs: [pins], outputs: [program] }, () => {
    run(PLAIN_PYTHON, ["-m", "venv", "--clear", ".cache/uv"]);
    run(join(programsOf(".cache/uv"), "pip"), ["install", "--quiet", "-r", pins]);
  });
  return resolve(program);
}

export const uv = (...args) => run(pinnedUv(), ["--quiet", "--no-python-downloads", ...args]);

/** The folder of programs of an environment that holds exactly the pinned packages of `group`. */
export function environment(group) {
  const { path, version } = interpreter();
  const name = `${group}-${version}-${createHash("sha256").update(path).digest("hex").slice(0, 8)}`;
  const folder = resolve(".cache/venvs", name);
  const python = join(programsOf(folder), programName("python"));
  const pins = `scripts/requirements/${group}.txt`;
  whenChanged(name, { inputs: [pins], outputs: [python] }, () => {
    console.error(`Setting up the ${group} environment for Python ${version}`);
    uv("venv", "--allow-existing", "--no-project", "--python", path, folder);
    // Without bytecode, every kernel on a machine that sets PYTHONDONTWRITEBYTECODE would compile its imports again.
    uv("pip", "sync", "--compile-bytecode", "--allow-empty-requirements", "--python", python, pins);
  });
  return programsOf(folder);
}
