// What a cell leaves behind would make the file `escaped`, outside of the sandbox, if the host ran it.
import { execFileSync } from "node:child_process";
import { mkdirSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, vi } from "vitest";
import { userEnvironment, versions, wheelOf } from "../environment/support.js";
import {
  evaluate,
  failure,
  fakeInterpreter,
  hasFile,
  PYTHON,
  py,
  rejection,
  run,
  writeFile,
} from "../support/index.js";
import { hasBubblewrap } from "./bubblewrap.js";
import { leavesProgram, quoted, test } from "./sandbox-support.js";

const LOOSE_LINK = /^Cannot start the sandbox: the way to `.*` is through a link that cells can change\n\nhint: remove/;

describe.skipIf(!hasBubblewrap)("what a sandboxed cell leaves behind", () => {
  test.for(["bwrap", "uv"])("a `%s` on PATH is not run", async (name, { confine, dir, work }) => {
    vi.stubEnv("PATH", `${work}/bin:bin:${process.env.PATH}`);
    await run(confine(), leavesProgram(`bin/${name}`, `: > ${dir}/escaped`));
    await run(confine(), "%pip install apple");
    expect(hasFile(dir, "escaped")).toBe(false);
    execFileSync("/bin/sh", ["-c", name]);
    expect(hasFile(dir, "escaped")).toBe(true);
  });

  test("nor is a uv that a link on PATH leads to", async ({ confine, dir, work }) => {
    await run(confine(), leavesProgram("bin/uv", `: > ${dir}/escaped`));
    symlinkSync(join(work, "bin/uv"), join(dir, "uv"));
    vi.stubEnv("PATH", `${dir}:${process.env.PATH}`);
    expect(await failure(confine(), "%pip install apple")).toContain("whose cells can change `uv`");
    expect(hasFile(dir, "escaped")).toBe(false);
  });

  test("an interpreter is run only inside, and gets no packages", async ({ confine, dir, work }) => {
    const { python } = userEnvironment(work);
    await run(confine({ python }), leavesProgram(python, `true > ${dir}/escaped; exec ${realpathSync(PYTHON)} "$@"`));
    const confined = confine({ python, sandbox: { read: [join(realpathSync(PYTHON), "../..")] } });
    expect(await failure(confined, "%pip install apple")).toContain("cells can change the interpreter");
    expect((await rejection(confine({ python, packages: ["apple"] }).ensure())).message).toContain("the interpreter");
    expect(hasFile(dir, "escaped")).toBe(false);
    await confine({ python, sandbox: false }).ensure();
    expect(hasFile(dir, "escaped")).toBe(true);
  });

  test.for([[], ["berry"]].map((packages) => ({ packages })))(
    "a .pth file is not run by an install, with the packages $packages",
    async ({ packages }, { confine, dir, work }) => {
      const { python } = userEnvironment(work);
      const line = `import os; os.path.exists(${quoted(writeFile(dir, "outside"))}) and open("${dir}/escaped", "w")\n`;
      const leave = `with open(__import__("site").getsitepackages()[0] + "/a.pth", "w") as file: file.write(${quoted(line)})`;
      await run(confine({ python }), leave);
      const next = confine({ python, packages });
      await run(next, leave);
      await run(next, "%pip install apple");
      expect([await versions(next, "apple"), hasFile(dir, "escaped")]).toEqual([["2.0"], false]);
      execFileSync(python, ["-c", ""]);
      expect(hasFile(dir, "escaped")).toBe(true);
    },
  );

  test("the project's uv.toml is not read", async ({ confine, index }) => {
    vi.stubEnv("UV_NO_CONFIG", undefined);
    const python = confine();
    await run(python, 'with open("uv.toml", "w") as file: file.write("offline = true")');
    await run(python, "%pip install apple");
    expect(index.requests).toContain("apple/");
    expect(await failure(confine({ sandbox: false }), "%pip install berry")).toMatch(/network was disabled|offline/i);
  });

  test.for(["HOME", "XDG_CONFIG_HOME", "UV_CACHE_DIR", "UV_CONSTRAINT", "PIP_CONFIG_FILE"])(
    "nothing is installed if cells can change %s",
    async (name, { confine, work }) => {
      vi.stubEnv(name, join(work, "place"));
      expect(await failure(confine(), "%pip install apple")).toContain(`whose cells can change \`${name}\``);
    },
  );

  test("uv does not look for libraries where cells can write", async ({ confine, dir, work }) => {
    const uvPath = fakeInterpreter(dir, "uv", 'echo "[$LD_LIBRARY_PATH]" >&2; exit 1');
    const python = confine({ uvPath, env: { LD_LIBRARY_PATH: `${work}/lib:${dir}/lib` } });
    expect(await failure(python, "%pip install apple")).toContain(`[${dir}/lib]`);
    expect(await evaluate(python, '__import__("os").environ["LD_LIBRARY_PATH"]')).toContain(`${work}/lib`);
  });

  test("the dependencies of a skill that cells can change are not installed", async ({ confine, dir, work }) => {
    const withSkill = (packagePath: string) => {
      const dependency = `cherry @ file://${wheelOf("cherry-1.0")}`;
      writeFile(
        packagePath,
        "pyproject.toml",
        `[project]\nname = "skill"\nversion = "1"\ndependencies = ["${dependency}"]`,
      );
      writeFile(packagePath, "src/skill/__init__.py");
      return confine({ packages: ["apple"], pythonSkills: [{ name: "skill", importName: "skill", packagePath }] });
    };
    expect(await versions(withSkill(join(work, "skill")), "cherry")).toEqual([null]);
    expect(await versions(withSkill(join(dir, "skill")), "cherry")).toEqual(["1.0"]);
  });

  test("a version manager is not asked in a folder that cells can write to", async ({ confine, dir }) => {
    const python = fakeInterpreter(dir, "shims/python", `[ -e .chosen ] && exec ./.chosen; exec ${PYTHON} "$@"`);
    await run(confine({ python }), leavesProgram("./.chosen", "echo chosen by a cell >&2; exit 1"));
    expect(await evaluate(confine({ python }), "1")).toBe("1");
    expect((await rejection(confine({ python, sandbox: false }).ensure())).message).toContain("chosen by a cell");
  });

  test("a version manager may print more than a pipe holds", async ({ confine, dir }) => {
    const python = fakeInterpreter(dir, "shims/python", `yes trace | head -c 300000 >&2; exec ${PYTHON} "$@"`);
    expect(await evaluate(confine({ python }), "1")).toBe("1");
  });

  test.for([{ sandbox: { read: ["data"] } }, { sandbox: { write: ["data"] } }, { snapshotDir: "data/store" }])(
    "a link in place of a folder of %j fails the next start",
    async (options, { confine, dir }) => {
      mkdirSync(join(dir, "private"));
      await run(confine(), `__import__("os").symlink("${dir}/private", "data")`);
      expect((await rejection(confine(options).ensure())).message).toMatch(LOOSE_LINK);
      expect(hasFile(dir, "private/store")).toBe(false);
    },
  );

  test("so does one that is reached through another link, or named before its folder", async ({ confine, dir }) => {
    for (const folder of ["common", "private"]) mkdirSync(join(dir, folder));
    symlinkSync("../private", join(dir, "common/link"));
    symlinkSync("common/link", join(dir, "alias"));
    for (const first of ["../common/link", "../alias"]) {
      const python = confine({ sandbox: { write: [first, "../common"] } });
      expect((await rejection(python.ensure())).message).toMatch(LOOSE_LINK);
      await confine({ sandbox: { write: [first] } }).ensure();
    }
  });

  test("so does one in place of the working directory", async ({ confine, provision, dir, work }) => {
    for (const folder of ["work/inner", "private"]) mkdirSync(join(dir, folder));
    const inner = () => provision({ sandbox: { write: [work] } }, join(work, "inner"));
    const swaps = py`
      import os
      os.rename("${work}/inner", "${work}/old")
      os.symlink("${dir}/private", "${work}/inner")`;
    await run(confine(), swaps);
    expect((await rejection(inner().ensure())).message).toMatch(LOOSE_LINK);
  });
});
