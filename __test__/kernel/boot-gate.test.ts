// The gate belongs to a whole process, so each test has a host of its own.
import { expect } from "vitest";
import { NO_BOOT_GATE, sleep, test, waitForFile, watchedInterpreter } from "../support/index.js";

const limit = (boots: number) => ({ env: { IPYTHON_PROVISIONER_MAX_BOOTS: `${boots}` } });

const startMany = (count: number, python: string) => `
  const cells = Array.from({ length: ${count} }, () => provision({ python: "${python}" }).execute("1 + 1"));
  report((await Promise.all(cells)).map((cell) => cell.result));
`;

test("IPYTHON_PROVISIONER_MAX_BOOTS limits how many spawn at once", async ({ dir, startHost, skip }) => {
  skip(...NO_BOOT_GATE);
  const interpreter = watchedInterpreter(dir, { held: true });
  const host = startHost(startMany(5, interpreter.path), limit(2));
  await interpreter.spawned(2);
  await sleep(200);
  expect(interpreter.runs()).toHaveLength(2);
  interpreter.release();
  expect(await host.next()).toEqual(Array(5).fill("2"));
});

test("a provisioner disposed while queued never spawns", async ({ dir, startHost, skip }) => {
  skip(...NO_BOOT_GATE);
  const ahead = watchedInterpreter(dir, { name: "ahead", held: true });
  const queued = watchedInterpreter(dir, { name: "queued" });
  const script = `
    import { existsSync } from "node:fs";
    import { setTimeout as sleep } from "node:timers/promises";
    const first = provision({ python: "${ahead.path}" }).ensure();
    while (!existsSync("ahead.runs")) await sleep(10);
    const second = provision({ python: "${queued.path}" });
    const refused = second.ensure().catch((error) => error.message);
    await sleep(50);
    await second.dispose();
    report(await refused);
    await first;
    report((await provision().execute("1 + 1")).result);
  `;
  const host = startHost(script, limit(1));
  expect(await host.next()).toContain("Kernel has been shut down");
  ahead.release();
  expect(await host.next()).toBe("2");
  expect(queued.runs()).toEqual([]);
});

test.for([
  ["runs its bootstrapCode", `{ bootstrapCode: ${JSON.stringify(waitForFile("never"))} }`],
  ["waits for its readyGate", "{ readyGate: new Promise(() => {}) }"],
  ["has failed to start", '{ python: "/bin/false" }'],
])("a provisioner that %s holds no place", async ([, options], { startHost }) => {
  const script = `
    provision(${options}).ensure().catch(() => {});
    report((await provision().execute("1 + 1")).result);
  `;
  expect(await startHost(script, limit(1)).next()).toBe("2");
});
