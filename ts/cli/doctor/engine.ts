// Each answer comes from the engine itself, so the report cannot differ from what a cell would get.

import { pythonIn } from "../../common/platform.js";
import { IpythonKernelProvisioner } from "../../index.js";
import { projectEnvironmentOf } from "../../kernel/provisioner.js";
import { addonPath, loadAddon } from "../../native/addon.js";
import type { KernelSetup } from "../kernel-flags.js";
import { type Finding, failure } from "./finding.js";
import { attempt } from "./program.js";

const WHICH_PYTHON = 'import sys; print(sys.version.split()[0], "at", sys.executable)';
const CELL_TIMEOUT_MS = 10_000;

export function checkAddon(): Finding {
  try {
    return { verdict: "ok", text: addonPath() };
  } catch (error) {
    return failure(error, "install the package again, on this machine");
  }
}

/** The project's environment, if cells would run in that. */
export async function findProject({ cwd, options }: KernelSetup): Promise<string | undefined> {
  const python = new IpythonKernelProvisioner(cwd, options);
  const project = projectEnvironmentOf(python);
  await python.dispose();
  return project;
}

/** A cloned repository may have planted its `.venv`, and a check-up must not be what runs it. */
export async function checkPython(setup: KernelSetup): Promise<Finding> {
  const project = await findProject(setup);
  if (!project) return tryCell(setup);
  const path = pythonIn(project);
  return {
    verdict: "ok",
    text: `the project's own, at ${path}. It was not run`,
    hint: `to try it, add \`--python ${path}\``,
  };
}

export async function tryCell({ cwd, options }: KernelSetup): Promise<Finding> {
  const hint = "check that this Python runs in a terminal, or choose another with `--python`";
  const python = new IpythonKernelProvisioner(cwd, options);
  try {
    const { status, stdout, error } = await python.execute(WHICH_PYTHON, { timeoutMs: CELL_TIMEOUT_MS });
    if (status === "ok") return { verdict: "ok", text: stdout.trim() };
    return { verdict: "failed", text: `it started, but ran no cell: ${error?.traceback.join("\n") ?? status}`, hint };
  } catch (error) {
    return failure(error, hint);
  } finally {
    await python.dispose();
  }
}

export function checkUv({ cwd }: KernelSetup): Finding {
  const addon = loadAddon();
  const problems: string[] = [];
  for (const path of addon.findUvs(JSON.stringify(process.env), cwd)) {
    const version = attempt(path, ["--version"]);
    if (version.outcome === "ok") {
      const problem = addon.uvProblem(version.text);
      if (!problem) return { verdict: "ok", text: `${version.text.split(" ")[1]} at ${path}` };
      problems.push(`${path} ${problem}`);
    } else {
      const cause = version.outcome === "failed" ? version.text : "the program that it runs with is missing";
      problems.push(`${path} does not run: ${cause}`);
    }
  }
  if (problems[0]) {
    return {
      verdict: "warning",
      text: problems[0],
      hint: "install uv again, or the first install will get it with pip",
    };
  }
  return {
    verdict: "warning",
    text: "not found. Only installs need it, and the first will try to get it with pip",
    hint: "to have it beforehand, install uv and put it on PATH",
  };
}
