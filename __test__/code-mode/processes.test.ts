import { readdirSync, readFileSync } from "node:fs";
import { expect } from "vitest";
import {
  descendantsOf,
  hasFile,
  isAlive,
  NO_SIGNALS,
  NO_SPECIAL_FILES,
  SLEEP_COMMAND,
  signalProcess,
  skipIf,
  waitUntil,
  waitUntilGone,
  writeFile,
  writeHostScript,
} from "../support/index.js";
import { hostSource } from "./hosts.js";
import { test } from "./support.js";

const STAY_ALIVE = "setInterval(() => {}, 1000);";

/** Reports twice, and leaves a guest of each language spinning. Python's has a child. */
const SPIN = `
  const codeMode = open(options);
  codeMode.run('await tools.read({ text: "a" }); for (;;) {}').catch(() => {});
  codeMode.run('import subprocess; subprocess.Popen(${SLEEP_COMMAND}); await tools.read(text="a")\\nwhile True: pass', { language: "python" }).catch(() => {});
`;

/** Source that waits for the test to write a file. */
const waitFor = (name: string) =>
  `while (!existsSync("${name}")) await new Promise((resolve) => setTimeout(resolve, 10));`;

test("guests and their children die with a host that is killed", async ({ dir, startHost }) => {
  const host = startHost(hostSource(dir) + SPIN);
  await host.next();
  await host.next();
  const guests = descendantsOf(host.pid);
  expect(guests.length).toBeGreaterThanOrEqual(4);
  signalProcess(host.pid, "SIGKILL");
  await waitUntilGone(...guests);
});

test("guests die with a worker that is terminated, and the host lives on", async ({ dir, startHost }) => {
  const host = startHost(`
    import { existsSync } from "node:fs";
    import { Worker } from "node:worker_threads";
    const worker = new Worker(${JSON.stringify(writeHostScript(dir, hostSource(dir) + SPIN))});
    ${waitFor("end")}
    await worker.terminate();
    report("ended");
    ${STAY_ALIVE}`);
  await host.next();
  await host.next();
  const guests = descendantsOf(host.pid);
  expect(guests.length).toBeGreaterThanOrEqual(4);
  writeFile(dir, "end");
  expect(await host.next()).toBe("ended");
  await waitUntilGone(...guests);
  expect([isAlive(host.pid), host.stderr]).toEqual([true, ""]);
});

test("a CodeMode that is idle does not keep its host alive", async ({ dir, startHost }) => {
  const host = startHost(`${hostSource(dir)}
    open();
    const codeMode = open(options);
    for (const language of ["javascript", "python"]) report((await codeMode.run("1", { language })).isError);`);
  expect([await host.next(), await host.next(), await host.exit]).toEqual([false, false, { code: 0, signal: null }]);
});

test("closing leaves no process, thread or descriptor", async ({ dir, startHost }) => {
  skipIf(...NO_SPECIAL_FILES);
  const host = startHost(`${hostSource(dir)}
    await open().close();
    report("warm");
    ${waitFor("begin")}
    ${SPIN}
    await codeMode.run("1", { language: "python" });
    ${waitFor("end")}
    await codeMode.close();
    report("closed");
    ${STAY_ALIVE}`);
  const entries = (folder: string) => readdirSync(`/proc/${host.pid}/${folder}`);
  // The runtime starts threads of its own whenever it likes. Ours are named, and so are those that they start.
  const hasOurThread = () =>
    entries("task").some((id) => {
      const path = `/proc/${host.pid}/task/${id}/comm`;
      try {
        return /^(code-mode|tokio)/.test(readFileSync(path, "utf8"));
      } catch {
        return false;
      }
    });
  await host.next();
  await waitUntil(() => !hasOurThread());
  const descriptors = entries("fd").length;
  writeFile(dir, "begin");
  await host.next();
  await host.next();
  expect(hasOurThread()).toBe(true);
  writeFile(dir, "end");
  expect(await host.next()).toBe("closed");
  expect([descendantsOf(host.pid), hasFile(dir, "runs.sqlite-wal")]).toEqual([[], false]);
  await waitUntil(() => !hasOurThread());
  await expect.poll(() => entries("fd").length).toBeLessThanOrEqual(descriptors);
});

test("a JavaScript guest that is killed ends its run, and a spare that is killed is replaced", async ({
  dir,
  startHost,
}) => {
  skipIf(...NO_SIGNALS);
  const host = startHost(`${hostSource(dir)}
    const codeMode = open(options);
    report((await codeMode.run('await tools.read({ text: "held" })')).content[1].text);
    ${waitFor("go")}
    report((await codeMode.run("return 1")).content[1].text);`);
  await host.next();
  const [guest] = descendantsOf(host.pid);
  signalProcess(guest, "SIGKILL");
  expect(await host.next()).toMatch(/^CrashError: The script's process was ended by SIGKILL.*\n.*read \(cancelled\)$/);
  await waitUntil(() => descendantsOf(host.pid).length > 0);
  const [spare] = descendantsOf(host.pid);
  signalProcess(spare, "SIGKILL");
  await waitUntilGone(spare);
  writeFile(dir, "go");
  expect(await host.next()).toBe("1");
});

test("the root entry point imports nothing of code mode, nor any package", () => {
  const seen = new Set([new URL("../../dist/index.js", import.meta.url).href]);
  for (const url of seen) {
    for (const [, name = ""] of readFileSync(new URL(url), "utf8").matchAll(/(?:\bfrom|^import) "([^"]+)";$/gm)) {
      expect(name).toMatch(/^(node:|\.)/);
      if (name.startsWith(".")) seen.add(new URL(name, url).href);
    }
  }
  expect(seen.size).toBeGreaterThan(10);
  expect([...seen].filter((url) => url.includes("/dist/code-mode/"))).toEqual([]);
});

test("a script's local time is UTC, whatever the host's zone", async ({ dir, startHost }) => {
  const script = `${hostSource(dir)}
    const codeMode = open(options);
    const runs = [
      codeMode.run("return new Date(0).getHours()"),
      codeMode.run("import time\\ntime.localtime(0).tm_hour", { language: "python" }),
    ];
    report((await Promise.all(runs)).map(({ content }) => content[1].text));`;
  expect(await startHost(script, { env: { TZ: "EST5EDT" } }).next()).toEqual(["0", "0"]);
});
