import { expect } from "vitest";
import { describeRoundTrips, type Row } from "./round-trip.js";
import { evaluate, isPythonFrom, lines, namesOf, run, save, test } from "./support.js";

const from = (minor: number, ...rows: Row[]) => (isPythonFrom(minor) ? rows : []);

const ROWS: Row[] = [
  [
    "a NewType, and what is annotated with it",
    lines(
      'UserId = typing.NewType("UserId", int)',
      'AdminId = typing.NewType("AdminId", UserId)',
      "@dataclasses.dataclass",
      "class User:",
      "    id: UserId",
      "    boss: AdminId | None = None",
      "user = User(UserId(7))",
    ),
    lines(
      'assert (UserId(3), repr(UserId), user.id) == (3, "__main__.UserId", 7) and AdminId.__supertype__ is UserId',
      'assert typing.get_type_hints(User) == {"id": UserId, "boss": AdminId | None}',
    ),
  ],
  [
    "a NewType under another name",
    'units = [typing.NewType("Metres", float)]',
    'assert (units[0].__name__, units[0].__supertype__) == ("Metres", float)',
  ],
  [
    "a ParamSpec",
    'P = typing.ParamSpec("P")\ndef relay(f: typing.Callable[P, int], *args: P.args): ...',
    'assert typing.get_type_hints(relay) == {"f": typing.Callable[P, int], "args": relay.__annotations__["args"]}',
  ],
  [
    "type variables with a bound or constraints",
    'N = typing.TypeVar("N", bound=int, covariant=True); S = typing.TypeVar("S", str, bytes)',
    "assert (N.__bound__, N.__covariant__, S.__constraints__, S.__bound__) == (int, True, (str, bytes), None)",
  ],
  [
    "the aliases of typing_extensions",
    'Cells = typing_extensions.TypeAliasType("Cells", list[S], type_params=(S,))',
    'assert (Cells.__value__, Cells.__type_params__, Cells.__module__) == (list[S], (S,), "__main__")',
  ],
  [
    "a library's hints, as themselves",
    "borrowed = [typing.AnyStr, typing.List, typing.NoReturn]",
    "assert borrowed[0] is typing.AnyStr and borrowed[1] is typing.List and borrowed[2] is typing.NoReturn",
  ],
  [
    "a singleton that pickles as its name",
    lines(
      "class Unset:",
      '    __slots__ = ("why",)',
      '    def __reduce__(self): return "UNSET"',
      'UNSET = Unset(); UNSET.why = "none given"; options = {"size": UNSET}',
    ),
    'assert options["size"] is UNSET and UNSET.why == "none given"',
  ],
  ...from(11, [
    "a TypeVarTuple",
    'Ts = typing.TypeVarTuple("Ts")\nclass Shaped(typing.Generic[*Ts]): pass',
    "assert Shaped.__parameters__ == (Ts,) and Shaped[int, str].__args__ == (int, str)",
  ]),
  ...from(
    12,
    [
      "a type alias, and what is annotated with it",
      "type Row = list[int]\ndef total(row: Row) -> Row | None: ...\ntables = [list[Row]]",
      lines(
        'assert (Row.__value__, Row.__name__, Row.__module__) == (list[int], "Row", "__main__")',
        'assert typing.get_type_hints(total) == {"row": Row, "return": Row | None} and tables == [list[Row]]',
      ),
    ],
    [
      "aliases that refer to themselves and to each other",
      "type Json = int | list[Json]\ntype Even = list[Odd]\ntype Odd = list[Even]",
      "assert (Json.__value__, Even.__value__, Odd.__value__) == (int | list[Json], list[Odd], list[Even])",
    ],
    [
      "a generic alias",
      "type Tree[K: (str, bytes), V: float, *Rest, **Q] = dict[K, V] | tuple[*Rest] | Tree[K, V, *Rest, Q]",
      lines(
        "K, V, Rest, Q = Tree.__type_params__",
        "assert Tree.__value__ == dict[K, V] | tuple[*Rest] | Tree[K, V, *Rest, Q]",
        "assert (K.__constraints__, V.__bound__, type(Q)) == ((str, bytes), float, typing.ParamSpec)",
      ),
    ],
    [
      "an alias of what is defined later",
      "type Pending[T: Later] = dict[T, Later]",
      lines(
        "class Later: pass",
        "[own] = Pending.__type_params__",
        "assert (Pending.__value__, own.__bound__) == (dict[own, Later], Later)",
      ),
    ],
    [
      "a class whose parameter is bound by that class",
      "class Node[T: Node]:\n    def link(self, to: T) -> T: ...\nnode = Node[Node]()",
      lines(
        "[own] = Node.__type_params__",
        "assert own.__bound__ is Node and own.__infer_variance__ and isinstance(node, Node)",
        'assert Node.__parameters__ == (own,) and Node.link.__annotations__["to"] is own',
      ),
    ],
    [
      "a generic function",
      "def call[R: Absent, **A](f: typing.Callable[A, R]) -> R: return f()",
      lines(
        "Absent = int; R, A = call.__type_params__",
        'assert call(int) == 0 and R.__bound__ is int and call.__annotations__["f"] == typing.Callable[A, R]',
      ),
    ],
    [
      "a pydantic model with a recursive alias",
      "import pydantic\nclass Document(pydantic.BaseModel):\n    body: Json\ndocument = Document(body=[1, [2]])",
      'assert Document(body=["1", [2]]) == document',
    ],
  ),
  ...from(13, [
    "the defaults of type parameters",
    'type Page[T = int, *Us = *tuple[str], **W = [int]] = list[T]\nD = typing.TypeVar("D", default=None)',
    "assert [each.__default__ for each in (*Page.__type_params__, D)] == [int, *tuple[str], [int], None]",
  ]),
  ...from(
    15,
    [
      "a sentinel",
      'MISSING = sentinel("MISSING")\ndef pick(x=MISSING): return x is MISSING',
      'assert pick() and (repr(MISSING), MISSING.__module__) == ("MISSING", "__main__")',
    ],
    ["a frozendict", "frozen = frozendict(a=[1])", "assert frozen == frozendict(a=[1])"],
    [
      "lazy imports that were never used",
      "lazy import colorsys, xml.dom.minidom\nlazy from fractions import Fraction",
      'assert colorsys.ONE_THIRD == float(Fraction(1, 3)) and xml.dom.minidom.parseString("<a/>")',
    ],
  ),
];

describeRoundTrips("import dataclasses, typing, typing_extensions", ROWS, ["a resume", "a fork", "an undo"]);

test.runIf(isPythonFrom(12))("an alias waits for a name through several resumes", async ({ open, resume }) => {
  let python = open();
  await run(python, "type Rows[T] = dict[T, Row]");
  for (const n of [1, 2]) {
    python = await resume(python);
    await run(python, `n = ${n}`);
  }
  python = await resume(python);
  expect(await evaluate(python, "Row = bytes\nRows.__value__ == dict[Rows.__type_params__[0], bytes]")).toBe("True");
});

test.runIf(isPythonFrom(15))(
  "a lazy import is not listed, and one that fails costs only its name",
  async ({ open }) => {
    const python = open();
    await run(python, "lazy import colorsys, absent\nx = 1");
    expect(await (await python.ensure()).variables()).toMatchObject([{ name: "x" }]);
    expect(namesOf((await save(python)).skipped)).toEqual(["absent"]);
  },
);
