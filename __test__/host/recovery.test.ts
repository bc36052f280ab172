import { AsyncLocalStorage } from "node:async_hooks";
import { expect } from "vitest";
import { failure, fetchValue, py, recordingHandler, run, test } from "../support/index.js";

const ALLOWED = { nativeRecovery: true };
const REFUSED = { status: "not_authorized", reason: "active_cell_required" };
const READ = "await rlm.prime_context({'turn': 1})";

test("a cell run with nativeRecovery reads history, and the reply lands uncut in the result", async ({ provision }) => {
  const reply = { status: "ok", text: "x".repeat(5000) };
  const { handler, payloads } = recordingHandler(reply);
  const python = provision({ hostHandlers: { prime_context: handler } });
  const cell = await run(python, `len((${READ})['text'])`, { ...ALLOWED, maxOutputChars: 1000 });
  expect([cell.result, cell.nativeRecoveries]).toEqual(["5000", [reply]]);
  expect(payloads).toEqual([{ request: { turn: 1 } }]);
});

test.for([READ, "await rlm.host_request('prime_context', {'nativeRecovery': True})"])(
  "%s is refused in an ordinary cell, even after one that was allowed",
  async (code, { provision }) => {
    const { handler, payloads } = recordingHandler();
    const python = provision({ hostHandlers: { prime_context: handler } });
    expect((await run(python, "1", ALLOWED)).nativeRecoveries).toBeUndefined();
    expect(await fetchValue(python, code)).toEqual(REFUSED);
    expect(payloads).toEqual([]);
  },
);

test("an earlier cell's task is refused, although both cells were allowed", async ({ provision }) => {
  const python = provision({ hostHandlers: { prime_context: async () => ({ status: "ok" }) } });
  const code = py`
    go = asyncio.Event()
    async def later():
        await go.wait()
        return ${READ}
    task = asyncio.create_task(later())
  `;
  await run(python, code, ALLOWED);
  expect(await fetchValue(python, "go.set() or await task", ALLOWED)).toEqual(REFUSED);
});

test.for<[string, string]>([
  ["one after another", `[${READ} for _ in range(10)]`],
  ["at once", "await asyncio.gather(*map(rlm.prime_context, range(10)))"],
])("each cell has 8 requests, made %s", async ([, replies], { provision }) => {
  const python = provision({ hostHandlers: { prime_context: async () => ({ status: "ok" }) } });
  for (let cell = 0; cell < 2; cell++) {
    expect(await fetchValue(python, `[reply['status'] for reply in ${replies}]`, ALLOWED)).toEqual([
      ...Array(8).fill("ok"),
      ...Array(2).fill("budget_refused"),
    ]);
  }
});

test("the handler is told how many of the 64 KiB are left, and a reply past them is refused", async ({ provision }) => {
  const reply = { status: "ok", text: "é".repeat(15_000) };
  const budgets: unknown[] = [];
  const python = provision({
    hostHandlers: {
      prime_context: async (_payload, { nativeRecovery }) => {
        budgets.push(nativeRecovery?.maxBytes);
        return reply;
      },
    },
  });
  const statuses = await fetchValue(python, `[(${READ})['status'] for _ in range(3)]`, ALLOWED);
  expect(statuses).toEqual(["ok", "ok", "budget_refused"]);
  expect(budgets).toEqual([0, 1, 2].map((used) => 65_536 - used * Buffer.byteLength(JSON.stringify(reply))));
});

test("replies that are open at once share the 64 KiB", async ({ provision }) => {
  const python = provision({
    hostHandlers: { prime_context: async () => ({ status: "ok", text: "x".repeat(30_000) }) },
  });
  const replies = "await asyncio.gather(*map(rlm.prime_context, range(4)))";
  expect(await fetchValue(python, `[reply['status'] for reply in ${replies}].count('ok')`, ALLOWED)).toBe(2);
});

test("the handler runs inside the cell's runNativeRecovery", async ({ provision }) => {
  const scope = new AsyncLocalStorage<string>();
  const python = provision({ hostHandlers: { prime_context: async () => ({ scope: scope.getStore() }) } });
  const reply = await fetchValue(python, READ, { ...ALLOWED, runNativeRecovery: (read) => scope.run("mine", read) });
  expect(reply).toEqual({ scope: "mine" });
});

test("an allowed cell learns that there is no handler", async ({ python }) => {
  expect(await failure(python, READ, ALLOWED)).toBe('RuntimeError: host request type "prime_context" is not available');
});
