// Virtual environments under .cache/, one for each interpreter and dependency group of pyproject.toml.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { resolve } from "node:path";
import { fail, run, whenChanged } from "./run.js";

/** The real interpreter behind a name. Version managers put shims on PATH that take longer than Python to start. */
export function interpreter(name = process.env.IPYTHON_PROVISIONER_PYTHON || "python3") {
  const probe = "import sys; print(sys.executable); print('%d.%d' % sys.version_info[:2])";
  const { status, stdout } = spawnSync(name, ["-c", probe], { encoding: "utf8" });
  if (status !== 0) {
    fail(`Cannot run Python as \`${name}\`\n\nhint: install Python 3.10 or newer, or set IPYTHON_PROVISIONER_PYTHON`);
  }
  const [path, version] = stdout.trim().split("\n");
  return { path, version };
}

/** The path of the pinned uv, which is installed first if need be. */
export function pinnedUv() {
  const pins = "scripts/requirements/uv.txt";
  const program = ".cache/uv/bin/uv";
  whenChanged("uv", { inputs: [pins], outputs: [program] }, () => {
    run("python3", ["-m", "venv", "--clear", ".cache/uv"]);
    run(".cache/uv/bin/pip", ["install", "--quiet", "-r", pins]);
  });
  return resolve(program);
}

export const uv = (...args) => run(pinnedUv(), ["--quiet", "--no-python-downloads", ...args]);

/** The `bin` folder of an environment that holds exactly the pinned packages of `group`. */
export function environment(group) {
  const { path, version } = interpreter();
  const name = `${group}-${version}-${createHash("sha256").update(path).digest("hex").slice(0, 8)}`;
  const folder = resolve(".cache/venvs", name);
  const python = `${folder}/bin/python`;
  const pins = `scripts/requirements/${group}.txt`;
  whenChanged(name, { inputs: [pins], outputs: [python] }, () => {
    console.error(`Setting up the ${group} environment for Python ${version}`);
    uv("venv", "--allow-existing", "--no-project", "--python", path, folder);
    // Without bytecode, every kernel on a machine that sets PYTHONDONTWRITEBYTECODE would compile its imports again.
    uv("pip", "sync", "--compile-bytecode", "--allow-empty-requirements", "--python", python, pins);
  });
  return `${folder}/bin`;
}
