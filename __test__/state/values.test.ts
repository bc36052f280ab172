import { describeRoundTrips, type Row } from "./round-trip.js";
import { lines } from "./support.js";

const IMPORTS = "import array, collections, datetime, decimal, fractions, io, logging, math, pathlib, re, types, uuid";

const equal = (what: string, name: string, value: string): Row => [
  what,
  `${name} = ${value}`,
  `assert repr(${name}) == repr(${value}), ${name}`,
];

const DATA: Row[] = [
  equal("numbers", "numbers", "[0, -0.0, 10**40, 1.5, 2j, math.inf, math.nan, True, None, ..., NotImplemented]"),
  equal("text, a lone surrogate included", "texts", String.raw`["", "é𝄞", "\ud800", "\0", b"\xff", bytearray(b"x")]`),
  equal("nested containers", "nested", '{"b": [(1,), {2}], "a": frozenset([3]), 4: range(5), (): slice(1, 2)}'),
  equal("dates", "dates", "[datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc), datetime.timedelta(3)]"),
  equal("exact numbers", "exact", '[decimal.Decimal("1.10"), fractions.Fraction(1, 3), uuid.UUID(int=5)]'),
  equal("collections", "kinds", '[collections.deque([1], 3), collections.Counter("aab"), array.array("h", [1])]'),
  equal("paths and patterns", "patterns", '[pathlib.Path("a/b"), re.compile("a+", re.I)]'),
  equal("an exception", "problem", 'KeyError("k", 2)'),
  equal("a name outside ASCII", "größe", "3"),
  equal("an underscore name", "_private", "[1]"),
  equal("a value of several megabytes", "large", "bytes(range(256)) * 12_000"),
  ["a defaultdict with a lambda", "tally = collections.defaultdict(lambda: 7)", 'assert tally["new"] == 7'],
  ["a file in memory, at its position", 'memory = io.StringIO("abc"); memory.read(1)', 'assert memory.read() == "bc"'],
  ["an iterator over a list", "cursor = iter([1, 2, 3]); next(cursor)", "assert list(cursor) == [2, 3]"],
  ["a logger", 'logger = logging.getLogger("mine")', 'assert logger is logging.getLogger("mine")'],
  [
    "a list nested 400 deep",
    "deep = []\nfor level in range(400): deep = [deep]",
    "for level in range(400): (deep,) = deep\nassert deep == []",
  ],
];

const IDENTITY: Row[] = [
  ["two names for one list", "first = [1]; second = first", "assert second is first == [1]"],
  ["a variable inside another", 'inner = [2]; outer = {"k": inner}', 'assert outer["k"] is inner == [2]'],
  ["equal lists that were not one", "twin_a = [1, 2]; twin_b = [1, 2]", "assert twin_a is not twin_b"],
  [
    "an object with no name that two variables hold",
    'left = {"shared": [3]}; right = (left["shared"],)',
    'assert left["shared"] is right[0] == [3]',
  ],
  ["a list that holds itself", "loop = []; loop.append(loop)", "assert loop[0] is loop"],
  [
    "two variables that hold each other",
    "ping = types.SimpleNamespace(); pong = [ping]; ping.other = pong",
    "assert ping.other is pong and pong[0] is ping",
  ],
  ["a cycle through a tuple", "ring = ([],); ring[0].append(ring)", "assert ring[0][0] is ring"],
  ["a marker that is a key", "MARKER = object(); marked = {MARKER: 1}", "assert marked[MARKER] == 1"],
  ["a bound method of a variable", "items = []; push = items.append", "push(1)\nassert items == [1]"],
  [
    "an object's attributes under a name of their own",
    "settings = types.SimpleNamespace(a=1); attributes = vars(settings)",
    'assert attributes == {"a": 1} and settings.a == 1',
  ],
  [
    "a long string that many variables hold",
    'document = "x" * 5000; holders = [document], {"text": document}',
    'assert holders[0][0] is document is holders[1]["text"]',
  ],
];

const MODULES: Row[] = [
  ["an import under its alias", "import statistics as st", "assert st.mean([1, 3]) == 2"],
  ["a submodule", "import xml.dom.minidom", 'assert xml.dom.minidom.parseString("<a/>").firstChild.tagName == "a"'],
  ["a submodule under an alias", "import email.utils as mail", 'assert mail.__name__ == "email.utils"'],
  [
    "names imported from a module",
    "from textwrap import dedent as unindent, TextWrapper",
    lines("import textwrap", "assert unindent is textwrap.dedent and TextWrapper is textwrap.TextWrapper"),
  ],
  ["the environment under a name", "from os import environ", 'assert environ is __import__("os").environ'],
  ["standard output under a name", "from sys import stdout", 'assert stdout is __import__("sys").stdout'],
  [
    "a function of random, which still follows its seed",
    "from random import random as draw, randrange",
    lines(
      "import random",
      "random.seed(1)",
      "assert draw() == random.Random(1).random() and randrange == random.randrange",
    ),
  ],
];

describeRoundTrips(IMPORTS, [...DATA, ...IDENTITY, ...MODULES], ["a resume", "a fork", "an undo"]);
