import { describe, expect } from "vitest";
import { rejection, waitUntil } from "../support/index.js";
import { said } from "./kit.js";
import { bodyOf, failureOf, LANGUAGES, outputOf, statusesOf, test } from "./support.js";

const HOLD = 'await tools.read({"text": "held"})';
const CANNOT = "ResumeError: The script was interrupted, and cannot resume: ";

describe.each(LANGUAGES)("in %s", (language) => {
  const pick = (javascript: string, python: string) => (language === "python" ? python : javascript);

  test("finished calls give their results, safe ones and globals run again, and unsafe ones do not", async ({
    codeMode,
    interrupt,
    kit,
  }) => {
    const calls = 'tools.read({"text": "held 1"}), ask({"text": "held 2"}), tools.write({"text": "held"})';
    await interrupt(
      pick(
        `const first = await tools.write({ text: "a" });
         return [first, ...(await Promise.all([${calls}].map((call) => call.catch((error) => error.message))))]`,
        `[await tools.write(text="a"), *map(str, await asyncio.gather(${calls}, return_exceptions=True))]`,
      ),
      language,
    );
    const running = codeMode.run("ignored", { runId: "run" });
    expect(JSON.parse(await outputOf(running))).toEqual([
      "a",
      "held 1",
      "held 2",
      "Tool write was interrupted and may have partially run",
    ]);
    expect(kit.log).toEqual(["read held 1", "ask held 2"]);
    expect(kit.launches[0]?.idempotencyKey).toBe("run/2");
    expect(statusesOf(await running)).toEqual(["1 write ok", "2 read ok", "4 write error"]);
  });

  test("results are delivered in the order in which they first arrived", async ({
    codeMode,
    interrupt,
    kit,
    store,
  }) => {
    const code = pick(
      `const order = [];
       await Promise.all([1, 2, 3].map(async (n) => order.push(await tools.write({ text: "held " + n }))));
       ${HOLD}; return order`,
      `order = []
async def one(n): order.append(await tools.write(text=f"held {n}"))
await asyncio.gather(one(1), one(2), one(3))\n${HOLD}\norder`,
    );
    await interrupt(code, language, async () => {
      for (const number of [3, 1, 2]) (await kit.launched(`held ${number}`)).finish();
      await kit.launched("held");
    });
    expect(await outputOf(codeMode.resume("run"))).toBe('["held 3","held 1","held 2"]');
    expect([store.records("start").length, store.records("attempt").map(({ number }) => number)]).toEqual([1, [1, 2]]);
  });

  test("another fingerprint cannot resume", async ({ codeMode, interrupt, store, kit }) => {
    await interrupt(HOLD, language);
    store.editStart({ fingerprint: "other/9" });
    expect(await failureOf(codeMode.resume("run"))).toContain(
      `${CANNOT}it began on other/9, and this is ${language}/1`,
    );
    expect([kit.log, store.records("attempt").length]).toEqual([[], 1]);
  });
});

test.for<[string, object, string]>([
  ["another version", { version: 2 }, `${CANNOT}it began with engine version 2, and this is 1`],
  ["a version with other fields", { version: 2, source: [] }, `${CANNOT}it began with engine version 2, and this is 1`],
  [
    "an expired deadline",
    { deadline: 1 },
    "TimeoutError: The script was interrupted, and its deadline passed before it was resumed",
  ],
])("%s ends a run for good, and starts no guest", async ([, fields, message], { codeMode, interrupt, store, kit }) => {
  await interrupt(HOLD);
  store.editStart(fields);
  expect(await failureOf(codeMode.resume("run"))).toBe(message);
  expect([kit.log, store.records("attempt").length, await codeMode.pending()]).toEqual([[], 1, []]);
});

test("a run has 5 attempts", async ({ codeMode, interrupt, kit, store }) => {
  for (let attempt = 1; attempt <= 5; attempt++) {
    kit.isHolding = true;
    await interrupt(HOLD);
  }
  expect(bodyOf(await codeMode.resume("run"))).toBe(
    `${CANNOT}it has had its 5 attempts\nTool calls made before the failure (they are not undone): read (cancelled)`,
  );
  expect(store.records("attempt")).toHaveLength(5);
});

test("a count that was never recorded is written once the replay reaches it", async ({
  codeMode,
  interrupt,
  store,
}) => {
  await interrupt(`await ask(); await ask(); ${HOLD}`);
  store.drop(({ type, after }) => type === "count" && after === 1);
  await outputOf(codeMode.resume("run"));
  expect(store.records("count").filter(({ after }) => after === 1)).toEqual([{ type: "count", after: 1, calls: 2 }]);
});

test("an interrupted call stays interrupted in the next replay", async ({ codeMode, interrupt, kit }) => {
  const code = `const error = await tools.write({ text: "held" }).catch((error) => error); ${HOLD}; return error.structuredOutput`;
  await interrupt(code);
  kit.isHolding = true;
  await interrupt(code);
  expect(await outputOf(codeMode.resume("run"))).toBe("Tool write was interrupted and may have partially run");
  expect(kit.log).toEqual(["read held"]);
});

test.for<[string, string, "safe" | "unsafe" | undefined, string]>([
  ["has become unsafe", "read", "unsafe", "Error: Tool read was interrupted and may have partially run"],
  ["has become safe", "write", "safe", "Error: Tool write was interrupted and may have partially run"],
  ["is gone", "read", undefined, "Error: Tool read is no longer available"],
])("a running call whose tool %s does not run again", async ([, name, replay, message], { open, interrupt }) => {
  await interrupt(`await tools.${name}({ text: "held" })`);
  const tools = replay ? [{ name, replay, execute: () => said("ran") }] : [];
  expect(await failureOf(open({ tools }).resume("run"))).toBe(message);
});

test("a replay sees the catalogue of its start", async ({ open, interrupt }) => {
  await interrupt('await ask({ text: "held" }); return [ALL_TOOLS.length, searchTools("write").length]');
  expect(await outputOf(open({ tools: [] }).resume("run"))).toBe("[2,1]");
});

test.for<[string, object, string]>([
  ["a record of no known type", { type: "what" }, "record 5 of `run:run` is damaged"],
  ["a call out of order", { type: "call", id: 9, kind: "tool", name: "read" }, "call 9 is out of order"],
  ["a result of no call", { type: "result", id: 0 }, "call 0 has a result too many"],
])("%s rejects, and the run can be forgotten", async ([, record, message], { codeMode, interrupt, store, kit }) => {
  await interrupt(HOLD);
  store.records().push({ type: "", ...record });
  expect((await rejection(codeMode.resume("run"))).message).toContain(message);
  await codeMode.forget("run");
  expect([kit.log, await codeMode.pending()]).toEqual([[], []]);
});

test("5,000 calls that are made at once are replayed, and none runs again", async ({ codeMode, interrupt, kit }) => {
  const code = `const all = await Promise.all(Array.from({ length: 5000 }, () => ask())); ${HOLD}; return all.length`;
  await interrupt(code, "javascript", () => waitUntil(() => kit.launches.length > 5000));
  expect([await outputOf(codeMode.resume("run")), kit.log]).toEqual(["5000", ["read held"]]);
});
