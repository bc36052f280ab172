/** One value for the whole process. pi can load this module anew for each session, so a module variable is not that. */
export function processWide<Value>(name: string, make: () => Value): Value {
  const globals = globalThis as unknown as Record<symbol, Value | undefined>;
  const key = Symbol.for(`ipython-provisioner.pi.${name}`);
  globals[key] ??= make();
  return globals[key];
}
