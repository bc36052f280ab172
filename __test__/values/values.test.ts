import { createHash, randomBytes } from "node:crypto";
import { runInNewContext } from "node:vm";
import { describe, expect } from "vitest";
import { evaluate, failure, py, run, SEGFAULT, seeded, test, WAYS } from "../support/index.js";

const sha256 = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest("hex");
const holdsItself: unknown[] = [];
holdsItself.push({ again: holdsItself });

describe("conversion", () => {
  test("each value arrives as its counterpart, and comes back as it was", async ({ python }) => {
    const counterparts: [unknown, string][] = [
      [{ a: [1, 2.5, "é\0", null, true] }, "{'a': [1, 2.5, 'é\\x00', None, True]}"],
      ["half \ud83d", "'half \\ud83d'"],
      [2n ** 64n + 1n, "18446744073709551617"],
      [-(2n ** 53n), "-9007199254740992"],
      [2 ** 60, "1.152921504606847e+18"],
      [[Number.NaN, Number.NEGATIVE_INFINITY, -0], "[nan, -inf, -0.0]"],
      [
        new Date("1969-12-31T23:59:59.123Z"),
        "datetime.datetime(1969, 12, 31, 23, 59, 59, 123000, tzinfo=datetime.timezone.utc)",
      ],
      [Uint8Array.of(0, 255), "b'\\x00\\xff'"],
      [new Uint8Array(), "b''"],
      [new Float32Array(), "array([], dtype=float32)"],
      [Float64Array.of(9, 0.5, 9).subarray(1, 2), "array([0.5])"],
      [BigUint64Array.of(2n ** 64n - 1n), "array([18446744073709551615], dtype=uint64)"],
      [Int16Array.of(-2, 3), "array([-2,  3], dtype=int16)"],
      [JSON.parse('{"__proto__": {"a": 1}}'), "{'__proto__': {'a': 1}}"],
    ];
    for (const [value, repr] of counterparts) {
      await python.set("x", value);
      expect(await python.get("repr(x)")).toBe(repr);
      expect(await python.get("x")).toEqual(value);
    }
  });

  test("JavaScript's other forms are taken for what they stand for", async ({ python }) => {
    const foreign = runInNewContext("({ when: new Date(0), bytes: Uint8Array.of(1) })");
    const [url, pooled] = [new URL("https://example.com/"), Buffer.from("hi")];
    await python.set("x", { absent: undefined, gaps: [undefined], url, pooled, buffer: new ArrayBuffer(1), foreign });
    expect(await python.get("x")).toEqual({
      gaps: [null],
      url: url.href,
      pooled: Uint8Array.of(104, 105),
      buffer: Uint8Array.of(0),
      foreign: { when: new Date(0), bytes: Uint8Array.of(1) },
    });
  });

  test("Python's other types come without loss", async ({ python }) => {
    await run(python, "import array, datetime as dt, decimal, enum, pathlib, uuid, numpy as np");
    const expected: [string, unknown][] = [
      ["(1, {2: 'a', None: 'b'})", [1, { 2: "a", null: "b" }]],
      [
        "{'z': b'1', 5: b'22', 1: b'333'}",
        { z: Uint8Array.of(49), 5: Uint8Array.of(50, 50), 1: Uint8Array.of(51, 51, 51) },
      ],
      ["-10**5000", -(10n ** 5000n)],
      ["decimal.Decimal('0.10')", "0.10"],
      ["dt.date(2024, 2, 29)", new Date("2024-02-29")],
      ["dt.datetime(2024, 1, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=2)))", new Date("2024-01-01")],
      ["[dt.time(1, 2), -dt.timedelta(seconds=90.5), dt.timedelta(0)]", ["01:02:00", "-PT90.5S", "PT0S"]],
      ["[pathlib.Path('a'), uuid.UUID(int=1)]", ["a", "00000000-0000-0000-0000-000000000001"]],
      ["[enum.IntEnum('E', 'a').a, np.int64(2**62), np.float32(0.5), np.bool_(1)]", [1, 2n ** 62n, 0.5, true]],
      ["np.arange(6, dtype='>i4').reshape(2, 3).T[1:]", [Int32Array.of(1, 4), Int32Array.of(2, 5)]],
      ["[np.array([True]), np.array(['a']), np.ma.array([1, 2], mask=[0, 1])]", [[true], ["a"], [1, null]]],
      ["np.array(['2024-01-01', 'NaT'], 'M8[ns]')", [new Date("2024-01-01"), null]],
      [
        "[array.array('d', [1.5]), memoryview(b'abc')[::2], bytearray(1)]",
        [Float64Array.of(1.5), Uint8Array.of(97, 99), Uint8Array.of(0)],
      ],
    ];
    for (const [expression, value] of expected) expect(await python.get(expression), expression).toEqual(value);
  });

  test("a time finer than a millisecond keeps the rest, both ways", async ({ python }) => {
    await run(python, "from datetime import *\nwhen = datetime(2024, 1, 1, 0, 0, 0, 123456, timezone.utc)");
    const when = await python.get<Date & { nanoseconds: number }>("when");
    expect([when.toISOString(), when.nanoseconds]).toEqual(["2024-01-01T00:00:00.123Z", 456_000]);
    expect((await run(python, "again == when", { inputs: { again: when } })).result).toBe("True");
  });

  test("without numpy, a typed array is an `array.array`", async ({ python }) => {
    await run(python, "import sys; sys.modules['numpy'] = None");
    await python.set("x", BigInt64Array.of(-1n));
    expect([await python.get("repr(x)"), await python.get("x")]).toEqual(["array('q', [-1])", BigInt64Array.of(-1n)]);
  });

  test("what cannot go in is refused with its path, and starts nothing", async ({ python }) => {
    const refused: [unknown, string][] = [
      [{ rows: [{ "a b": new Map() }] }, '`value.rows[0]["a b"]` is a Map'],
      [[() => {}], "`value[0]` is a function"],
      [{ error: new Error("") }, "`value.error` is a"],
      [{ when: new Date(Number.NaN) }, "`value.when` is an invalid Date"],
      [holdsItself, "`value[0].again` holds itself"],
    ];
    for (const [value, words] of refused) {
      await expect(python.set("x", value)).rejects.toMatchObject({
        code: "INVALID_ARGUMENT",
        message: expect.stringContaining(words),
      });
    }
    await expect(python.execute("1", { inputs: { a: [Symbol()] } })).rejects.toThrow("`inputs.a[0]` is a symbol");
    for (const name of ["a.b", "class", "", "1a", "__builtins__"])
      await expect(python.set(name, 1)).rejects.toThrow("Invalid `name`");
    expect(python.hasRunningKernel).toBe(false);
  });

  test("what cannot come out is refused with its path", async ({ python }) => {
    await run(python, "x = {'a': [0, {1}]}\nloop = []; loop.append(loop)");
    const refused = {
      x: "`x['a'][1]` is of the type set",
      loop: "`loop[0]` holds itself",
      "{1: 0, '1': 0}": "two keys that read the same",
      "[{(1, 2): 0}]": "[0]` has a key of the type tuple",
      "1j": "complex",
      missing: "NameError: name 'missing' is not defined",
      "y = 1": "SyntaxError",
    };
    for (const [expression, words] of Object.entries(refused)) {
      await expect(python.get(expression)).rejects.toMatchObject({
        code: "REQUEST_FAILED",
        message: expect.stringContaining(words),
      });
    }
  });

  test("random values come back as they were, from `get` and through a tool", async ({ provision }) => {
    const python = provision({ tools: { echo: (args) => args } });
    const random = seeded(19);
    const leaves = [
      () => random(2 ** 31) / (1 + random(3)),
      () => 2n ** BigInt(53 + random(200)) * (random(2) ? 1n : -1n),
      () => String.fromCharCode(...Array.from({ length: random(4) }, () => random(0x10000))),
      () => new Date(random(2 ** 31) * 1001),
      () => Uint8Array.from({ length: random(20) }, () => random(256)),
      () => Float64Array.from({ length: random(20) }, () => random(99) / 7),
      () => null,
    ];
    const make = (depth: number): unknown => {
      const members = () => Array.from({ length: random(5) }, () => make(depth - 1));
      if (depth === 0 || random(4) === 0) return leaves[random(leaves.length)]?.();
      return random(2)
        ? members()
        : Object.fromEntries(members().map((it) => [random(2) ? random(9) : `k${random(9)}`, it]));
    };
    for (let round = 0; round < 40; round++) {
      const value = make(4);
      await python.set("x", value);
      expect(await python.get("[x, tool.echo(x=x)['x']]")).toEqual([value, value]);
    }
  });

  test("a tool's Buffer is bytes, and a bad argument or result is named", async ({ provision }) => {
    const python = provision({ tools: { read: () => Buffer.from("é"), bad: () => ({ a: [new Set()] }) } });
    expect(await evaluate(python, "tool.read(), await tool.read.aio()")).toBe("(b'\\xc3\\xa9', b'\\xc3\\xa9')");
    expect(await failure(python, "tool.bad()")).toContain("`reply.a[0]` is a Set");
    expect(await failure(python, "tool.read(a=[object()])")).toContain("['args']['a'][0]` is of the type object");
  });

  test("values larger than a frame cross whole", async ({ python }) => {
    const [bytes, text] = [randomBytes(70 << 20), "é".repeat(1 << 20)];
    await python.set("x", { text, bytes, after: Int32Array.of(7) });
    expect(await python.get("__import__('hashlib').sha256(x['bytes']).hexdigest()")).toBe(sha256(bytes));
    const back = await python.get<{ text: string; bytes: Uint8Array; after: Int32Array }>("x");
    expect([back.text === text, sha256(back.bytes), back.after]).toEqual([true, sha256(bytes), Int32Array.of(7)]);
  });
});

describe("beside cells", () => {
  test("a get is no cell", async ({ provision }) => {
    const python = provision({ history: true });
    await run(python, "a = 1");
    await run(python, "a = 2\n'last'");
    expect(await python.get("a + 1")).toBe(3);
    expect((await python.checkpoints()).length).toBe(2);
    expect((await python.exportNotebook()).cells.length).toBe(2);
    expect(await python.get("_")).toBe("last");
    await python.undo();
    expect(await run(python, "a")).toMatchObject({ result: "1", executionCount: 3 });
  });

  test("calls keep their order, and a value is taken when it is given", async ({ python }) => {
    const list = [1];
    const calls = [python.set("ﬁrst", list), python.execute("first.append(2)"), python.get("first")];
    list.push(9);
    expect((await Promise.all(calls))[2]).toEqual([1, 2]);
  });

  test.for(WAYS)("a set outlasts a crash, an undo of a later cell and a resume, %s", async ([, way], { provision }) => {
    const options = { ...way, history: true, snapshotDir: "state" };
    const python = provision(options);
    await run(python, "x = 'cell'");
    await python.set("x", [1]);
    await python.execute(SEGFAULT);
    expect(await python.get("x")).toEqual([1]);
    await run(python, "x.append(2)");
    expect((await python.undo()).restored).toEqual(["x"]);
    await python.set("y", 2n ** 70n);
    await python.dispose();

    const resumed = provision(options);
    expect(await resumed.get("x, y")).toEqual([[1], 2n ** 70n]);
    expect(await resumed.checkout(1)).toMatchObject({ restored: ["x"], removed: ["y"] });
  });

  test.for(WAYS)("inputs are a part of their cell, %s", async ([, way], { provision }) => {
    const python = provision({ ...way, history: true });
    await run(python, "old = [0]");
    const cell = await run(python, "len(new)", { inputs: { old: [1], new: Buffer.alloc(3) }, reportChanges: true });
    expect(cell).toMatchObject({ result: "3", changes: { added: ["new"], changed: ["old"] } });
    expect(await python.undo()).toMatchObject({ restored: ["old"], removed: ["new"] });
    await python.execute("1 / 0", { inputs: { old: 5 }, rollbackOnError: true });
    expect(await python.get("old")).toEqual([0]);
  });

  test("a get stops at its signal and at `timeoutMs`, and the variables stay", async ({ provision }) => {
    const stop = new AbortController();
    const python = provision({ timeoutMs: 2000, tools: { stop: () => stop.abort() } });
    await python.set("kept", 1);
    const sleeps = "__import__('time').sleep(600)";
    await expect(python.get(`tool.stop(), ${sleeps}`, { signal: stop.signal })).rejects.toMatchObject({
      code: "ABORTED",
    });
    await expect(python.get(sleeps)).rejects.toMatchObject({ code: "TIMED_OUT" });
    expect(await python.get("kept")).toBe(1);
  });

  test("a cell cannot have the host allocate what it does not send", async ({ provision }) => {
    const python = provision({ tools: { echo: (args) => args } });
    const forged = py`
      from _ipython_provisioner.core import host_calls
      header = {"type": "call", "kind": "tool.call", "cell": 0, "blocksCell": True}
      host_calls._exchange(header, rb'{"toolName": "echo", "args": {"\u0000tag": ["u1", 2000000000, 0]}}').result()`;
    expect(await failure(python, forged)).toBe("RuntimeError: it is malformed");
  });
});
