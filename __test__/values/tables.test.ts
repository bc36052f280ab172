import { tableFromArrays, tableFromIPC, tableToIPC } from "apache-arrow";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { createProvisioner, makeTempDir, py, removeDir, run, writeFile } from "../support/index.js";

const ROWS = 50_000;
const dir = makeTempDir();
const python = createProvisioner(dir);

const sale = (n: number) => ({
  id: n,
  city: n % 7 ? `Zürich ${n % 5}` : null,
  at: new Date(Date.UTC(2024, 0, 1) + n * 1001),
  share: n / 4,
});

beforeAll(async () => {
  const lines = Array.from({ length: ROWS }, (_, n) => sale(n)).map((it) => [
    it.id,
    it.city,
    it.at.toISOString(),
    it.share,
  ]);
  writeFile(dir, "sales.csv", ["id,city,at,share", ...lines].join("\n"));
  await run(
    python,
    py`
      import datetime as dt, decimal, pandas as pd, polars as pl
      frames = {"pandas": pd.read_csv("sales.csv", parse_dates=["at"]), "polars": pl.read_csv("sales.csv", try_parse_dates=True)}`,
  );
});

afterAll(async () => {
  await python.dispose();
  removeDir(dir);
});

describe.for(["pandas", "polars"] as const)("%s", (library) => {
  const frame = `frames["${library}"]`;

  test("a table from a file comes as records", async () => {
    const records = await python.get(frame, { format: "records" });
    expect([records.length, records[0], records.at(-1)]).toEqual([ROWS, sale(0), sale(ROWS - 1)]);
    expect(await python.get(frame, { format: "records", maxRows: 2 })).toEqual([sale(0), sale(1)]);
    expect(await python.get(`${frame}["id"]`, { format: "records", maxRows: 1 })).toEqual([{ id: 0 }]);
    await expect(python.get(frame)).rejects.toThrow('ask for the format "records"');
  });

  test("and as Arrow", async () => {
    const table = tableFromIPC(await python.get(frame, { format: "arrow" }));
    const { at, city, share } = sale(ROWS - 1);
    expect(table.numRows).toBe(ROWS);
    expect(table.get(ROWS - 1)?.toJSON()).toEqual({ id: BigInt(ROWS - 1), city, at: at.getTime(), share });
    expect(table.get(0)?.city).toBe(null);
    expect(tableFromIPC(await python.get(frame, { format: "arrow", maxRows: 3 })).numRows).toBe(3);
  });

  test("rows make a table, with nothing rounded, and come back", async () => {
    const rows = [
      { id: 2n ** 60n + 1n, price: "0.10", day: new Date("2024-02-29"), at: new Date(1), ok: true, x: 1, tags: [] },
      { id: null, price: "12345678901234567890.25", day: null, at: null, ok: null, x: 0.5, tags: ["a"], late: "é" },
    ];
    await python.set("t", rows, { as: library, columns: { price: "decimal", day: "date" } });
    expect(await python.get("type(t).__module__.split('.')[0]")).toBe(library);
    expect(await python.get("[type(t[name][0]).__name__ for name in ('price', 'day')]")).toEqual(["Decimal", "date"]);
    expect(await python.get("t['price'].sum()")).toBe("12345678901234567890.35");
    expect(await python.get("t", { format: "records" })).toEqual([{ ...rows[0], late: null }, rows[1]]);
    const arrow = tableFromIPC(await python.get("t", { format: "arrow" }));
    expect([arrow.get(0)?.id, `${arrow.get(0)?.price}`, arrow.get(0)?.day]).toEqual([
      rows[0]?.id,
      "10",
      Date.UTC(2024, 1, 29),
    ]);
  });

  test.for(["stream", "file"] as const)("Arrow's %s makes a table", async (kind) => {
    const table = tableFromArrays({ n: BigInt64Array.of(1n, 2n ** 60n), city: ["a", "é"], x: Float32Array.of(0.5, 2) });
    await python.set("t", tableToIPC(table, kind), { as: library });
    expect(await python.get("t", { format: "records" })).toEqual([
      { n: 1, city: "a", x: 0.5 },
      { n: 2n ** 60n, city: "é", x: 2 },
    ]);
  });

  test("nanoseconds cross both ways", async () => {
    await python.set("t", [{ at: Object.assign(new Date(5), { nanoseconds: 123 }) }], { as: library });
    const [row] = await python.get<{ at: Date & { nanoseconds: number } }>("t", { format: "records" });
    expect([row?.at.getTime(), row?.at.nanoseconds]).toEqual([5, 123]);
  });

  test("no rows make an empty table, and a bad value is named", async () => {
    await python.set("t", [], { as: library });
    const bad = python.set("t", [{ a: "1" }, { a: "x" }], { as: library, columns: { a: "decimal" } });
    await expect(bad).rejects.toThrow("`value[1].a` is 'x', which is no decimal");
    expect(await python.get("t", { format: "records" })).toEqual([]);
  });
});

test("a dataframe is pandas where there is pandas", async () => {
  await python.set("t", [{ a: 1 }], { as: "dataframe" });
  expect(await python.get("isinstance(t, pd.DataFrame)")).toBe(true);
});

test("an index that says something becomes columns", async () => {
  const first = (expression: string) => python.get(expression, { format: "records", maxRows: 1 });
  await run(python, "df = frames['pandas']");
  expect(await first("df[df.id > 5][['id']]")).toEqual([{ id: 6 }]);
  expect(await first("df.set_index('id', drop=False)[['id']]")).toEqual([{ id: 0 }]);
  expect(await first("df.groupby('city').agg({'id': ['min']})")).toEqual([{ city: "Zürich 0", id_min: 5 }]);
  expect(await first("df[['id']].describe()")).toEqual([{ index: "count", id: ROWS }]);
  expect(await first("df.groupby(df['at'].dt.tz_localize(None).dt.to_period('M')).id.min()")).toEqual([
    { at: "2024-01", id: 0 },
  ]);
  expect(await first("df.groupby([df['at'].dt.year, df['at'].dt.month]).id.min()")).toEqual([
    { at: 2024, at_2: 1, id: 0 },
  ]);
  const months = await python.get("pd.Series(pd.PeriodIndex(['2024-03', None], freq='M'), name='m')", {
    format: "arrow",
  });
  expect(tableFromIPC(months).getChild("m")?.toJSON()).toEqual(["2024-03", null]);
});

test("what a table cannot give or take exactly is refused", async () => {
  const records = (expression: string) => python.get(expression, { format: "records" });
  await expect(records("__import__('pyarrow').table([[1], [2]], names=['a', 'a'])")).rejects.toThrow(
    "two columns named 'a'",
  );
  expect(await records("pd.DataFrame([[1, 2, 3]], columns=['a', 'a', 'a_2'])")).toEqual([{ a: 1, a_3: 2, a_2: 3 }]);
  await expect(records("pl.Series('d', [1]).cast(pl.Duration('ns'))")).rejects.toThrow("nanoseconds in the column 'd'");
  await expect(records("pd.DataFrame({'a': [0, object()]})")).rejects.toThrow("[1]['a']` is of the type object");
  await expect(records("[1]")).rejects.toThrow("not a table");
  await expect(python.set("t", [{ a: 1 }, { a: "x" }], { as: "polars" })).rejects.toThrow("mixes int and str");
});
