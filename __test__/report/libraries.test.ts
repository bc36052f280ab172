import { describe, expect, test } from "vitest";
import { py, run } from "../support/index.js";
import { sharedKernel, summaryOf, textOf, withoutCellNumbers, withoutFrameCounts } from "./support.js";

const { python } = sharedKernel(py`
  import mmap, types, numpy as np, pandas as pd, polars as pl, pydantic
  def _clear():
      for name, value in [*globals().items()]:
          if name[0] != "_" and not isinstance(value, types.ModuleType): del globals()[name]

  def _sales(rows):
      return pd.DataFrame({
          "price": np.arange(rows) + 0.5,
          "date": ["2020-01-01"] * (rows - 1) + ["unknown"],
          "shop": pd.Categorical(["a", "b"] * (rows // 2)),
          "units": pd.array([1, None] * (rows // 2)),
          "note": pd.array(["é", None] * (rows // 2), dtype="string"),
          "tags": pd.Series([[] for _ in range(2)] * (rows // 2), dtype=object),
          "at": pd.date_range("2020", periods=rows, freq="s", tz="UTC"),
      })`);

const start = (setup: string) => run(python, `_clear(); _ = None; del _\n${setup}`);

describe.for([4, 300_000])("a frame of %i rows", (rows) => {
  test("a wrong column name takes under 600 characters", async () => {
    await start(`df = _sales(${rows})`);
    const text = await textOf(python, 'df["Price"].mean()');
    expect(text.length).toBeLessThan(600);
    expect(withoutFrameCounts(withoutCellNumbers(text)).split("\n")).toEqual([
      "KeyError: 'Price'",
      '  cell N, line 1: df["Price"].mean()   (N library frames hidden)',
      ...(rows > 4 ? ["[state] Whether the cell changed `df` could not be checked."] : []),
    ]);
  });

  test("a cell that scales a column and then fails says so", async () => {
    await start(`df = _sales(${rows})`);
    const text = await textOf(python, 'df["price"] *= 100\ndf["date"] = pd.to_datetime(df["date"], format="%Y-%m-%d")');
    // pandas words its advice differently in each version.
    const steady = withoutFrameCounts(withoutCellNumbers(text)).replace(/(%d").*?(\n {2}cell)/s, "$1…$2");
    expect(steady).toMatchInlineSnapshot(`
      "ValueError: time data "unknown" doesn't match format "%Y-%m-%d"…
        cell N, line 2: df["date"] = pd.to_datetime(df["date"], format="%Y-%m-%d")   (N library frames hidden)
      [state] The cell changed \`df\` before it failed. Running it again repeats that change."
    `);
  });
});

const SALES = "df = _sales(4)";
const READS = 'repr(df), df.describe(), df.values, df.loc[0], df["shop"].cat.codes, df.groupby("date").size(), df.T;';
const POLARS = 'df = pl.DataFrame({"a": [1, 2], "b": ["x", None], "c": [[1], []]}).with_columns(d=pl.date(2020, 1, 1))';
const MODEL = "class User(pydantic.BaseModel):\n  tags: list[int] = []\nuser = User()";
const FITTED = "import sklearn.linear_model as lm; x = np.eye(3); model = lm.LinearRegression().fit(x, x[0])";

test.for([
  ["views", "a = np.zeros(9); head = a[:3]; tail = a[6:]", "head += 1", "changed a head"],
  ["strides", "a = np.zeros((9, 9)); b = a[::2, ::2]; c = a.T", "a[1, 1] = 1", "changed a c"],
  ["odd arrays", "a = [np.array(1), np.zeros(0), np.zeros(2, 'i4,O'), np.zeros(2, 'M8[s]'), np.float32(1)]", "a;", ""],
  ["a large array", "a = np.ones(10**7); b = np.ones(10**7)", "a *= 2", "changed a"],
  ["one item of it", "a = np.ones(10**7); v = a[3_000_007:][:1]", "v += 1", "changed v; unknown a"],
  [
    "an array over a closed mapping",
    "m = mmap.mmap(-1, 9); a = np.ndarray(9, 'u1', m); m.close()",
    "a.shape",
    "unknown a m",
  ],
  ["a random generator", "a = np.random.default_rng(); b = np.random.default_rng()", "a.random(), b", "changed a"],
  ["reading a frame", `${SALES}; s = df.set_index(["shop", "at"]).price`, `s["a"], s.sum(), ${READS}`, ""],
  [
    "reading that lays it out anew",
    "df = pd.DataFrame(np.random.rand(99_999, 3), copy=False); df[3] = 1.0",
    "df._consolidate_inplace()",
    "unknown df",
  ],
  ["reading a thousand rows", "df = pd.DataFrame({n: [n % 3 or 'a'] * 1000 for n in range(10)})", "df.head()", ""],
  ["a text", SALES, 'df.loc[1, "date"] = "x"', "changed df"],
  ["a string", SALES, 'df.loc[1, "note"] = "x"', "changed df"],
  ["a category", SALES, 'df.loc[0, "shop"] = "b"', "changed df"],
  ["a missing number", SALES, 'df.loc[0, "units"] = None', "changed df"],
  ["an object in a column", SALES, 'df["tags"][0].append(1)', "changed df"],
  ["a label", SALES, 'df.index.name = "row"', "changed df"],
  ["a change in place", SALES, "df.dropna(inplace=True)", "changed df"],
  ["the last column of many", "df = pd.DataFrame(np.ones((20_000, 40)))", "df[39] *= 2", "changed df"],
  ["a grouping that is read", `${SALES}; g = df.groupby("date")`, "g.size()", "unknown g"],
  ["reading polars", POLARS, 'repr(df), df.filter(pl.col("a") > 1), df.schema', ""],
  ["changing polars", POLARS, 'df[0, "a"] = 5', "changed df"],
  ["reading pydantic", MODEL, "user.model_dump(), User.model_json_schema(), User()", ""],
  ["changing pydantic", MODEL, "user.tags.append(1)", "changed user"],
  ["imported functions", "from numpy import mean, sqrt; from numpy.random import rand", "mean(sqrt(rand(2)))", ""],
  ["a prediction", FITTED, "model.predict(x)", ""],
  ["a fit", FITTED, "model.fit(x, x[1])", "changed model"],
] as const)("changes: %s", async ([, setup, code, expected]) => {
  await start(setup);
  const cell = await run(python, code, { reportChanges: true });
  expect(summaryOf(cell)).toBe(expected);
});

test("variables() gives the shape of each table", async () => {
  await start(
    `${POLARS}\npolar = df; ${SALES}; s = pd.Series({"columns": 1}); a = np.zeros((2, 3)); n = np.float64(2)`,
  );
  expect((await python.manager?.variables())?.map((each) => Object.values(each).join(" | "))).toMatchInlineSnapshot(`
    [
      "a | ndarray | shape (2, 3), dtype float64",
      "df | DataFrame | shape (4, 7), columns: price, date, shop, units, note, tags, at",
      "n | float64 | np.float64(2.0)",
      "polar | DataFrame | shape (2, 4), columns: a, b, c, d",
      "s | Series | shape (1,), dtype int64",
    ]
  `);
});
