import { describeRoundTrips, EVERY_WAY, type Row } from "./round-trip.js";
import { lines, py } from "./support.js";

const IMPORTS = lines(
  "import numpy as np, pandas as pd, polars as pl, pydantic",
  "from sklearn.linear_model import LinearRegression",
  "from sklearn.pipeline import make_pipeline",
  "from sklearn.preprocessing import FunctionTransformer",
  "from sklearn.tree import DecisionTreeClassifier",
);

const ROWS: Row[] = [
  [
    "a large array, which can still be written to",
    "big = np.arange(300_000.0); same = big",
    "assert same is big and (big == np.arange(300_000.0)).all()\nbig += 1",
  ],
  [
    "arrays of other layouts and types",
    lines(
      "columns = np.asfortranarray(np.arange(40_000).reshape(200, 200))",
      'records = np.array([(1, "a")], dtype=[("n", "i2"), ("s", "U3")]); empty = np.empty((0, 3))',
    ),
    lines(
      "assert columns.flags.f_contiguous and columns[1, 2] == 202",
      'assert records["s"][0] == "a" and empty.shape == (0, 3)',
    ),
  ],
  [
    "a read-only array",
    "fixed = np.ones(50_000); fixed.flags.writeable = False",
    "assert fixed.sum() == 50_000 and not fixed.flags.writeable",
  ],
  [
    "an array of objects that holds a variable",
    "element = {}; objects = np.array([element, None])",
    "assert objects[0] is element",
  ],
  [
    "a random generator, where it stood",
    "rng = np.random.default_rng(1); rng.random()",
    "assert rng.random() == np.random.default_rng(1).random(2)[1]",
  ],
  [
    "a pandas frame of mixed columns",
    lines(
      "def make_frame():",
      '    days = pd.date_range("2020-01-01", periods=20_000, freq="h", tz="UTC")',
      '    columns = {"x": np.arange(20_000.0), "s": ["a", None] * 10_000, "n": pd.array([1, None] * 10_000, "Int64")}',
      '    return pd.DataFrame({**columns, "c": pd.Categorical(["u", "v"] * 10_000)}, days)',
      'frame = make_frame(); frames = {"main": frame}',
    ),
    'pd.testing.assert_frame_equal(frame, make_frame())\nframe.iloc[0, 0] = 5\nassert frames["main"] is frame',
  ],
  [
    "a pandas grouping",
    'sales = pd.DataFrame({"k": [1, 1, 2], "v": [1, 2, 4]}); grouped = sales.groupby("k")',
    "assert grouped.v.sum().tolist() == [3, 4] and grouped.obj is sales",
  ],
  [
    "polars frames, eager and lazy",
    'table = pl.DataFrame({"k": ["a", "a", "b"], "v": [1, 2, 4]}); query = table.lazy().filter(pl.col("v") > 1)\nquery.collect()',
    'assert table["v"].sum() == 7 and query.collect()["v"].to_list() == [2, 4]',
  ],
  [
    "a fitted scikit-learn tree",
    'tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])',
    'assert tree.predict([[0.9]])[0] == "yes"',
  ],
  [
    "a fitted scikit-learn pipeline with a lambda in it",
    lines(
      "regression = LinearRegression()",
      "pipeline = make_pipeline(FunctionTransformer(lambda x: np.square(x)), regression).fit([[1], [2], [3]], [2, 8, 18])",
    ),
    "assert round(pipeline.predict([[4]])[0]) == 32 and pipeline[-1] is regression",
  ],
  [
    "pydantic models, which still validate",
    lines(
      "class Address(pydantic.BaseModel):",
      "    city: str",
      "class User(pydantic.BaseModel):",
      "    age: int = pydantic.Field(gt=0)",
      "    home: Address",
      '    @pydantic.field_validator("age")',
      "    def capped(cls, age): return min(age, 99)",
      'user = User(age=3, home={"city": "Oslo"})',
    ),
    lines(
      'assert type(user.home) is Address and user.model_dump() == {"age": 3, "home": {"city": "Oslo"}}',
      'assert User(age="200", home=user.home).age == 99 and User.model_validate_json(user.model_dump_json()) == user',
      "try: User(age=0, home=user.home)",
      "except pydantic.ValidationError: pass",
      'else: raise AssertionError("not validated")',
    ),
  ],
  [
    "generic pydantic models",
    py`
      import pydantic, typing
      Item = typing.TypeVar("Item")
      class Page(pydantic.BaseModel, typing.Generic[Item]):
          items: list[Item]
      class Author(pydantic.BaseModel):
          friends: "Page[Author] | None" = None
      class Numbers(Page[int]): pass
      page = Page[int](items=[1]); inner_page = (lambda: Page[float](items=[1]))()
      author = Author(friends={"items": [{}]}); listed = pydantic.RootModel[int](1)
    `,
    py`
      assert type(page) is Page[int] and type(inner_page) is Page[float] and issubclass(Numbers, Page[int])
      assert page == Page[int](items=["1"]) and Page[str](items=["a"]).items == ["a"]
      assert type(author.friends) is Page[Author] and Author(friends={"items": [{}]}) == author
      assert type(listed) is pydantic.RootModel[int]
    `,
  ],
];

describeRoundTrips(IMPORTS, ROWS, EVERY_WAY);
