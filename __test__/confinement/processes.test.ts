import { describe, expect } from "vitest";
import { descendantsOf, evaluate, isAlive, lines, run, waitUntil } from "../support/index.js";
import { hasBubblewrap } from "./bubblewrap.js";
import { succeeds, test } from "./sandbox-support.js";

const MIB = 2 ** 20;
const starts = (count: number, name = "jobs") =>
  `import subprocess, time\n${name} = [subprocess.Popen(['sleep', '600']) for _ in range(${count})]`;

describe.runIf(process.platform === "linux")("limits.processes", () => {
  test.for([
    ["a loop", `${starts(30)}\ntime.sleep(600)`],
    // At most 256 processes, so that a failure cannot harm the machine.
    ["a tree of forks", lines("import os, time", "for _ in range(8): os.fork()", "time.sleep(600)")],
  ])("stops %s, and spares the variables and an earlier cell's job", async ([, code], { provision }) => {
    const python = provision({ limits: { processes: 8 }, history: true });
    await run(python, starts(1, "(job,)"));
    const cell = await python.execute(code as string);
    expect([cell.status, cell.error?.ename]).toEqual(["error", "ChildProcessError"]);
    expect(cell.error?.evalue).toContain("limit of 8 child processes");
    await waitUntil(() => descendantsOf(python.manager?.pid).filter(isAlive).length <= 8);
    expect(await evaluate(python, "job.poll() is None")).toBe("True");
  });

  test("allows that many, and counts no checkpoint", async ({ provision }) => {
    const python = provision({ limits: { processes: 3 }, history: true });
    for (let cell = 0; cell < 6; cell += 1) await run(python, `total = ${cell}`);
    await run(python, `${starts(3)}\ntime.sleep(0.3)`);
    expect(await evaluate(python, "[job.poll() for job in jobs]")).toBe("[None, None, None]");
  });

  test("says so when it kills between cells", async ({ provision }) => {
    const python = provision({ limits: { processes: 1 } });
    await run(
      python,
      "import subprocess\njob = subprocess.Popen('while [ ! -e go ]; do :; done; sleep 600 & sleep 600', shell=True)",
    );
    await python.files.write("go", "");
    const pid = await python.get<number>("job.pid");
    await waitUntil(() => !isAlive(pid));
    expect((await run(python, "1")).backgroundOutput).toContain("more than the limit of 1");
  });
});

describe.runIf(hasBubblewrap)("a sandbox's folders in memory", () => {
  const fills = (path: string, bytes: number) =>
    `_file = open("${path}", "wb"); _file.write(bytes(${bytes})); _file.close()`;

  test.for([
    ["tmpBytes", { tmpBytes: 8 * MIB }, 8 * MIB],
    ["memoryBytes", { memoryBytes: 200 * MIB }, 200 * MIB],
  ] as const)("are bounded by %s", async ([, limits, size], { confine }) => {
    const python = confine({ limits });
    const sizes = "[(it := __import__('os').statvfs(path)).f_blocks * it.f_frsize for path in ('/tmp', '/dev/shm')]";
    expect(await python.get(sizes)).toEqual([size, size]);
    expect(await succeeds(python, fills("/dev/big", 1))).toBe(false);
    await run(python, "import multiprocessing\nmultiprocessing.Lock()\nopen('/dev/null', 'w').write('x')");
  });

  test("refuse a write past the bound, and the kernel goes on", async ({ confine }) => {
    const python = confine({ limits: { tmpBytes: 8 * MIB } });
    expect([
      await succeeds(python, fills("/tmp/small", MIB)),
      await succeeds(python, fills("/tmp/big", 9 * MIB)),
    ]).toEqual([true, false]);
  });
});

test("tmpBytes is refused without a sandbox", ({ provision }) => {
  expect(() => provision({ limits: { tmpBytes: MIB } })).toThrow("Invalid `limits.tmpBytes`");
});
