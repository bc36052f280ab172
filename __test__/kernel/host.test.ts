import { describe, expect } from "vitest";
import {
  isAliveIn,
  lines,
  SLEEPS,
  STARTS_DESCENDANTS,
  STUCK_IN_C,
  signalGroup,
  signalProcess,
  test,
  waitForFile,
  waitUntilGoneIn,
  watchedInterpreter,
  writeFile,
} from "../support/index.js";

const literal = JSON.stringify;

/** Leaves in `pids` the ids of the kernel, its supervisor and its descendants. */
const WITH_FAMILY = `
  const python = provision();
  const value = async (code) => JSON.parse((await python.execute(code)).result);
  const pids = await value("import os\\n[os.getpid(), os.getppid()]");
  pids.push(...(await value(${literal(STARTS_DESCENDANTS)})));
`;

describe("no process outlives a host", () => {
  test.for<[string, string]>([
    ["is idle", "report(pids); setInterval(() => {}, 1000);"],
    ["holds the GIL", `await python.execute(${literal(STUCK_IN_C)}, { onStream: () => report(pids) });`],
    ["floods its output", `report(pids); await python.execute('while True: print("x" * 999)');`],
  ])("that gets SIGKILL while the kernel %s", async ([, rest], { dir, startHost }) => {
    const host = startHost(WITH_FAMILY + rest);
    const pids = await host.next<number[]>();
    expect(pids.filter((pid) => isAliveIn(dir, pid))).toHaveLength(5);
    signalProcess(host.pid, "SIGKILL");
    await waitUntilGoneIn(dir, ...pids);
  });

  test("whose whole group gets SIGKILL", async ({ dir, startHost }) => {
    const host = startHost(`${WITH_FAMILY} report(pids); await python.execute(${literal(SLEEPS)});`);
    const pids = await host.next<number[]>();
    signalGroup(host.pid, "SIGKILL");
    await waitUntilGoneIn(dir, ...pids);
  });

  test("that gets SIGKILL before the handshake", async ({ dir, startHost }) => {
    const interpreter = watchedInterpreter(dir, { held: true });
    const host = startHost(`await provision({ python: "${interpreter.path}" }).ensure();`);
    await interpreter.spawned();
    await host.stop();
    interpreter.release();
    await waitUntilGoneIn(dir, ...interpreter.runs());
  });

  test.for<[string, string, number]>([
    ["calls process.exit", "process.exit(7)", 7],
    ["throws", 'setTimeout(() => { throw new Error("unexpected"); })', 1],
  ])("that %s during a cell", async ([, ending, code], { dir, startHost }) => {
    const host = startHost(
      `${WITH_FAMILY} report(pids); python.execute(${literal(SLEEPS)}, { onStream: () => ${ending} });`,
    );
    const pids = await host.next<number[]>();
    expect(await host.exit).toEqual({ code, signal: null });
    await waitUntilGoneIn(dir, ...pids);
  });

  test("that ends by itself, which an idle kernel does not prevent", async ({ dir, startHost }) => {
    const host = startHost(`${WITH_FAMILY} report(pids);`);
    const pids = await host.next<number[]>();
    expect(await host.exit).toEqual({ code: 0, signal: null });
    await waitUntilGoneIn(dir, ...pids);
  });
});

describe("the host's lifetime", () => {
  test("a running cell keeps it alive", async ({ startHost }) => {
    const host = startHost(
      'provision().execute("import time\\ntime.sleep(0.3)\\n5").then((cell) => report(cell.result));',
    );
    expect(await host.next()).toBe("5");
  });

  test("so does a call that is made after dispose, until it is answered", async ({ startHost }) => {
    const host = startHost(`
      const python = provision();
      const kernel = await python.ensure();
      await python.dispose();
      const answers = new Set();
      for (let round = 0; round < 20; round++) {
        await kernel.shutdown();
        await kernel.execute("1").catch((error) => answers.add(error.message));
        await new Promise((resolve) => setImmediate(resolve));
      }
      report([...answers]);
    `);
    expect(await host.next()).toEqual(["Kernel has been shut down"]);
    expect(await host.exit).toEqual({ code: 0, signal: null });
  });

  test.for<[string, string]>([
    ["a prewarm", "provision().prewarm();"],
    ["a failed prewarm", 'provision({ python: "/bin/false" }).prewarm();'],
    ["a long timeout on a finished cell", 'await provision().execute("1", { timeoutMs: 600_000 });'],
    ["a child that keeps printing", `await provision().execute('import os\\nos.system("yes &")', { onStream() {} });`],
    ["a killed kernel", "const python = provision(); await python.ensure(); await python.kill();"],
  ])("it ends cleanly after %s", async ([, script], { startHost }) => {
    const host = startHost(script);
    expect([await host.exit, host.stderr]).toEqual([{ code: 0, signal: null }, ""]);
  });
});

describe("signals", () => {
  test.for(["SIGINT", "SIGTERM", "SIGHUP"] as const)("%s still ends the host", async (signal, { dir, startHost }) => {
    const host = startHost(`${WITH_FAMILY} report(pids); await python.execute(${literal(SLEEPS)});`);
    const pids = await host.next<number[]>();
    signalProcess(host.pid, signal);
    expect(await host.exit).toEqual({ code: null, signal });
    await waitUntilGoneIn(dir, ...pids);
  });

  test("Ctrl+C in the host's terminal does not reach the kernel", async ({ dir, startHost }) => {
    const host = startHost(`
      process.on("SIGINT", () => report("interrupted"));
      const code = ${literal(lines('print(end="ready")', waitForFile("go")))};
      report((await provision().execute(code, { onStream: () => report("running") })).status);
    `);
    expect(await host.next()).toBe("running");
    signalGroup(host.pid, "SIGINT");
    expect(await host.next()).toBe("interrupted");
    writeFile(dir, "go");
    expect(await host.next()).toBe("ok");
  });

  test("the host's own children and the kernel's exit are both noticed", async ({ startHost }) => {
    const host = startHost(`
      import { spawn } from "node:child_process";
      const python = provision();
      const ownChild = () => new Promise((resolve) => spawn("exit 9", { shell: true }).on("exit", resolve));
      await python.ensure();
      const before = await ownChild();
      const cell = await python.execute("import os\\nos._exit(3)");
      report([before, cell.kernelExit.code, await ownChild()]);
    `);
    expect(await host.next()).toEqual([9, 3, 9]);
  });
});

test("a kernel neither reads the host's stdin nor writes to its stdout", async ({ startHost }) => {
  const code = 'import os\nos.write(1, b"out\\n")\nos.write(2, b"err\\n")\nos.read(0, 1)';
  const host = startHost(`report((await provision().execute(${literal(code)})).result);`);
  expect(await host.next()).toBe("b''");
  await host.exit;
  expect(host.stderr).toBe("");
});

test.runIf(process.platform === "linux")("kernels that come and go leave no descriptors", async ({ startHost }) => {
  const host = startHost(`
    import { readdirSync } from "node:fs";
    const cycle = async () => {
      const python = provision();
      await python.execute("import os\\nos._exit(1)");
      await python.execute("print('x' * 100_000)");
      await python.dispose();
      return readdirSync("/proc/self/fd").length;
    };
    const first = await cycle();
    for (let n = 0; n < 9; n++) await cycle();
    report((await cycle()) - first);
  `);
  expect(await host.next()).toBeLessThan(10);
});
