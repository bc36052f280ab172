import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import {
  abortCell,
  evaluate,
  fetchValue,
  IS_WINDOWS,
  lines,
  py,
  pyPath,
  rejection,
  run,
  test,
  tracebackOf,
  writeFile,
} from "../support/index.js";

const TEXT = "é€ж😀";

describe.runIf(IS_WINDOWS)("on Windows", () => {
  test("text is UTF-8 in output, files and children, whatever the code page", async ({ python, dir }) => {
    const code = py`
      import subprocess, sys
      print("${TEXT}")
      print("${TEXT}", file=sys.stderr)
      with open("${TEXT}.txt", "w") as file: file.write("${TEXT}")
      subprocess.check_output([sys.executable, "-c", "print('${TEXT}')"], text=True)`;
    const expected = { stdout: `${TEXT}\n`, stderr: `${TEXT}\n`, result: `'${TEXT}\\n'` };
    expect(await run(python, code)).toMatchObject(expected);
    expect(readFileSync(join(dir, `${TEXT}.txt`), "utf8")).toBe(TEXT);
  });

  test("output is UTF-8 also for a user who turns Python's UTF-8 mode off", async ({ provision }) => {
    const cell = await run(
      provision({ env: { PYTHONUTF8: "0" } }),
      `import sys\nprint("${TEXT}")\nsys.flags.utf8_mode`,
    );
    expect([cell.stdout, cell.result]).toEqual([`${TEXT}\n`, "0"]);
  });

  test("a cell and a module with CRLF run as those with LF", async ({ python, dir }) => {
    writeFile(dir, "saved.py", "\ufeffdef greet():\r\n    return '''é\r\n'''\r\n");
    const cell = await run(python, "import saved\r\nif True:\r\n    !echo hi\r\n%pwd\r\nsaved.greet()\r\n");
    expect([cell.stdout, cell.result]).toEqual(["hi\n", "'é\\n'"]);
  });

  test("a path that ends in a backslash does not continue a magic", async ({ python, dir }) => {
    writeFile(dir, "sub dir/file");
    expect(await evaluate(python, "%cd -q sub dir\\\n%pwd")).toBe(pyPath(dir, "sub dir"));
    expect((await run(python, "!echo a \\\nb")).stdout).toMatch(/^a +b\n$/);
  });

  test("a variable's name may come in any case", async ({ provision }) => {
    const python = provision({ env: { Path: "C:\\only", mixedCase: "yes" } });
    await run(python, "import os");
    const [path, mixed] = await fetchValue<string[]>(python, 'os.environ["PATH"], os.environ["MIXEDCASE"]');
    expect([path?.split(";").at(-1), mixed]).toEqual(["C:\\only", "yes"]);
  });

  test("a kernel that inherits no variables can still open a socket and a temporary file", async ({ provision }) => {
    const code = "import socket, tempfile\nsocket.socket().close()\ntempfile.TemporaryFile().write(b'x')";
    expect(await evaluate(provision({ inheritEnv: false }), code)).toBe("1");
  });

  test("a crash in native code is named, with the Python stack", async ({ python }) => {
    const cell = await python.execute(
      lines("import faulthandler", "def doomed(): faulthandler._read_null()", "doomed()"),
    );
    expect(cell.kernelExit?.signal).toBe("STATUS_ACCESS_VIOLATION");
    expect(tracebackOf(cell)).toContain("in doomed");
  });

  test("aborts, host calls and commands leak no handles", async ({ provision }) => {
    const python = provision({ tools: { echo: (value) => value } });
    await run(python, "from ctypes import c_int, windll\nimport gc, time");
    const handlesAfter = async (rounds: number) => {
      for (let round = 0; round < rounds; round++) {
        await abortCell(python, "tool.echo([1])\nawait bash('cd')\nprint('ready')\ntime.sleep(600)");
      }
      await run(python, "gc.collect()");
      // Wine does not count a process's handles, so each number is tried.
      return fetchValue<number>(
        python,
        "sum(windll.kernel32.GetHandleInformation(n, (c_int * 1)()) for n in range(4, 4096, 4))",
      );
    };
    // The first rounds start the system's threads, and fill the history of results.
    const before = await handlesAfter(8);
    expect((await handlesAfter(10)) - before).toBeLessThan(10);
  });

  test.for([
    ["sandbox", { sandbox: true }],
    ["launcher", { launcher: ["cmd", "/c"] }],
  ] as const)("a %s is refused, with a way round", async ([name, options], { provision }) => {
    const { message } = await rejection(provision(options as object).execute("1"));
    expect(message).toMatch(new RegExp(`${name}.*WSL`, "is"));
  });

  test("a batch file is refused as the interpreter", async ({ provision, dir }) => {
    const python = provision({ python: writeFile(dir, "python.bat", "@python %*") });
    expect((await rejection(python.ensure())).message).toMatch(/batch file.*hint: .*the real program/s);
  });
});
