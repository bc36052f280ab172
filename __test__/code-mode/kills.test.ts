import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import {
  descendantsOf,
  type Host,
  IS_WINDOWS,
  NO_SIGNALS,
  signalProcess,
  sleep,
  waitUntilGone,
  writeFile,
} from "../support/index.js";
import { hostSource } from "./hosts.js";
import { failureOf, LANGUAGES, outputOf, test } from "./support.js";

async function kill(host: Host): Promise<void> {
  const guests = descendantsOf(host.pid);
  signalProcess(host.pid, "SIGKILL");
  expect(await host.exit).toMatchObject(IS_WINDOWS ? { code: 1 } : { signal: "SIGKILL" });
  await waitUntilGone(...guests);
}

describe.each(LANGUAGES)("in %s", (language) => {
  const pick = (javascript: string, python: string) => (language === "python" ? python : javascript);
  const running = (dir: string, code: string) =>
    `${hostSource(dir)} await open(options).run(${JSON.stringify(code)}, { runId: "run", language: "${language}" });`;

  test("after a kill in a safe call, only that call runs again, with the same clock and randomness", async ({
    dir,
    startHost,
    open,
    kit,
  }) => {
    const values = pick(
      "JSON.stringify([Date.now(), String(new Date()), performance.now(), Math.random()])",
      "str([time.time(), time.monotonic(), datetime.datetime.now(), random.random(), uuid.uuid4()])",
    );
    const code = `${pick("", "import datetime, random, time, uuid")}
first = await tools.write({"text": ${values}})
second = ${values}
await tools.write({"text": second})
await tools.read({"text": "held"})
text([first, second])`;
    const host = startHost(running(dir, code), { env: { TZ: "Asia/Tokyo" } });
    const passed = [await host.next(), await host.next()];
    expect(await host.next()).toBe("held");
    await kill(host);
    kit.isHolding = false;
    const codeMode = open({ journal: join(dir, "runs.sqlite") });
    expect(await codeMode.pending()).toEqual(["run"]);
    expect(JSON.parse(await outputOf(codeMode.resume("run")))).toEqual(passed);
    expect(kit.log).toEqual(["read held"]);
  });

  test("after a kill in an unsafe call, the script is told and the call does not run again", async ({
    dir,
    startHost,
    open,
    kit,
  }) => {
    const host = startHost(running(dir, 'await tools.write({"text": "held"})'));
    await host.next();
    await kill(host);
    expect(await failureOf(open({ journal: join(dir, "runs.sqlite") }).resume("run"))).toBe(
      `${pick("Error", "ToolError")}: Tool write was interrupted and may have partially run`,
    );
    expect(kit.log).toEqual([]);
  });

  test("after a kill between the full output and the outcome, the same file is written", async ({
    dir,
    startHost,
    codeMode,
    store,
    kit,
  }) => {
    const code = `await tools.write({"text": "once"}); text(${pick('"x".repeat(50_000)', '"x" * 50_000')})`;
    // Only a store of the host's own can stop at that very point. Its records are handed on through the report.
    const host = startHost(`${hostSource(dir)}
      const records = [];
      const append = ({ entries }) => entries.some(({ record }) => record.type === "outcome")
        ? new Promise(() => report(records))
        : records.push(...entries.map(({ record }) => record)) > 0;
      const journal = { claim: () => 1, read: () => [], append, list: () => [], remove() {} };
      await open({ ...options, journal }).run(${JSON.stringify(code)}, { runId: "run", language: "${language}" });`);
    await host.next();
    store.logs.set("run:run", await host.next());
    await kill(host);
    const path = join(store.records("folder")[0]?.path, "output.txt");
    expect(readFileSync(path, "utf8")).toBe("x".repeat(50_000));
    writeFileSync(path, "torn".repeat(20_000));
    expect((await codeMode.resume("run")).details.fullOutputPath).toBe(path);
    expect([readFileSync(path, "utf8"), kit.log]).toEqual(["x".repeat(50_000), []]);
    expect(readdirSync(dir).filter((name) => name.startsWith("ipython-provisioner-script-"))).toHaveLength(1);
  });

  test("of two hosts that resume one run, only one goes on", async ({ dir, startHost }) => {
    const first = startHost(running(dir, 'await tools.read({"text": "held"}); await tools.write({"text": "once"})'));
    await first.next();
    await kill(first);
    const resuming = `${hostSource(dir)} await open(options).resume("run").catch((error) => report(error.message));`;
    const rivals = [startHost(resuming)];
    await rivals[0]?.next();
    rivals.push(startHost(resuming));
    await rivals[1]?.next();
    writeFile(dir, "go");
    expect(await Promise.all(rivals.map((host) => host.next()))).toEqual([
      "Another host has taken over `run:run`, or it was forgotten",
      "once",
    ]);
  });
});

const READS_WITH_PYTHON = `
  const program = "import sqlite3; sqlite3.connect('runs.sqlite').execute('SELECT * FROM records').connection.close()";
  (await import("node:child_process")).execFileSync(process.env.IPYTHON_PROVISIONER_PYTHON, ["-c", program]);`;
const OWN_SQLITE = process.versions.bun
  ? '(await import("bun:sqlite")).Database'
  : '(await import("node:sqlite")).DatabaseSync';
const HAS_SQLITE = Boolean(process.versions.bun) || Number.parseInt(process.versions.node, 10) >= 22;

test.for([
  [
    "copies the file, which another program then reads",
    `(await import("node:fs")).readFileSync("runs.sqlite"); ${READS_WITH_PYTHON}`,
  ],
  [
    "reads it with a SQLite of its own",
    HAS_SQLITE && `const own = new (${OWN_SQLITE})("runs.sqlite"); own.exec("SELECT * FROM records"); own.close();`,
  ],
])("later commits outlast a kill of a host that %s", async ([, peek], { dir, startHost, open, kit, skip }) => {
  skip(!peek, "Node 20 has no SQLite");
  const code = 'await tools.write({ text: "paid" }); await tools.read({ text: "held" })';
  const host = startHost(`${hostSource(dir)}
    const codeMode = open(options);
    await codeMode.run("1");
    ${peek}
    await codeMode.run(${JSON.stringify(code)}, { runId: "run" });`);
  expect([await host.next(), await host.next()]).toEqual(["paid", "held"]);
  await kill(host);
  kit.isHolding = false;
  await outputOf(open({ journal: join(dir, "runs.sqlite") }).run(code, { runId: "run" }));
  expect(kit.log).toEqual(["read held"]);
});

test.concurrent.for(LANGUAGES)(
  "a pause of the host uses up neither limit of a %s script",
  async (language, { dir, startHost, skip }) => {
    skip(...NO_SIGNALS);
    const code = `${language === "python" ? "#" : "//"} @options: {"timeout_ms": 4000}
await tools.pause({})
${language === "python" ? "sum(range(5_000_000))" : "for (let i = 0; i < 2e6; i++);"}
text("whole")`;
    // The host stops itself while the script computes.
    const host = startHost(`${hostSource(dir)}
    const pause = () => {
      setTimeout(() => (report("pausing"), process.kill(process.pid, "SIGSTOP")), 5);
      return { output: [] };
    };
    const codeMode = open({ busyLimitMs: 3000, tools: [{ name: "pause", execute: pause }] });
    report((await codeMode.run(${JSON.stringify(code)}, { language: "${language}" })).isError);`);
    await host.next();
    await sleep(4500);
    signalProcess(host.pid, "SIGCONT");
    expect(await host.next()).toBe(false);
  },
);
