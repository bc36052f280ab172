/** Why a `PythonKernel` lost its variables. */
export type RestartReason = "packages" | "pythonVersion" | "pythonExecutable" | "reset" | "crash";

/** What a kernel runs with. At most one of the interpreter's two names is set. */
export interface Needs {
  packages: string[];
  pythonVersion?: string | undefined;
  pythonExecutable?: string | undefined;
}

export interface Asked extends Partial<Omit<Needs, "packages">> {
  packages?: readonly string[] | undefined;
  reset?: boolean | undefined;
}

export interface Plan {
  needs: Needs;
  added: string[];
  action: "start" | "install" | "reuse";
  reason?: RestartReason;
}

/** What a call needs done, given what the kernel has. `held` is absent before the first start. */
export function plan(held: Needs | undefined, isAlive: boolean, asked: Asked, keepState: boolean): Plan {
  const packages = [...new Set(asked.packages?.map((text) => text.trim()).filter(Boolean))];
  const key = (["pythonVersion", "pythonExecutable"] as const).find((name) => asked[name] !== undefined);
  const { packages: _, ...present } = held ?? { packages };
  const interpreter = key ? { [key]: asked[key] } : present;
  if (!held) return { needs: { ...interpreter, packages }, added: [], action: "start" };
  if (asked.reset) return { needs: { ...interpreter, packages }, added: [], action: "start", reason: "reset" };

  const added = packages.filter((text) => !held.packages.includes(text));
  const needs = { ...interpreter, packages: [...held.packages, ...added] };
  if (key && asked[key] !== held[key]) return { needs, added, action: "start", reason: key };
  if (!isAlive) return { needs, added, action: "start", reason: "crash" };
  if (added.length === 0) return { needs, added, action: "reuse" };
  return keepState ? { needs, added, action: "install" } : { needs, added, action: "start", reason: "packages" };
}
