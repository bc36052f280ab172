// The prelude's portable POSIX fallbacks, run on Linux by changing `sys.platform`. This proves nothing about macOS.
import { existsSync } from "node:fs";
import { describe, expect } from "vitest";
import { createCodeMode } from "../code-mode/factory.js";
import { needs } from "../confinement/needs.js";
import { abortCell, signalProcess, test, waitUntilGone, writeFile } from "../support/index.js";

function withFallbacks(dir: string): { env: Record<string, string> } {
  writeFile(dir, "site/sitecustomize.py", 'import sys\nsys.platform = "darwin"\n');
  return { env: { PYTHONPATH: `${dir}/site` } };
}

describe.runIf(needs("/bin/ps", existsSync("/bin/ps")))("without the calls that only Linux has", () => {
  test("a kernel runs commands, survives an abort, and undoes a cell", async ({ dir, provision }) => {
    const python = provision({ ...withFallbacks(dir), history: { keep: 2 } });
    expect((await python.execute("import sys\nx = 1\n!echo {sys.platform}")).stdout).toBe("darwin\n");
    expect((await abortCell(python, "print('ready')\nwhile True: pass")).status).toBe("aborted");
    await python.execute("x = 2");
    await (await python.ensure()).undo();
    expect((await python.execute("x")).result).toBe("1");
  });

  test("a job in a group of its own dies with a host that is killed", async ({ dir, startHost }) => {
    const host = startHost(`
      const python = provision(${JSON.stringify(withFallbacks(dir))});
      const cell = await python.execute("import sys\\nassert sys.platform == 'darwin'\\nbash('sleep 100').pid");
      report(Number(cell.result));
      setInterval(() => {}, 1000);`);
    const job = await host.next<number>();
    signalProcess(host.pid, "SIGKILL");
    await waitUntilGone(job);
  });

  test("a script sets no RLIMIT_DATA", async ({ dir }) => {
    await using codeMode = createCodeMode(dir, withFallbacks(dir));
    const script = "import resource, sys\ntext(f'{sys.platform} {len({*resource.getrlimit(resource.RLIMIT_DATA)})}')";
    const { content } = await codeMode.run(script, { language: "python" });
    expect(content[1]).toEqual({ type: "text", text: "darwin 1" });
  });
});
