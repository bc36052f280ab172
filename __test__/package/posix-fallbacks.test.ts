// The prelude's branches for macOS, run on Linux by changing `sys.platform` and loading a stand-in for libproc.
// This shows that they fit together, and nothing about what macOS itself does.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { beforeAll, describe, expect } from "vitest";
import { createCodeMode } from "../code-mode/factory.js";
import {
  abortCell,
  evaluate,
  isAlive,
  lines,
  run,
  signalProcess,
  test,
  waitUntilGone,
  writeFile,
} from "../support/index.js";
import { root, temporaryFolder } from "./project.js";

const SITE = lines(
  "import ctypes, os, sys",
  'ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libproc.so"), ctypes.RTLD_GLOBAL)',
  'sys.platform, sys.first_pid = "darwin", os.getpid()',
  // As a Seatbelt sandbox does, since that program is setuid.
  "def refuse_ps(event, arguments):",
  '    if event == "subprocess.Popen" and os.path.basename(arguments[0]) == "ps": raise PermissionError',
  "sys.addaudithook(refuse_ps)",
);

describe.runIf(process.platform === "linux")("without the calls that only Linux has", () => {
  let asMacos: { env: Record<string, string> };

  beforeAll(() => {
    const site = temporaryFolder();
    writeFile(site, "sitecustomize.py", SITE);
    execFileSync("cc", ["-shared", "-fPIC", "-o", join(site, "libproc.so"), join(root, "__test__/package/libproc.c")]);
    asMacos = { env: { PYTHONPATH: site } };
  });

  test("a kernel runs commands, survives an abort, and undoes a cell", async ({ provision }) => {
    const python = provision({ ...asMacos, history: { keep: 2 } });
    expect((await python.execute("import sys\nx = 1\n!echo {sys.platform}")).stdout).toBe("darwin\n");
    expect((await abortCell(python, "print('ready')\nwhile True: pass")).status).toBe("aborted");
    await python.execute("x = 2");
    await (await python.ensure()).undo();
    expect((await python.execute("x")).result).toBe("1");
  });

  test("the kernel is a new interpreter with the same flags, and not a fork of the supervisor", async ({
    provision,
  }) => {
    const code = "import os, sys\nsys.first_pid == os.getpid(), sys.orig_argv[1:-1]";
    expect(await evaluate(provision(asMacos), code)).toBe("(True, ['-u', '-c'])");
  });

  test("the supervisor still reads where that kernel crashed", async ({ provision }) => {
    const python = provision(asMacos);
    const cell = await python.execute("import ctypes\ndef doomed(): ctypes.string_at(0)\ndoomed()");
    expect(JSON.stringify(cell)).toMatch(/SIGSEGV.*doomed/s);
    expect(await evaluate(python, "6 * 7")).toBe("42");
  });

  test("an abort ends the process that its cell started, and spares an earlier one", async ({ provision }) => {
    const python = provision(asMacos);
    const start = 'subprocess.Popen(["sleep", "100"], start_new_session=True).pid';
    const earlier = Number(await evaluate(python, `import subprocess, time\n${start}`));
    // The stand-in rounds a process's birth down to 10 ms.
    await abortCell(python, lines("time.sleep(0.02)", `later = ${start}`, 'print("ready")', "time.sleep(100)"));
    await waitUntilGone(Number(await evaluate(python, "later")));
    expect(isAlive(earlier)).toBe(true);
  });

  test("an abort keeps the variables where a sandbox denies the list of processes", async ({ provision }) => {
    const python = provision({ env: { ...asMacos.env, DENY_PROCESS_LIST: "1" } });
    expect((await abortCell(python, "x = 1\nprint('ready')\nwhile True: pass")).status).toBe("aborted");
    expect(await evaluate(python, "x")).toBe("1");
  });

  test("a background job is listed by its arguments", async ({ provision }) => {
    const python = provision(asMacos);
    await run(python, 'import subprocess\njob = subprocess.Popen(["sleep", "100"])');
    const jobs = '__import__("_ipython_provisioner.kernel.for_tools", fromlist=["_"]).background_jobs(None)';
    expect(await evaluate(python, jobs)).toBe("['`sleep 100`']");
  });

  test("a job in a group of its own dies with a host that is killed", async ({ startHost }) => {
    const host = startHost(`
      const python = provision(${JSON.stringify(asMacos)});
      const cell = await python.execute("import sys\\nassert sys.platform == 'darwin'\\nbash('sleep 100').pid");
      report(Number(cell.result));
      setInterval(() => {}, 1000);`);
    const job = await host.next<number>();
    signalProcess(host.pid, "SIGKILL");
    await waitUntilGone(job);
  });

  test("a script sets no RLIMIT_DATA", async ({ dir }) => {
    await using codeMode = createCodeMode(dir, asMacos);
    const script = "import resource, sys\ntext(f'{sys.platform} {len({*resource.getrlimit(resource.RLIMIT_DATA)})}')";
    const { content } = await codeMode.run(script, { language: "python" });
    expect(content[1]).toEqual({ type: "text", text: "darwin 1" });
  });
});
