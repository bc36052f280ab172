import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CodeMode } from "ipython-provisioner/code-mode";
import { figure, medians } from "../harness.js";

const METHOD = `Code mode: medians of whole scripts, start to result, with the contenders taking turns 200 ms apart, which lets
our spare guest start. A call's cost is a thousandth of a script that makes 1,000. The tool is unsafe, and its arguments
are validated. Ours has \`durability: "process"\`; pi-durable has its SQLite storage (WAL, \`synchronous = NORMAL\`) on the
same disk, and only its tool's \`execute\` is timed. Each of its tool calls is also a task of the harness, and ours is not.
pi-codemode journals nothing, so a verdict counts it only where a script makes no calls.`;

const [major, minor] = process.versions.node.split(".").map(Number);
const hasPeers = major > 22 || (major === 22 && minor >= 19);
// Not the temporary folder, which may be in memory, where a sync is free.
const dir = mkdtempSync(".cache/bench-code-mode-");

const echo = {
  name: "echo",
  description: "Gives its text back",
  parameters: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
  execute: async ({ text }) => ({ output: [{ type: "text", text }] }),
};
const catalogue = { tools: [echo], globals: [{ name: "same", execute: async (args) => args }] };

async function timed(run) {
  const began = performance.now();
  const { content } = await run();
  return { ms: performance.now() - began, text: content.at(-1).text };
}

function startOurs(name, durability, language) {
  const codeMode = new CodeMode({ ...catalogue, journal: join(dir, name), durability });
  // With an id, so that the outcome is stored.
  const time = (code) => timed(() => codeMode.run(code, { runId: randomUUID(), language }));
  return { time, close: () => codeMode.close() };
}

const sessions = {
  ours: startOurs("ours", "process"),
  synced: startOurs("synced", "machine"),
  python: startOurs("python", "process", "python"),
};
if (hasPeers) {
  const { startDurable, startSandbox } = await import("../contenders/pi-code-mode.js");
  sessions.durable = await startDurable(join(dir, "peer"), catalogue);
  sessions.sandbox = startSandbox(catalogue);
}

const print = (...cells) => console.log(`| ${cells.join(" | ")} |`);
const verdict = (met, ratio) => `${met ? "met" : "**missed**"} (${figure(ratio)} ×)`;

async function compare(measure, { javascript, python, expected, calls, rounds, times }) {
  const turns = Object.fromEntries(Object.keys(sessions).map((name) => [name, 1]));
  const row = await medians({ rounds, turns }, async (name) => {
    await sleep(200);
    const { ms, text } = await sessions[name].time(name === "python" ? python : javascript);
    assert.equal(text.trim(), expected, `${name} gave ${text}`);
    return ms / (calls ?? 1);
  });
  const ratio = (calls ? row.durable : Math.min(row.durable, row.sandbox)) / row.ours;
  const names = ["ours", "synced", "python", "durable", "sandbox"];
  const figures = names.map((name) => (name in row ? `${figure(row[name])} ms` : ""));
  print(
    measure,
    ...figures,
    times > 1 ? `${times} × faster` : "no slower",
    hasPeers ? verdict(ratio >= times, ratio) : "",
  );
}

const sequence = (javascript, python) => ({
  javascript: `let last; for (let i = 0; i < 1000; i++) last = await ${javascript}; return last`,
  python: `for i in range(1000): last = await ${python}\nlast`,
  expected: "999",
  calls: 1000,
  rounds: 3,
});

/** Suspends a run after `count` results, and times both getting there and resuming it in a new `CodeMode`. */
async function liveAndReplay(count) {
  const options = { tools: [echo], journal: join(dir, randomUUID()), durability: "process" };
  const stop = new AbortController();
  const halt = () => new Promise(() => stop.abort());
  const first = new CodeMode({ ...options, globals: [{ name: "gate", execute: halt }] });
  await sleep(200);
  const code = `for (let i = 0; i < ${count}; i++) await tools.echo({ text: "" + i }); return await gate()`;
  const began = performance.now();
  await assert.rejects(first.run(code, { runId: "run", suspend: stop.signal }));
  const live = performance.now() - began;
  await first.close();
  const second = new CodeMode({ ...options, globals: [{ name: "gate", execute: () => "open" }] });
  await sleep(200);
  const { ms, text } = await timed(() => second.resume("run"));
  assert.equal(text, "open");
  await second.close();
  return { live, replay: ms };
}

try {
  console.log(`\n${METHOD}${hasPeers ? "" : "\nThe peers need Node 22.19, so these figures are ours alone."}\n`);
  print("measure", "ours", "ours, synced", "ours, Python", "pi-durable", "pi-codemode", "target", "verdict");
  print(...Array(8).fill("---"));
  await compare("`return 1`", { javascript: "return 1", python: "1", expected: "1", rounds: 11, times: 10 });
  await compare("a tool call", { ...sequence('tools.echo({ text: "" + i })', "tools.echo(text=str(i))"), times: 10 });
  await compare("a global call", { ...sequence("same(i)", "same(i)"), times: 2 });
  await compare("10 million steps", {
    javascript: "let sum = 0; for (let i = 0; i < 1e7; i++) sum += i; return sum",
    python: "total = 0\nfor i in range(10**7): total += i\ntotal",
    expected: "49999995000000",
    rounds: 3,
    times: 1,
  });
  const cases = { short: [1000, "replay"], long: [10_000, "replay"], live: [10_000, "live"] };
  const { short, long, live } = await medians(
    { rounds: 3, turns: { short: 1, long: 1, live: 1 } },
    async (name) => (await liveAndReplay(cases[name][0]))[cases[name][1]],
  );
  const replay = (target, met, ratio) =>
    print("replay of 10,000 results", `${figure(long)} ms`, "", "", "", "", target, verdict(met, ratio));
  replay(`linear: at most 12 × the ${figure(short)} ms of 1,000`, long <= 12 * short, long / short);
  replay(`faster than the live ${figure(live)} ms`, long < live, live / long);
} finally {
  await Promise.all(Object.values(sessions).map((session) => session.close()));
  rmSync(dir, { recursive: true, force: true });
}
