// SQLite databases in memory.
import { expect } from "vitest";
import { describeRoundTrips, EVERY_WAY, type Row } from "./round-trip.js";
import { evaluate, IS_WINDOWS, NO_FORK, namesOf, py, run, test, WITHOUT_COPIES } from "./support.js";

const ROWS: Row[] = [
  [
    "a database in memory, with its settings",
    py`
      import sqlite3
      shop = sqlite3.connect(":memory:", detect_types=sqlite3.PARSE_DECLTYPES, isolation_level=None)
      sqlite3.register_converter("csv", lambda text: text.decode().split(","))
      shop.row_factory = sqlite3.Row
      shop.executescript("pragma foreign_keys = 1; create table item (id integer primary key, tags csv)")
      shop.executemany("insert into item (tags) values (?)", [("a,b",)] * 20_000)
      first_item = shop.execute("select * from item").fetchone(); blank_db = sqlite3.connect(":memory:")
    `,
    py`
      assert tuple(shop.execute("select count(*), max(id) from item").fetchone()) == (20_000, 20_000)
      assert shop.execute("select * from item").fetchone()["tags"] == first_item["tags"] == ["a", "b"]
      assert shop.execute("pragma foreign_keys").fetchone()[0] == 1 and shop.isolation_level is None
      assert blank_db.execute('select count(*) as "n [x]" from sqlite_master').description[0][0] == "n [x]"
    `,
  ],
  [
    "a database with an open transaction, which can still end either way",
    py`
      import sqlite3
      def begin():
          db = sqlite3.connect(":memory:")
          db.executescript("""
              pragma foreign_keys = 1;
              create table parent (id integer primary key autoincrement, name, twice as (id * 2));
              create table child (parent references parent on delete cascade);
              create table audit (name primary key) without rowid;
              create trigger noting after insert on parent begin insert into audit values (new.name); end;
              create virtual table notes using fts5(body); create view names as select name from parent;
              insert into parent (name) values ('old'); insert into child values (1); insert into notes values ('old note');
              analyze""")
          db.execute("insert into parent (name) values ('new'), ('gone')"); db.execute("delete from parent where id = 3")
          db.execute("create table later (n unique)"); db.execute("insert into later (rowid, n) values (7, x'00')")
          db.execute("insert into notes values ('new note')"); db.execute("create index by_name on parent (name)")
          return db
      def dump(db):
          schema = sorted(db.execute("select name, type, sql from sqlite_master"))
          plain = [name for name, kind, _ in schema if kind != "index" != kind != "trigger" and "notes_" not in name]
          found = db.execute("select * from notes('note')").fetchall()
          return schema, [db.execute(f"select * from {name}").fetchall() for name in plain], found
      to_commit, to_roll_back = begin(), begin()
    `,
    py`
      assert to_commit.in_transaction and dump(to_commit) == dump(begin())
      to_commit.commit(); to_roll_back.rollback(); expected = begin(); expected.rollback()
      assert dump(to_commit) == dump(begin()) and dump(to_roll_back) == dump(expected) != dump(to_commit)
      assert to_commit.execute("select rowid from later").fetchall() == [(7,)]
    `,
    NO_FORK,
  ],
  [
    "a database that is always in a transaction, or only when told",
    py`
      import sqlite3, sys
      modes = [{"autocommit": False}, {"autocommit": True}] if sys.version_info >= (3, 12) else []
      explicit = [sqlite3.connect(":memory:", **mode) for mode in (*modes, {"isolation_level": None})]
      for db in explicit:
          db.execute("select 1" if db.in_transaction else "begin"); db.execute("create table t as select 1 n")
    `,
    py`
      for db in explicit:
          assert db.execute("select n from t").fetchall() == [(1,)]
          db.execute("rollback")
          assert db.execute("select * from sqlite_master").fetchall() == []
      assert [db.autocommit for db in explicit[:-1]] == [mode["autocommit"] for mode in modes]
    `,
    NO_FORK,
  ],
  [
    "cursors, with their connection",
    py`
      import sqlite3
      ledger = sqlite3.connect(":memory:"); ledger.execute("create table entry (n)"); unused = ledger.cursor()
      writing = ledger.execute("insert into entry values (1), (2)"); ledger.commit()
      reading = ledger.execute("select n as amount from entry"); reading.fetchall()
    `,
    py`
      assert (writing.rowcount, writing.lastrowid, unused.lastrowid, reading.description[0][0]) == (2, 2, None, "amount")
      assert reading.fetchall() == [] and reading.rowcount == -1 and not ledger.in_transaction
      unused.execute("insert into entry values (3)")
      assert ledger.execute("select sum(n) from entry").fetchone() == (6,)
    `,
  ],
];

describeRoundTrips("", ROWS, EVERY_WAY);

test("a transaction comes back with its rows, and is named if it cannot be rolled back", async ({ open }) => {
  const expected = IS_WINDOWS ? ["<rollback of an open SQLite transaction>"] : [];
  const first = open({ ...WITHOUT_COPIES, history: { keep: 3 } });
  await run(first, "import sqlite3\ndb = sqlite3.connect(':memory:'); db.execute('create table t (n)');");
  await run(first, "db.execute('insert into t values (1)');");
  await run(first, "db.execute('drop table t');");
  expect(namesOf((await first.undo()).failed ?? [])).toEqual(expected);
  await run(first, "other = 1");
  expect((await first.undo()).failed ?? []).toEqual([]);
  await first.dispose();

  const second = open();
  expect(await evaluate(second, "db.in_transaction, db.execute('select n from t').fetchall()")).toBe("(True, [(1,)])");
  expect(namesOf(second.lastRestore?.failed)).toEqual(expected);
});
