// Values that plain pickle would bring back different, or not at all.
import { describeRoundTrips, EVERY_WAY, type Row } from "./round-trip.js";
import { py } from "./support.js";

const ROWS: Row[] = [
  [
    "a string, a number and a tuple whose constructors change their argument",
    py`
      class Id(str):
          def __new__(cls, text): return super().__new__(cls, "id-" + text)
      class Inches(int):
          def __new__(cls, count): return super().__new__(cls, count * 254)
      class Span(tuple):
          def __new__(cls, start, end): return super().__new__(cls, (start, end))
      class Tags(frozenset):
          def __new__(cls, text): return super().__new__(cls, text.split())
      made = [Id("a"), Inches(2), Span(1, 2), Tags("x y")]; made[0].note = 1
    `,
    py`
      assert made == ["id-a", 508, (1, 2), {"x", "y"}] and made[0].note == 1, made
      assert list(map(type, made)) == [Id, Inches, Span, Tags]
    `,
  ],
  [
    "a named tuple with a constructor of its own",
    py`
      import collections
      class Square(collections.namedtuple("Square", "side area")):
          def __new__(cls, side): return super().__new__(cls, side, side * side)
      square = Square(3)
    `,
    "assert type(square) is Square and square.area == 9",
  ],
  [
    "containers whose methods change what is put in",
    py`
      import collections
      class Doubling(dict):
          def __setitem__(self, key, value): super().__setitem__(key, value * 2)
      class Journal(list):
          def __init__(self): self.count = 0
          def append(self, entry): self.count += 1; super().append((self.count, entry))
          def extend(self, entries): [self.append(entry) for entry in entries]
      class Recent(collections.OrderedDict):
          def __init__(self, most): self.most = most
          def __setitem__(self, key, value): super().__setitem__(key, [value][: self.most])
      doubling = Doubling(); doubling["k"] = 1
      journal = Journal(); journal.append("a")
      recent = Recent(2); recent["a"] = 1; recent["b"] = 2; recent.move_to_end("a")
    `,
    py`
      assert doubling == {"k": 2} and (journal, journal.count) == ([(1, "a")], 1)
      assert list(recent.items()) == [("b", [2]), ("a", [1])] and recent.most == 2
    `,
  ],
  [
    "containers whose constructors take other arguments",
    py`
      import collections
      class Index(collections.defaultdict):
          def __init__(self, title): super().__init__(list); self.title = title
      class Votes(collections.Counter):
          def __init__(self, poll): self.poll = poll
      class Window(collections.deque):
          __slots__ = ("unit",)
          def __init__(self, unit): super().__init__([1], 2); self.unit = unit
      class Seen(set):
          def __init__(self, one): super().__init__([one])
      class Packet(bytearray):
          def __init__(self, size): super().__init__(b"x" * size)
      index, votes, window, seen, packet = Index("t"), Votes("p"), Window("s"), Seen(1), Packet(2); votes["a"] += 1
    `,
    py`
      assert (index.title, index["new"], votes.poll, votes["a"], seen, packet) == ("t", [], "p", 1, {1}, b"xx")
      assert (list(window), window.maxlen, window.unit) == ([1], 2, "s")
    `,
  ],
  [
    "a dictionary that is its own attributes",
    py`
      class Dotted(dict):
          def __init__(self): self.__dict__ = self
      dotted = Dotted(); dotted.a = 1
    `,
    py`
      dotted.b = 2
      assert dotted == {"a": 1, "b": 2}
    `,
  ],
  [
    "an object that forwards to another",
    py`
      class Forwarding:
          def __init__(self, target): self.target = target
          def __getattr__(self, name): return getattr(self.target, name)
      forwarding = Forwarding("text")
    `,
    'assert forwarding.upper() == "TEXT"',
  ],
  [
    "the attributes of a date and of a decimal",
    py`
      import datetime, decimal
      class Holiday(datetime.date): pass
      class Money(decimal.Decimal): pass
      holiday = Holiday(2020, 5, 1); holiday.title = "May"; money = Money("1.10"); money.currency = "EUR"
    `,
    'assert (holiday.title, holiday.month, money.currency, str(money)) == ("May", 5, "EUR", "1.10")',
  ],
  [
    "the attributes of a counter, a fraction and a random generator",
    py`
      import collections, fractions, random
      class Odds(fractions.Fraction): pass
      class Dice(random.Random): pass
      labelled = [collections.Counter("aa"), Odds(1, 2), Dice(1)]
      for each in labelled: each.label = "mine"
    `,
    py`
      assert [each.label for each in labelled] == ["mine"] * 3
      assert (labelled[0]["a"], labelled[1], labelled[2].random()) == (2, 0.5, random.Random(1).random())
    `,
  ],
  [
    "the attributes of a cached function, and a cache around an imported one",
    py`
      import functools, math
      @functools.lru_cache
      def noted(): return 1
      noted.note = [noted]; root = functools.cache(math.sqrt)
    `,
    "assert noted.note[0] is noted and noted() == 1 and root(4) == 2 and root.cache_info().misses == 1",
  ],
  [
    "a hashable object that two variables hold",
    py`
      open("entities.py", "w").write("class Entity:\n    __slots__ = ('id', 'n')\n    def __hash__(self): return 1")
      import entities
      in_list = [entities.Entity()]; in_dict = {"k": in_list[0]}
    `,
    'assert in_list[0] is in_dict["k"]',
  ],
  [
    "a module's marker inside a variable",
    py`
      open("markers.py", "w").write("UNSET = object()")
      import markers
      options = {"size": markers.UNSET}
    `,
    'assert options["size"] is markers.UNSET',
  ],
  [
    "views of a dictionary",
    py`
      import collections, types
      stock = {"a": 1}; stock_keys, stock_proxy = stock.keys(), types.MappingProxyType(stock)
      queue = [collections.OrderedDict(a=1)]; queue_items = queue[0].items(); lone_keys = {"a": (n for n in [1])}.keys()
    `,
    py`
      stock["b"] = queue[0]["b"] = 2
      assert (list(stock_keys), stock_proxy["b"], len(queue_items), list(lone_keys)) == (["a", "b"], 2, 2, ["a"])
    `,
  ],
  [
    "memoryviews, with what they look into",
    py`
      import array, types
      frame_bytes = bytearray(b"abcdefgh"); everything = memoryview(frame_bytes)
      middle, backwards, grid = everything[2:4], everything[::-2].toreadonly(), everything.cast("B", (2, 4))
      reader = types.SimpleNamespace(data=array.array("i", [1, 2, 3])); rest = memoryview(reader.data)[1:]
    `,
    py`
      middle[1] = ord("X"); reader.data[2] = 9
      assert everything.obj is frame_bytes == b"abcXefgh" and grid[0, 3] == ord("X") and rest.tolist() == [2, 9]
      assert bytes(backwards) == b"hfXb" and backwards.readonly and not middle.readonly
    `,
  ],
  [
    "memoryviews of a buffer that no variable holds",
    py`
      lone_view = memoryview(bytearray(b"abc"))[1:]; fixed_view = memoryview(b"abcd")[1:3]; no_view = lone_view[:0]
      early_part = memoryview(bytearray(b"abcdef"))[1:4]; late_part = memoryview(early_part.obj)[3:]
    `,
    py`
      lone_view[0] = early_part[2] = ord("X")
      assert (bytes(lone_view), bytes(fixed_view), bytes(late_part), len(no_view)) == (b"Xc", b"bc", b"Xef", 0)
      assert fixed_view.readonly
    `,
  ],
  [
    "matches of a pattern",
    py`
      import re
      found = re.search(r"(?P<n>\d+)", "ab 12 cd"); entire = re.fullmatch("a|ab", "ab")
      words = list(re.compile(r"\w+").finditer("one two three", 1))
    `,
    py`
      assert (found["n"], found.span(), entire[0]) == ("12", (3, 5), "ab")
      assert [(word[0], word.start(), word.pos) for word in words] == [("ne", 1, 1), ("two", 4, 1), ("three", 8, 1)]
    `,
  ],
];

describeRoundTrips("", ROWS, EVERY_WAY);
