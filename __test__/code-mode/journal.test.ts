import { describe, expect } from "vitest";
import { rejection, waitUntil } from "../support/index.js";
import { failureOf, LANGUAGES, outputOf, statusesOf, test } from "./support.js";

const runId = "run";
const at = expect.any(Number);

describe.each(LANGUAGES)("in %s", (language) => {
  const pick = (javascript: string, python: string) => (language === "python" ? python : javascript);
  const TWO_WRITES = 'await tools.write({"text": "a"})\nawait tools.write({"text": "b"})';

  test("a run is recorded as the format says", async ({ codeMode, store }) => {
    await codeMode.run('store("k", [1])');
    const source = `${pick("//", "#")} @options: {"timeout_ms": 60000}\ntext(await tools.read({"text": "a"}))`;
    const result = await codeMode.run(source, { runId, language });
    const tool = { description: "", parameters: null, deferred: false };
    const tools = [
      { name: "read", ...tool, safe: true },
      { name: "write", ...tool, safe: false },
    ];
    expect(store.records()).toEqual([
      {
        type: "start",
        version: 1,
        fingerprint: expect.stringMatching(`^${language}/1`),
        language,
        source,
        conversationId: "default",
        at,
        seed: expect.any(Number),
        deadline: store.records()[0]?.at + 60_000,
        maxOutputTokens: 10_000,
        catalogue: { tools, globals: ["ask"], namespaces: [] },
        store: { k: "[1]" },
      },
      { type: "attempt", number: 1, at },
      { type: "call", id: 1, kind: "tool", name: "read", args: '{"text":"a"}' },
      { type: "count", after: 0, calls: 1 },
      { type: "result", id: 1, at, durationMs: expect.any(Number), value: '"a"' },
      { type: "outcome", result },
    ]);
  });

  test("a call launches only once it is committed", async ({ codeMode, store, kit }) => {
    const { reached, release } = store.stall("call");
    const running = codeMode.run(TWO_WRITES, { runId, language });
    await reached;
    // A whole run later, the engine has had every chance.
    await codeMode.run("");
    expect(kit.log).toEqual([]);
    release();
    await outputOf(running);
    expect(kit.log).toEqual(["write a", "write b"]);
  });

  test.for<[string, string[], string[]]>([
    ["start", [], ["write a", "write b"]],
    ["call", [], ["write a", "write b"]],
    ["result", ["write a"], ["write a"]],
    ["outcome", ["write a", "write b"], ["write a", "write b"]],
  ])(
    "when the commit of a %s fails, the run rejects and can go on",
    async ([type, before, after], { codeMode, store, kit }) => {
      store.fail(type);
      await expect(codeMode.run(TWO_WRITES, { runId, language })).rejects.toThrow(
        "Cannot write the journal: the disk is full",
      );
      expect([kit.log, await codeMode.pending()]).toEqual([before, type === "start" ? [] : [runId]]);
      const { isError } = await codeMode.run(TWO_WRITES, { runId, language });
      expect([kit.log, isError, await codeMode.pending()]).toEqual([after, type === "result", []]);
    },
  );

  test("50 results that finish together take fewer than 10 commits", async ({ codeMode, store, kit }) => {
    const code = pick(
      'return (await Promise.all(Array.from({ length: 50 }, () => tools.read({ text: "held" })))).length',
      'len(await asyncio.gather(*(tools.read(text="held") for _ in range(50))))',
    );
    const running = codeMode.run(code, { runId, language });
    await waitUntil(() => kit.launches.length === 50);
    const before = store.commits.length;
    for (const launch of kit.launches) launch.finish();
    expect(await outputOf(running)).toBe("50");
    expect(store.commits.length - before).toBeLessThan(10);
  });

  test("the clock is the recorded time of the latest result, in UTC", async ({ codeMode, store, interrupt }) => {
    const now = pick(
      "[Date.now(), new Date().getHours()]",
      "[round(time.time() * 1000), datetime.datetime.now().hour]",
    );
    await interrupt(
      `${pick("", "import time, datetime")}\ntext(${now}); await ask(); text(${now}); _ = await ask({"text": "held"})`,
      language,
    );
    store.editStart({ at: 3_600_000 });
    Object.assign(store.records("result")[0] ?? {}, { at: 7_200_001 });
    expect(await outputOf(codeMode.resume(runId))).toBe("==> text 1/2 <==\n[3600000,1]\n==> text 2/2 <==\n[7200001,2]");
  });

  test("each run has randomness of its own", async ({ codeMode }) => {
    const code = pick(
      "return [Math.random(), Math.random()]",
      "import random, uuid; [random.random(), str(uuid.uuid4())]",
    );
    const outputs = await Promise.all([1, 2].map(() => outputOf(codeMode.run(code, { language }))));
    expect(new Set(outputs.flatMap((output) => JSON.parse(output))).size).toBe(4);
  });

  test("an abort ends a run for good, and aborts its calls", async ({ codeMode, kit }) => {
    const stop = new AbortController();
    const running = codeMode.run('await tools.write({"text": "held"})', { runId, language, signal: stop.signal });
    const { signal } = await kit.launched("held");
    stop.abort();
    expect(await failureOf(running)).toBe("AbortError: The script was aborted");
    expect([signal.aborted, statusesOf(await running)]).toEqual([true, ["1 write cancelled"]]);
    expect(await codeMode.resume(runId)).toEqual(await running);
  });

  test("closing rejects a run, aborts its calls and leaves it resumable", async ({ codeMode, open, kit }) => {
    const closed = rejection(codeMode.run('text(await tools.read({"text": "held"}))', { runId, language }));
    const { signal } = await kit.launched("held");
    await codeMode.close();
    expect([(await closed).message, signal.aborted]).toEqual([
      "Code mode has been closed\n\nhint: a run that was under way can be resumed from its journal",
      true,
    ]);
    await expect(codeMode.run("")).rejects.toThrow("Code mode has been closed");
    kit.isHolding = false;
    expect(await outputOf(open().resume(runId))).toBe("held");
  });
});

test("the outcome is stored before it is returned, and a rerun starts no guest", async ({
  codeMode,
  open,
  store,
  kit,
}) => {
  const { reached, release } = store.stall("outcome");
  let hasReturned = false;
  const running = codeMode.run('return tools.write({ text: "a" })', { runId }).finally(() => (hasReturned = true));
  await reached;
  expect([await codeMode.pending(), hasReturned]).toEqual([[runId], false]);
  release();
  const [result, commits] = [await running, store.commits.length];
  expect(await open({ python: "/none" }).run("other code", { runId, language: "python" })).toEqual(result);
  expect([store.commits.length, kit.log]).toEqual([commits, ["write a"]]);
});

test("a call whose commit outlasts the script is never launched", async ({ codeMode, store, kit }) => {
  const [stop, { reached, release }] = [new AbortController(), store.stall("call")];
  const running = codeMode.run("await tools.write()", { signal: stop.signal });
  await reached;
  stop.abort();
  await codeMode.run("");
  release();
  expect([statusesOf(await running), kit.log]).toEqual([["1 write cancelled"], []]);
});

test("a signal that has fired already starts no guest", async ({ codeMode, store }) => {
  expect(await failureOf(codeMode.run("text(1)", { runId, signal: AbortSignal.abort() }))).toMatch(/^AbortError/);
  expect(store.records().map(({ type }) => type)).toEqual(["start", "outcome"]);
});

test.for([
  [undefined, ["write"]],
  ["process", []],
] as const)("with durability %s, the synced commits admit %j", async ([durability, names], { open, store }) => {
  await open({ durability }).run("await tools.read(); await ask(); await tools.write(); await tools.read()");
  const synced = store.commits.filter(({ sync }) => sync);
  expect(synced.map(({ entries }) => entries[0]?.record.name)).toEqual(names);
});

test("a host that has been fenced out launches nothing more", async ({ codeMode, open, kit }) => {
  const stale = rejection(
    codeMode.run('await tools.read({ text: "held" }); await tools.write({ text: "once" })', { runId }),
  );
  const held = await kit.launched("held");
  kit.isHolding = false;
  await outputOf(open().resume(runId));
  held.finish();
  expect((await stale).message).toBe("Another host has taken over `run:run`, or it was forgotten");
  expect(await stale).toMatchObject({ code: "RUN_TAKEN_OVER" });
  expect(kit.log).toEqual(["read held", "read held", "write once"]);
});

test("callers that ask for one run at once share it", async ({ codeMode, kit }) => {
  const [one, other] = await Promise.all([1, 2].map(() => codeMode.run("await tools.write()", { runId })));
  expect([one, kit.launches.length]).toEqual([other, 1]);
});

test("a run that is asked for while it is being suspended is resumed", async ({ codeMode, kit }) => {
  const stop = new AbortController();
  const first = rejection(codeMode.run('return tools.read({ text: "held" })', { runId, suspend: stop.signal }));
  await kit.launched("held");
  kit.isHolding = false;
  stop.abort();
  expect(await outputOf(codeMode.resume(runId))).toBe("held");
  await first;
});

test("a run without an id is not kept", async ({ codeMode, store }) => {
  await codeMode.run("await tools.read()");
  expect(store.list()).toEqual([]);
});

test("a forgotten run is stopped, and its id is free again", async ({ codeMode, kit }) => {
  const stopped = rejection(codeMode.run('await tools.read({ text: "held" })', { runId }));
  const { signal } = await kit.launched("held");
  await codeMode.forget(runId);
  await stopped;
  expect([signal.aborted, await codeMode.pending()]).toEqual([true, []]);
  await expect(codeMode.resume(runId)).rejects.toThrow("Cannot resume `run`: the journal has no such run");
  expect(await outputOf(codeMode.run("return 2", { runId }))).toBe("2");
});

test("a store that gives nonsense is named", async ({ codeMode, store }) => {
  Object.assign(store, { claim: () => "one" });
  await expect(codeMode.run("")).rejects.toThrow("Cannot write the journal: its `claim` gave something unexpected");
});

test("the journal grows in step with the number of calls", async ({ open, store }) => {
  const codeMode = open({ globals: [{ name: "same", execute: (value) => value }] });
  const bytesFor = async (calls: number) => {
    store.commits.length = 0;
    await outputOf(codeMode.run(`for (let i = 0; i < ${calls}; i++) await same(i)`));
    return JSON.stringify(store.commits).length;
  };
  expect(await bytesFor(300)).toBeLessThan(11 * (await bytesFor(30)));
});
