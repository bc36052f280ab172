import { describeRoundTrips, type Row } from "./round-trip.js";
import { lines } from "./support.js";

const IMPORTS = "import abc, contextlib, dataclasses, enum, functools, inspect, pickle, traceback, typing";

const FUNCTIONS: Row[] = [
  [
    "a function with its defaults, hints and docstring",
    'def scale(x: int, by=2, *, plus=1) -> int:\n    "Scales."\n    return x * by + plus',
    'assert (scale(3), scale.__doc__, typing.get_type_hints(scale)) == (7, "Scales.", {"x": int, "return": int})',
  ],
  [
    "a function with constant slices",
    "def head(xs, grid): return xs[:3], [x[::-1] for x in xs[1:2]], (lambda: grid[1:, :2])()",
    lines(
      'echo = type("Echo", (), {"__getitem__": lambda self, key: key})()',
      'assert head(["ab", "cd", "e", "f"], echo) == (["ab", "cd", "e"], ["dc"], (slice(1, None), slice(2)))',
    ),
  ],
  ["a lambda", "double = lambda x: x * 2", "assert double(4) == 8"],
  ["a function that reads a live global", "rate = 1\ndef price(): return rate", "rate = 5\nassert price() == 5"],
  [
    "a function that writes a live global",
    "calls = 0\ndef count():\n    global calls\n    calls += 1",
    "count()\nassert calls == 1",
  ],
  ["a function that calls one defined later", "def early(): return late()", "late = lambda: 9\nassert early() == 9"],
  [
    "closures that share a variable",
    lines(
      "def counter(n):",
      "    def bump():",
      "        nonlocal n",
      "        n += 1",
      "    return bump, lambda: n",
      "bump, peek = counter(10); bump()",
    ),
    "bump()\nassert peek() == 12",
  ],
  [
    "a closure over a variable",
    "log = []; note = (lambda target: lambda x: target.append(x))(log)",
    "note(1)\nassert log == [1]",
  ],
  [
    "a decorated function",
    lines(
      "def loud(f): return functools.wraps(f)(lambda *a: f(*a).upper())",
      "@loud",
      'def greet(name): return "hi " + name',
    ),
    'assert (greet("x"), greet.__name__, greet.__wrapped__("x")) == ("HI X", "greet", "hi x")',
  ],
  [
    "a cached, recursive function",
    "@functools.lru_cache(64)\ndef fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)",
    "assert (fib(80), fib.cache_info().maxsize) == (23416728348467685, 64)",
  ],
  [
    "a single-dispatch function",
    lines("@functools.singledispatch", 'def kind(x): return "any"', 'kind.register(int, lambda x: "int")'),
    'assert (kind(1), kind("")) == ("int", "any")',
  ],
  ["a context manager", "@contextlib.contextmanager\ndef held(): yield 4", "with held() as got: assert got == 4"],
  ["a partial", "binary = functools.partial(int, base=2)", 'assert binary("101") == 5'],
  ["a coroutine function", "async def fetch(): return 3", "assert await fetch() == 3"],
  [
    "a function that pickle can find",
    "def findable(): pass",
    "assert pickle.loads(pickle.dumps(findable)) is findable",
  ],
  [
    "the source of a function, in tracebacks",
    'def fails():\n    raise ValueError("on " + "purpose")',
    `try: fails()\nexcept ValueError: shown = traceback.format_exc()\nassert '"on " + "purpose"' in shown, shown`,
  ],
  [
    "the source of a class, for inspect",
    "class Documented:\n    def method(self): return 1  # a remark",
    'assert "# a remark" in inspect.getsource(Documented)',
  ],
];

const CLASSES: Row[] = [
  [
    "classes, subclasses and their instances",
    lines(
      "class Animal:",
      '    def speak(self): return "..."',
      "class Dog(Animal):",
      '    def speak(self): return super().speak() + "woof"',
      "rex = Dog(); pack = [Dog(), Animal()]",
    ),
    'assert type(rex) is type(pack[0]) is Dog and isinstance(rex, Animal) and rex.speak() == "...woof"',
  ],
  [
    "properties, class methods and static methods",
    lines(
      "class Circle:",
      "    r = 2",
      "    diameter = property(lambda self: self.r * 2)",
      "    make = classmethod(lambda cls: cls())",
      "    unit = staticmethod(lambda: 1)",
      "    @functools.cached_property",
      "    def area(self): return self.r**2",
    ),
    "assert (Circle.make().diameter, Circle.unit(), Circle().area) == (4, 1, 4)",
  ],
  [
    "a class with slots",
    'class Slim:\n    __slots__ = ("x",)\nslim = Slim(); slim.x = 1',
    'assert slim.x == 1 and not hasattr(Slim(), "__dict__")',
  ],
  [
    "a class that holds its instances",
    "class Registry:\n    every = []\nentry = Registry(); Registry.every.append(entry)",
    "assert Registry.every[0] is entry and type(entry) is Registry",
  ],
  [
    "an instance of a class that was defined again",
    "class Shape: sides = 3\nold = Shape()\nclass Shape: sides = 4\nnew = Shape()",
    "assert (old.sides, new.sides, isinstance(old, Shape), isinstance(new, Shape)) == (3, 4, False, True)",
  ],
  [
    "a nested class",
    "class Outer:\n    class Inner: pass\npart = Outer.Inner()",
    'assert type(part) is Outer.Inner and Outer.Inner.__qualname__ == "Outer.Inner"',
  ],
  [
    "an abstract class",
    "class Base(abc.ABC):\n    @abc.abstractmethod\n    def go(self): ...\nclass Done(Base):\n    def go(self): ...",
    "assert inspect.isabstract(Base) and isinstance(Done(), Base)",
  ],
  [
    "the hints of a class and of its methods",
    "class Hinted(abc.ABC):\n    size: int\n    def grow(self, by: float): ...",
    'assert (typing.get_type_hints(Hinted), typing.get_type_hints(Hinted.grow)) == ({"size": int}, {"by": float})',
  ],
  [
    "a metaclass",
    "class Meta(type):\n    def __len__(cls): return 3\nclass Sized(metaclass=Meta): pass",
    "assert type(Sized) is Meta and len(Sized) == 3",
  ],
  [
    "subclasses that register themselves, once",
    lines(
      "class Plugin:",
      "    known = []",
      "    def __init_subclass__(cls): cls.known.append(cls)",
      "class Csv(Plugin): pass",
    ),
    "assert Plugin.known == [Csv], Plugin.known",
  ],
  [
    "a class whose hooks read its body and keywords",
    lines(
      "by_suffix = {}",
      "class Recording(type):",
      "    def __new__(meta, name, bases, body, **keywords):",
      '        by_suffix[body["suffix"]] = super().__new__(meta, name, bases, body, **keywords)',
      '        return by_suffix[body["suffix"]]',
      "class Format(metaclass=Recording):",
      '    suffix = ""',
      "    def __init_subclass__(cls, binary): cls.binary = binary",
      'class Png(Format, binary=True): suffix = "png"',
    ),
    lines(
      'class Txt(Format, binary=False): suffix = "txt"',
      'assert by_suffix == {"": Format, "png": Png, "txt": Txt} and (Png.binary, Txt.binary) == (True, False)',
    ),
  ],
  [
    "a dataclass",
    "@dataclasses.dataclass\nclass Order:\n    id: int\n    tags: list = dataclasses.field(default_factory=list)\norder = Order(1)",
    'assert order == Order(1) and dataclasses.asdict(dataclasses.replace(order, id=2)) == {"id": 2, "tags": []}',
  ],
  [
    "a frozen dataclass with slots, as a key",
    "@dataclasses.dataclass(frozen=True, slots=True)\nclass Point:\n    x: int\nplaces = {Point(1): 2}",
    'assert places[Point(1)] == 2 and repr(Point(1)) == "Point(x=1)"',
  ],
  [
    "an enum, whose members stay single",
    "class Colour(enum.Enum):\n    RED = 1\n    CRIMSON = 1\n    BLUE = 2\nchosen = Colour.RED; paints = {Colour.BLUE: 1}",
    "assert chosen is Colour.RED is Colour(1) is Colour.CRIMSON and paints[Colour.BLUE] and len(Colour) == 2",
  ],
  [
    "flags",
    "class Mode(enum.IntFlag):\n    NONE = 0\n    R = 1\n    W = 2\n    X = 4\n    ALL = 7\nboth = Mode.R | Mode.W",
    "assert both is Mode.R | Mode.W and both in Mode.ALL and not Mode.NONE",
  ],
  [
    "an enum of strings",
    'class Level(str, enum.Enum):\n    LOW = "low"\nlevel = Level.LOW',
    'assert level is Level("low") and level == "low"',
  ],
  [
    "an enum with a constructor",
    "class Planet(enum.Enum):\n    EARTH = (6, 2)\n    def __init__(self, mass, radius): self.density = mass / radius",
    "assert Planet.EARTH.density == 3 and Planet((6, 2)) is Planet.EARTH",
  ],
  [
    "named tuples and typed dicts",
    "class Pair(typing.NamedTuple):\n    a: int\n    b: int = 2\nclass Movie(typing.TypedDict):\n    title: str\npair = Pair(1)",
    'assert type(pair) is Pair and pair._replace(a=3) == (3, 2) and typing.get_type_hints(Movie) == {"title": str}',
  ],
  [
    "a generic class",
    'T = typing.TypeVar("T")\nclass Box(typing.Generic[T]): pass\nbox = Box[int]()',
    "assert isinstance(box, Box) and Box.__parameters__ == (T,)",
  ],
];

const EXCEPTIONS: Row[] = [
  [
    "an exception class",
    'class Refused(Exception): pass\nrefusal = Refused("no")',
    'try: raise refusal\nexcept Refused as caught: assert caught.args == ("no",)',
  ],
  [
    "an exception that words its own message",
    'class Http(Exception):\n    def __init__(self, code): super().__init__(f"HTTP {code}")\nmissing = Http(404)',
    'assert type(missing) is Http and str(missing) == "HTTP 404", missing',
  ],
  [
    "exceptions whose constructor takes more than their args",
    lines(
      "class BadRow(ValueError):",
      "    def __new__(cls, row, *, why): return super().__new__(cls)",
      "    def __init__(self, row, *, why):",
      "        super().__init__(why)",
      "        self.row, self.itself = row, self",
      'bad_rows = [BadRow(3, why="empty")]',
    ),
    'assert (bad_rows[0].row, bad_rows[0].args) == (3, ("empty",)) and bad_rows[0].itself is bad_rows[0]',
  ],
  [
    "an exception with built-in fields and slots",
    lines(
      "class Full(ValueError, OSError):",
      '    __slots__ = ("disk", "spare", "unset")',
      "    def __init__(self, disk): self.errno, self.strerror, self.disk, self.spare = 28, 'full', disk, None",
      "full = Full('a')",
    ),
    lines(
      "assert (full.errno, full.disk, full.spare, hasattr(full, 'unset')) == (28, 'a', None, False)",
      "assert OSError.__str__(full) == '[Errno 28] full'",
    ),
  ],
  [
    "an exception that is a frozen dataclass",
    "@dataclasses.dataclass(frozen=True)\nclass Late(Exception):\n    days: int\nlate_by = Late(days=2)",
    "assert late_by == Late(2)",
  ],
  [
    "a library's exceptions",
    lines(
      "import json, subprocess",
      "failed_run = subprocess.CalledProcessError(returncode=2, cmd='make', stderr='no rule')",
      "bad_json = json.JSONDecodeError('Oops', '[1', 2)",
    ),
    "assert (failed_run.returncode, failed_run.stderr, str(bad_json)) == (2, 'no rule', 'Oops: line 1 column 3 (char 2)')",
  ],
  [
    "an exception that says how it is pickled",
    lines(
      "class Terse(Exception):",
      "    def __init__(self): self.stream = (n for n in [1])",
      "    def __reduce__(self): return Terse, ()",
      "terse = Terse()",
    ),
    "assert next(terse.stream) == 1",
  ],
];

describeRoundTrips(IMPORTS, [...FUNCTIONS, ...CLASSES, ...EXCEPTIONS], ["a resume", "a fork", "an undo"]);
