import { readFileSync } from "node:fs";
import { describe, expect } from "vitest";
import { evaluate, fetchValue, py, run, test } from "../support/index.js";
import { changesBy, sharedKernel } from "./support.js";

describe("each kind of value", () => {
  const { python } = sharedKernel(py`
    import array, collections, dataclasses, datetime, decimal, enum, functools, io, pathlib, random, sys, types
    def _clear():
        for name, value in [*globals().items()]:
            if name[0] != "_" and not isinstance(value, types.ModuleType): del globals()[name]`);
  const RECORDS = 'records = [{"n": n} for n in range(50_000)]';
  const POINT =
    "@dataclasses.dataclass\nclass Point:\n  tags: list\n  def tag(self): self.tags.append(1)\np = Point([])";

  test.for([
    ["bindings", "a = b = c = 1000", "a += 1; del b; c = 10**3; d = 1", "added d; changed a; removed b"],
    ["an equal number of another type", "a = 1", "a = True", "changed a"],
    ["a value at a reused address", "a = [0]", "for _ in 1, 2: a = None; a = [_]", "changed a"],
    ["a change that is taken back", "a = [1]", "a.append(2); a.pop()", ""],
    ["aliases and holders", "a = []; b = a; c = {'k': (a,)}; d = []", "a.append(1)", "changed a b c"],
    ["an alias that is deleted", "a = []; b = [a]", "a.append(1); del a", "changed b; removed a"],
    ["a throwaway", "", "for _ in 1, 2: pass", ""],
    ["the user's own _", "_ = a = []", "_.append(1)", "changed a"],
    ["the last result", "a = []; a", "_.append(1)", "changed a"],
    ["two parts that swap places", "a = [[1], [1, 2]]", "a.reverse()", "changed a"],
    ["one that is bound twice", "a = [0]", "a = None; a = [1]", "changed a"],
    ["a large value that was not bound again", RECORDS, "records = undefined()", ""],
    ["a library's function with state", "from random import randint, random as draw", "randint(1, 2), draw()", ""],
    ["a cycle", "a = []; a.append(a)", "a.append(1)", "changed a"],
    ["a function's globals", "a = []; n = 0.5\ndef f(): global n; n += 1; a.append(1)", "f()", "changed a n"],
    ["a closure", "f = (lambda seen: lambda: seen.append(1))([])", "f()", "changed f"],
    ["a bound method", "a = []; add = a.append", "add(1)", "changed a add"],
    ["a cached function", "f = functools.cache(lambda n: n)", "f(1)", ""],
    ["a value that a library holds", "a = sys.kept = []", "sys.kept.append(1)", "changed a"],
    ["a dataclass that is read", POINT, "repr(p), p == p, dataclasses.asdict(p)", ""],
    ["a dataclass that is changed", POINT, "p.tag()", "changed p"],
    ["a class, and not its instances", "class A: n = 0\nclass B(A): pass\nb = B()", "A.n += 1", "changed A"],
    ["slots", "class S: __slots__ = 'a'\ns = S(); t = S()", "s.a = 1; t", "changed s"],
    ["a namespace", "a = types.SimpleNamespace(); b = types.SimpleNamespace()", "a.x = 1; b", "changed a"],
    ["a named tuple", "N = collections.namedtuple('N', 'a'); n = N([])", "n.a.append(N)", "changed n"],
    ["an enum", "class E(enum.Enum): a = 1\ne = E.a", "e.name, E(1)", ""],
    ["a defaultdict that is read", "a = collections.defaultdict(list)", "a[1]", "changed a"],
    ["the order of keys", "a = collections.OrderedDict(x=1, y=2)", "a.move_to_end('x')", "changed a"],
    ["a counter and a deque", "a = collections.Counter(); b = collections.deque()", "a[1] += 1; b", "changed a"],
    ["buffers", "a = bytearray(9); b = array.array('d', [1])", "a[3] = 1; b[0] = 2", "changed a b"],
    [
      "plain values",
      "a = [datetime.datetime.now(), decimal.Decimal(1), pathlib.Path('a')]",
      "str(a[2]), hash(a[2])",
      "",
    ],
    ["a random generator", "a = random.Random(1); b = random.Random(1)", "a.random(), b", "changed a"],
    [
      "text that C code reads",
      "a = 'é' * 600; b = ['é' * 600] * 99",
      "getattr(sys, a, 0), hasattr(sys, b[0]), type(a, (), {}), type(b[0], (), {});",
      "",
    ],
    ["an iterator", "a = iter([1]); b = iter([1])", "next(a)", "unknown a"],
    ["a file", "a = io.StringIO()", "a.write('x')", "unknown a"],
    ["a generator's effects", "a = []; g = (a.append(n) for n in [1])", "next(g)", "changed a; unknown g"],
    ["a memory view", "a = bytearray(9); v = memoryview(a)", "v[0] = 1", "changed a; unknown v"],
    ["a view of a large buffer", "a = bytearray(10**8); v = memoryview(a)", "v[70_007] = 1", "unknown a v"],
    ["a large value out of reach", `${RECORDS}; a = []`, "a.append(1)", "changed a"],
    ["one whose name is an attribute's", `${RECORDS}; a = types.SimpleNamespace(eval=1)`, "a.eval, a.records", ""],
    ["one beside a change to the last result", `${RECORDS}; a = []; a`, "a.append(1)", "changed a"],
    ["a large value that is read", RECORDS, "len(records)", "unknown records"],
    ["one that is changed throughout", RECORDS, "[each.clear() for each in records];", "changed records"],
    ["a part of one", `${RECORDS}; a = records[30_007]`, "a.clear()", "changed a; unknown records"],
    [
      "a part of one that is let go",
      `${RECORDS}; a = records[30_007]`,
      "a.clear(); a = 0",
      "changed a; unknown records",
    ],
    [
      "one by way of its part",
      `${RECORDS}; a = records[30_007]`,
      "records[30_007].clear()",
      "changed a; unknown records",
    ],
    [
      "one by way of a method",
      `${RECORDS}\nclass A:\n  def f(self): records[30_007].clear()\na = A()`,
      "a.f()",
      "unknown records",
    ],
    [
      "one by way of a generator",
      `${RECORDS}; g = (records[n].clear() for n in [30_007])`,
      "next(g)",
      "unknown g records",
    ],
    ["one by way of exec", RECORDS, "exec('records[30_007].clear()')", "unknown records"],
    ["one by way of __main__", RECORDS, "sys.modules['__main__'].records[30_007].clear()", "unknown records"],
    ["one by way of a magic", RECORDS, "%time records[30_007].clear()", "unknown records"],
    ["one beside a command", `${RECORDS}; a = 1`, "a = !true", "changed a"],
    ["one beside a cell magic", `${RECORDS}; a = []`, "%%time\na.append(1)", "changed a"],
    ["a long text that is read", "a = 'x' * 10**8", "a[:5]", ""],
    ["an awaiting cell", "import asyncio; a = []", "await asyncio.sleep(0); a.append(1)", "changed a"],
    ["a cell that does not compile", "a = []", "a.append(1", ""],
  ] as const)("%s", async ([, setup, code, expected]) => {
    await run(python, `_clear(); _ = None; del _\n${setup}`);
    expect(await changesBy(python, code)).toBe(expected);
  });
});

test("a result has no changes unless they are asked for", async ({ python }) => {
  expect(await python.execute("a = 1")).not.toHaveProperty("changes");
});

test("nothing that a cell defined is called, by a report or by variables()", async ({ python }) => {
  await run(python, readFileSync(new URL("nosy.py", import.meta.url), "utf8"));
  await run(python, "_calls.clear()");
  const cell = await run(python, "globals();", { reportChanges: true });
  await python.manager?.variables();
  expect(await fetchValue(python, "sorted(set(_calls))")).toEqual([]);
  expect(cell.changes).toMatchObject({ added: [], changed: [], removed: [] });
});

test("a cell sees the same finalizers, reference counts and collector as without a report", async ({ python }) => {
  const setup = py`
    import gc, sys
    class Noisy:
        def __del__(self): print("freed")
    a, b, c = Noisy(), [Noisy()], bytearray(9)`;
  const code = "print(sys.getrefcount(a), gc.isenabled()); del a; b.clear(); c.extend(b'x'); print('end')";
  await run(python, setup);
  const { stdout } = await run(python, code);
  await run(python, setup);
  expect((await run(python, code, { reportChanges: true })).stdout).toBe(stdout);
  await run(python, "gc.disable()", { reportChanges: true });
  expect(await evaluate(python, "gc.isenabled()")).toBe("False");
});

test("deep nesting and odd names do not fail a cell", async ({ python }) => {
  await run(python, "a = []\nfor _ in range(100_000): a = [a]\nglobals()[1] = 2");
  expect(await changesBy(python, py`len(a); globals()["b\ud800"] = 1`)).toMatch(/^added b.+; unknown a$/);
});

test("random programs are reported as deep copies from before and after them say", async ({ python }) => {
  await run(python, readFileSync(new URL("oracle.py", import.meta.url), "utf8"));
  let settled = 0;
  for (let round = 0; round < 200; round++) {
    const code = await fetchValue<string>(python, `_next_cell(${round})`);
    const { changes } = await python.execute(code, { reportChanges: true });
    const truth = await fetchValue<Record<string, string[]>>(python, "_what_happened()");
    const { added = [], changed = [], removed = [], unknown = [] } = changes ?? {};
    const missed = truth.different?.filter((name) => !changed.includes(name) && !unknown.includes(name));
    const wronged = changed.filter((name) => truth.untouched?.includes(name));
    const expected = { added: truth.added, removed: truth.removed, missed: [], wronged: [] };
    expect({ added, removed, missed, wronged }, `round ${round}:\n${code}`).toEqual(expected);
    if (truth.large?.length === 0) expect(unknown.join(), code).not.toMatch(/v\d/);
    settled += changed.length;
  }
  expect(settled).toBeGreaterThan(100);
});
