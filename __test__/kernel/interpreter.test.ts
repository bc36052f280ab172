import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, describe, expect, vi } from "vitest";
import {
  evaluate,
  lines,
  MODE,
  NO_LOCAL_SEARCH,
  PYTHON,
  pathOf,
  plainLines,
  pythonIn,
  type Runner,
  run,
  test,
  watchedInterpreter,
} from "../support/index.js";

afterEach(() => {
  vi.unstubAllEnvs();
});

describe("choosing the interpreter", () => {
  const CANDIDATES = ["option", "variable", "venv/bin/python", "path/python3", "path/python"];

  test.for(CANDIDATES)("%s is run when nothing ranks above it", async (winner, { dir, provision, skip }) => {
    if (winner.endsWith("/python")) skip(...NO_LOCAL_SEARCH);
    const offered = CANDIDATES.slice(CANDIDATES.indexOf(winner));
    const interpreters = offered.map((name) => watchedInterpreter(dir, { name }));
    const ifOffered = (name: string, path = name) => (offered.includes(name) ? join(dir, path) : undefined);
    vi.stubEnv("IPYTHON_PROVISIONER_PYTHON", ifOffered("variable"));
    vi.stubEnv("VIRTUAL_ENV", ifOffered("venv/bin/python", "venv"));
    vi.stubEnv("PATH", pathOf(join(dir, "path")));
    await provision({ python: ifOffered("option") }).ensure();
    expect(interpreters.map(({ runs }) => runs().length)).toEqual(offered.map((name) => (name === winner ? 1 : 0)));
  });

  test.for([
    ["too old", "python3.9", "python3.12"],
    ["missing", undefined, "python3.12"],
    ["new enough", "python3.10", "python3.10"],
  ])("when python3 is %s, as a link to %s, %s is run", async ([, linked, winner], { dir, provision, skip }) => {
    skip(...NO_LOCAL_SEARCH);
    const names = ["python3.9", "python3.10", "python3.12"];
    const interpreters = names.map((name) => watchedInterpreter(dir, { name: `path/${name}` }));
    if (linked) symlinkSync(linked, join(dir, "path/python3"));
    vi.stubEnv("IPYTHON_PROVISIONER_PYTHON", undefined);
    vi.stubEnv("VIRTUAL_ENV", undefined);
    vi.stubEnv("PATH", pathOf(join(dir, "path")));
    await provision({ python: undefined }).ensure();
    expect(names.filter((_, at) => interpreters[at]?.runs().length)).toEqual([winner]);
  });

  test("a virtual environment's own bin leads PATH, for children too", async ({ dir, provision }) => {
    const venv = join(dir, "venv");
    execFileSync(PYTHON, ["-m", "venv", "--without-pip", venv]);
    const cell = await run(
      provision({ python: pythonIn(venv) }),
      lines(
        "import os, sys",
        'print(sys.prefix, os.environ["PATH"].split(os.pathsep)[0])',
        `os.system('python -c "import sys; print(sys.prefix)"')`,
      ),
    );
    expect(plainLines(cell.stdout)).toBe(`${venv} ${dirname(pythonIn(venv))}\n${venv}\n`);
  });

  test("paths may hold spaces, quotes and accents", async ({ dir, provision }) => {
    const cwd = join(dir, "l'été 2");
    mkdirSync(cwd);
    const python = provision({ python: watchedInterpreter(cwd).path }, cwd);
    expect((await run(python, "import os\nprint(os.getcwd())")).stdout).toBe(`${cwd}\n`);
  });
});

describe("the environment", () => {
  const variables = (python: Runner) => evaluate(python, 'import os\n[os.getenv(n) for n in ("ONE", "TWO", "ADDED")]');

  test.for<[boolean | string[] | undefined, string]>([
    [undefined, MODE === "sandbox" ? "[None, None, 'é']" : "['1', '2', 'é']"],
    [true, "['1', '2', 'é']"],
    [false, "[None, None, 'é']"],
    [["TWO", "NEVER_SET"], "[None, '2', 'é']"],
  ])("inheritEnv %j gives %s", async ([inheritEnv, expected], { provision }) => {
    vi.stubEnv("ONE", "1");
    vi.stubEnv("TWO", "2");
    expect(await variables(provision({ inheritEnv, env: { ADDED: "é" } }))).toBe(expected);
  });

  test("an added variable wins over the host's", async ({ provision }) => {
    vi.stubEnv("ONE", "host");
    expect(await variables(provision({ env: { ONE: "added" } }))).toBe("['added', None, None]");
  });

  test("NO_COLOR is set", async ({ provision }) => {
    expect(await evaluate(provision({ inheritEnv: false }), 'import os\nos.environ["NO_COLOR"]')).toBe("'1'");
  });

  test.for<Record<string, string>>([
    { LC_ALL: "C", PYTHONCOERCECLOCALE: "0", PYTHONUTF8: "0" },
    { PYTHONIOENCODING: "latin-1" },
    { PYTHONUNBUFFERED: "1", PYTHONDONTWRITEBYTECODE: "1" },
    { PYTHONWARNINGS: "error", PYTHONDEVMODE: "1" },
    { PYTHONOPTIMIZE: "2" },
    { PYTHONINSPECT: "1" },
    { FORCE_COLOR: "1", PYTHON_COLORS: "1" },
  ])("output and errors are unchanged under %j", async (env, { provision }) => {
    const cell = await provision({ env }).execute('import asyncio\nawait asyncio.sleep(0)\nprint("é☃")\n1 / 0');
    expect(cell).toMatchObject({ stdout: "é☃\n", stderr: "", error: { ename: "ZeroDivisionError" } });
    expect(cell.error?.traceback.join("")).not.toContain("\x1b");
  });
});
