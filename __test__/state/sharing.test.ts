// What is saved together and what apart, and what an undo of a change in place brings back.
import { describe, expect } from "vitest";
import { evaluate, lines, namesOf, py, run, save, TIED, test, WITHOUT_COPIES, whenLoaded } from "./support.js";

const CHANGES: [make: string, change: string, check: string][] = [
  [
    "def make_base():\n    class Base: rows = []\n    return Base\nclass Table(make_base()): pass",
    "Table.rows.append('oops')",
    "Table.rows == []",
  ],
  ["class Tool(metaclass=type('Meta', (type,), {'count': 0})): pass", "type(Tool).count = 1", "Tool.count == 0"],
  [
    "import numpy\nwhole = numpy.zeros(4); part = whole[2:]",
    "part += 1",
    "whole.sum() == 0 and numpy.shares_memory(whole, part)",
  ],
  ["kept = numpy.zeros(4); rebound = kept[2:]", "rebound = rebound.copy()", "numpy.shares_memory(kept, rebound)"],
  [
    "import bs4\nsoup = bs4.BeautifulSoup('<p>a</p>', 'html.parser'); tag = soup.p",
    "tag.decompose()",
    "tag is soup.p and tag.text == 'a'",
  ],
  [
    "import docx\nreport = docx.Document(); paragraph = report.add_paragraph('a')",
    "report.add_paragraph('mistake'); paragraph.text = 'b'",
    "paragraph.add_run('c') and [each.text for each in report.paragraphs] == ['ac']",
  ],
  [
    "import sqlite3\ndb = sqlite3.connect(':memory:'); cursor = db.execute('create table t as select 1 n')",
    "cursor.execute('delete from t')",
    "cursor.connection is db and cursor.execute('select n from t').fetchall() == [(1,)]",
  ],
];

describe.for([
  ["with frozen copies", TIED],
  ["without them", WITHOUT_COPIES],
] as const)("the variables way, %s,", ([, way]) => {
  test("undoes a change that was made through a part, a view or a base class", async ({ provision }) => {
    const python = provision({ ...way, history: true });
    await run(python, lines(...CHANGES.map(([make]) => make)));
    await run(python, lines(...CHANGES.map(([, change]) => change)));
    expect(await python.undo()).toMatchObject({ exact: false, kept: [] });
    for (const [, , check] of CHANGES) expect.soft(await evaluate(python, check), check).toBe("True");
  });

  test("names a database that it could not make again, and says why", async ({ open }) => {
    const python = open(way);
    await run(
      python,
      py`
        import mmap, sqlite3
        on_disk = sqlite3.connect("data.db"); on_disk.execute("create table t (n)")
        attached, collating, computing, temporary, plain = (sqlite3.connect(":memory:") for _ in range(5))
        attached.execute("attach ':memory:' as other"); temporary.execute("create temp table t (n)")
        collating.create_collation("BACK", lambda a, b: 0); computing.create_function("twice", 1, lambda n: n * 2)
        unread = plain.execute("select 1 union select 2"); window = memoryview(mmap.mmap(-1, 4))
      `,
    );
    expect(Object.fromEntries((await save(python)).skipped.map(({ name, reason }) => [name, reason]))).toEqual({
      attached: "sqlite3.Connection: it has the database `other` attached",
      collating: "sqlite3.Connection: it has a collation of its own, `BACK`, which cannot be read back",
      computing: "sqlite3.Connection: it has a function of its own, `twice`, which cannot be read back",
      on_disk: "sqlite3.Connection: it is a handle to a database file",
      temporary: "sqlite3.Connection: it has temporary tables",
      unread: "sqlite3.Cursor: it has rows that were not fetched",
      window: "memoryview: it is a view of a mmap",
    });
  });

  test("leaves an open transaction open, and a buffer free to grow", async ({ open }) => {
    const python = open(way);
    await run(
      python,
      py`
        import gc, sqlite3
        gc.disable()
        db = sqlite3.connect(":memory:"); db.execute("create table t (n)"); db.execute("insert into t values (1)")
        buffer = bytearray(1_000_000)
      `,
    );
    expect((await save(python)).skipped).toEqual([]);
    await run(python, "buffer.append(1)\ncount = lambda: db.execute('select count(*) from t').fetchone()[0]");
    expect(await evaluate(python, "count(), db.rollback(), count()")).toBe("(1, None, 0)");
  });
});

test("a small view does not bring along a large base that no variable holds", async ({ open }) => {
  const python = open();
  await run(
    python,
    py`
      import numpy
      base = numpy.ones((2000, 1000))
      corner, left, right, left_top = base[-1, 5:9], base[:, 0], base[:, 1], base[:9, 0]
      bit = memoryview(bytearray(10_000_000))[:4]
      del base
    `,
  );
  expect((await save(python)).bytes).toBeLessThan(100_000);
});

test("a view of an array that is too large to save is kept", async ({ open, resume }) => {
  const first = open({ snapshot: { maxVariableBytes: 100_000 } });
  await run(first, "import numpy\nlarge = numpy.arange(100_000); head = large[:3]");
  const second = await resume(first);
  expect(namesOf(second.lastRestore?.failed)).toEqual(["large"]);
  expect(await evaluate(second, "head.tolist()")).toBe("[0, 1, 2]");
});

test("values are not tied together by what a library shares among its objects", async ({ open, resume }) => {
  const first = open();
  await run(
    first,
    py`
      import bs4, fractions, lxml.html, numpy, pandas, pathlib
      constants = (fractions.Fraction(1, 3), pathlib.Path("a"))
      def make():
          pages = bs4.BeautifulSoup("<p>a", "html.parser"), lxml.html.fromstring("<p>a")
          return [*constants, pages, pandas.DataFrame({"n": [1], "s": ["a"]}), numpy.random.default_rng()]
      sound = make()
    `,
  );
  await run(first, `broken = [make(), ${whenLoaded("1 / 0")}]`);
  expect(namesOf((await resume(first)).lastRestore?.failed)).toEqual(["broken"]);
});

test("many cycles between variables, and a long chain of them, come back", async ({ open, resume }) => {
  const first = open();
  await run(
    first,
    py`
      def link(names):
          for n in range(300):
              names[f"a{n}"] = [names.get(f"a{n + 1}"), names.get(f"b{n - 1}")]
              names[f"b{n}"] = [names[f"a{n}"]]
              names[f"a{n}"].append(names[f"b{n}"])
      link(globals())
    `,
  );
  const second = await resume(first);
  expect(second.lastRestore?.failed).toEqual([]);
  expect(await evaluate(second, "a299[1] is b298, b298[0] is a298, a298[2] is b298")).toBe("(True, True, True)");
});

test("a spawned worker has the document that its function uses", async ({ python }) => {
  await run(
    python,
    py`
      import multiprocessing
      from lxml import etree
      leaf = etree.fromstring("<a><b/></a>")[0]
      def parent_tag(_): return leaf.getparent().tag
      with multiprocessing.get_context("spawn").Pool(1) as pool: got = pool.map(parent_tag, [0])
    `,
  );
  expect(await evaluate(python, "got")).toBe("['a']");
});
