import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, vi } from "vitest";
import { createProvisioner, evaluate, MODE, test, writeFile } from "../support/index.js";

afterEach(() => {
  vi.unstubAllEnvs();
});

const NOTE_COMPILING = `import sys
sys.compiled = []
sys.addaudithook(lambda event, args: event == "compile" and sys.compiled.append(args[1]))`;

/** The prelude's files that a start compiles, with its cache in `dir`. */
async function compiledByStart(dir: string): Promise<string[]> {
  writeFile(dir, "site/sitecustomize.py", NOTE_COMPILING);
  vi.stubEnv("XDG_CACHE_HOME", join(dir, "cache"));
  const python = createProvisioner(dir, { env: { PYTHONPATH: join(dir, "site") } });
  try {
    const listed = await evaluate(python, "__import__('sys').compiled");
    return [...`${listed}`.matchAll(/<ipython-provisioner>\/([\w/.]+)/g)].map(([, path]) => `${path}`);
  } finally {
    await python.dispose();
  }
}

// A sandbox's cache is filled beforehand, and the far side of a launcher has its own.
describe.runIf(MODE === "local")("the prelude's bytecode", () => {
  test("is compiled by the first start, and by no other", async ({ dir }) => {
    expect(await compiledByStart(dir)).toContain("kernel/serve.py");
    expect(await compiledByStart(dir)).toEqual(["boot.py"]);
  });

  test("is made again when the cache has been cut short", async ({ dir }) => {
    const everything = await compiledByStart(dir);
    const folder = join(dir, "cache/ipython-provisioner/bytecode");
    for (const name of readdirSync(folder)) writeFileSync(join(folder, name), "");
    expect(await compiledByStart(dir)).toEqual(everything);
    expect(await compiledByStart(dir)).toEqual(["boot.py"]);
  });
});
