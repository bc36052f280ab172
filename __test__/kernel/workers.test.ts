// Workers run inside a child host, so that a crash fails one test and not the runner.
import { expect } from "vitest";
import {
  hostPid,
  isAlive,
  SLEEPS,
  STUCK_IN_C,
  test,
  waitUntilGone,
  watchedInterpreter,
  writeFile,
  writeHostScript,
} from "../support/index.js";

/** A host script that starts `script` as `worker`, and has its first message in `message`. */
function withWorker(dir: string, script: string): string {
  const path = writeHostScript(dir, `import { parentPort } from "node:worker_threads";\n${script}`);
  return `
    import { once } from "node:events";
    import { Worker } from "node:worker_threads";
    const worker = new Worker(${JSON.stringify(path)});
    const exited = once(worker, "exit");
    const [message] = await once(worker, "message");
  `;
}

const STAY_ALIVE = "setInterval(() => {}, 1000);";

test("a worker runs cells with its own environment, and ends by itself", async ({ dir, startHost }) => {
  const worker = `
    process.env.SET_IN_WORKER = "yes";
    const python = provision({ inheritEnv: true });
    const cell = await python.execute("import os\\nos.environ['SET_IN_WORKER']");
    parentPort.postMessage({ result: cell.result, pid: python.manager.pid });
  `;
  const host = startHost(`${withWorker(dir, worker)} await exited; report(message); ${STAY_ALIVE}`);
  const { result, pid } = await host.next<{ result: string; pid: number }>();
  expect(result).toBe("'yes'");
  await waitUntilGone(pid);
});

test.for<[string, string]>([
  ["is streaming", 'while True: print("x" * 100)'],
  ["is sleeping", SLEEPS],
  ["is stuck in C", STUCK_IN_C],
  ["is idle", 'print("done")'],
])("terminating a worker whose kernel %s ends that kernel and no other", async ([, code], { dir, startHost }) => {
  const worker = `
    const kernel = await provision().ensure();
    await kernel.execute(${JSON.stringify(code)}, { onStream: () => parentPort.postMessage(kernel.pid) });
    ${STAY_ALIVE}
  `;
  const host = startHost(`
    const python = provision();
    await python.execute("keep = 7");
    ${withWorker(dir, worker)}
    await worker.terminate();
    report([message, (await python.execute("keep")).result]);
    ${STAY_ALIVE}
  `);
  const [pid, kept] = await host.next<[number, string]>();
  expect(kept).toBe("7");
  await waitUntilGone(pid);
  expect([isAlive(host.pid), host.stderr]).toEqual([true, ""]);
});

test("terminating a worker during a start ends the interpreter and frees the gate", async ({ dir, startHost }) => {
  const interpreter = watchedInterpreter(dir, { held: true });
  const worker = `
    import { existsSync } from "node:fs";
    provision({ python: "${interpreter.path}" }).ensure();
    setInterval(() => existsSync("${dir}/seen") && parentPort.postMessage("spawned"), 10);
  `;
  const host = startHost(
    `${withWorker(dir, worker)}
    await worker.terminate();
    report((await provision().execute("1 + 1")).result);
    ${STAY_ALIVE}`,
    { env: { IPYTHON_PROVISIONER_MAX_BOOTS: "1" } },
  );
  await interpreter.spawned();
  const held = hostPid(dir, interpreter.runs()[0]);
  writeFile(dir, "seen");
  expect(await host.next()).toBe("2");
  await waitUntilGone(held);
});
