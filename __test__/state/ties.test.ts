// A kernel with a tie to the outside goes the variables way, so that nothing outside is harmed or done twice.
import { readFileSync } from "node:fs";
import { describe, expect } from "vitest";
import { CAN_BE_EXACT, CRASHES, evaluate, lines, run, test, waitForFile, writeFile } from "./support.js";

/** What ties a kernel, a part of the reason, a cell that makes the tie, and one that raises unless it has lived on. */
const TIES = [
  [
    "a SQLite file",
    "data.db",
    "import sqlite3\ndb = sqlite3.connect('data.db'); db.execute('create table t (n)')",
    "assert db.execute('pragma integrity_check').fetchone() == ('ok',)",
  ],
  [
    "a server",
    "socket",
    "import socket\nserver = socket.create_server(('127.0.0.1', 0)); caller = socket.create_connection(server.getsockname())",
    "caller.send(b'hi')\nassert server.accept()[0].recv(2) == b'hi'",
  ],
  [
    "a child",
    "child process",
    "import subprocess\nchild = subprocess.Popen(['cat'], stdin=-1, stdout=-1)",
    "assert child.communicate(b'hi')[0] == b'hi'",
  ],
  [
    "a busy thread",
    "worker",
    lines(
      "import threading",
      "def work():",
      `    ${waitForFile("go")}`,
      "    with open('done', 'a') as file: file.write('once')",
      "thread = threading.Thread(target=work, name='worker'); thread.start()",
    ),
    "open('go', 'w').close(); thread.join()\nassert open('done').read() == 'once'",
  ],
  [
    "work in a thread pool",
    "thread",
    "import concurrent.futures, threading\ngo = threading.Event(); job = concurrent.futures.ThreadPoolExecutor().submit(go.wait)",
    "go.set()\nassert job.result()",
  ],
  [
    "a task",
    "asyncio",
    "import asyncio\ngo = asyncio.Event(); task = asyncio.ensure_future(go.wait())\nawait asyncio.sleep(0)",
    "assert not task.done()",
  ],
  ["an alarm", "alarm", "import signal\nsignal.alarm(600)", "assert signal.alarm(0) > 0"],
  [
    "a lock on a file that is only read",
    "locked",
    "import fcntl\nopen('lock', 'w').close(); held = open('lock'); fcntl.flock(held, fcntl.LOCK_EX)",
    "try: fcntl.flock(open('lock'), fcntl.LOCK_EX | fcntl.LOCK_NB)\nexcept BlockingIOError: pass\nelse: assert False",
  ],
  [
    "a mapped file",
    "mapped",
    "import numpy\narray = numpy.memmap('mapped', mode='w+', shape=4)",
    "array[0] = 7; array.flush()\nassert open('mapped', 'rb').read(1) == b'\\7'",
  ],
];

describe.runIf(CAN_BE_EXACT)("a tie", () => {
  test.for(TIES)(
    "by %s is named, and lives on",
    async ([, reason = "", make = "", check = ""], { provision, fork }) => {
      const python = provision({ history: true });
      await run(python, `${make}\nx = 1`);
      await run(python, "x = 2");
      expect(await python.undo()).toMatchObject({ exact: false, inexactReason: expect.stringContaining(reason) });
      expect((await fork(python)).lastRestore?.exact).toBe(false);
      expect(await evaluate(python, `${check}\nx`)).toBe("1");
    },
  );

  test("that a cell has let go of no longer counts", async ({ provision }) => {
    const python = provision({ history: true });
    await run(python, "log = open('log', 'w')");
    await run(python, "log.close()");
    await run(python, "x = 1");
    expect([(await python.undo()).exact, (await python.undo()).exact]).toEqual([true, false]);
  });

  test("arises when a file that was being read has changed", async ({ dir, provision }) => {
    writeFile(dir, "text", "old");
    const python = provision({ history: true });
    await run(python, "reader = open('text'); x = 1");
    await run(python, "x = 2");
    writeFile(dir, "text", "newer");
    expect(await python.undo()).toMatchObject({ exact: false, inexactReason: expect.stringContaining("changed") });
    expect(await evaluate(python, "x")).toBe("1");
  });
});

test("a buffered write lands once, through an undo, a rollback and a fork", async ({ dir, provision, fork }) => {
  const python = provision({ history: true });
  await run(python, "log = open('log', 'w'); log.write('once;')");
  await run(python, "log.flush()");
  await python.undo();
  await python.execute("1 / 0", { rollbackOnError: true });
  await (await fork(python, { at: 1 })).dispose();
  await python.dispose();
  expect(readFileSync(`${dir}/log`, "utf8")).toBe("once;");
});

test.for([
  ["SQLite", "import sqlite3\ndb = sqlite3.connect('data', isolation_level=None)"],
  [
    "SQLite in WAL mode",
    "import sqlite3\ndb = sqlite3.connect('data', isolation_level=None); db.execute('pragma journal_mode=wal')",
  ],
  ["DuckDB", "import duckdb\ndb = duckdb.connect('data')"],
])(
  "a file of %s keeps every commit through an undo, a fork and a crash",
  async ([, connect = ""], { provision, fork }) => {
    const rows = "with recursive r(n) as (select 1 union all select n + 1 from r where n < 5000) select n from r";
    const insert = `db.execute('insert into t ${rows}')`;
    const python = provision({ history: true });
    await run(python, `${connect}\ndb.execute('create table t (n integer)')`);
    await run(python, insert);
    expect((await python.undo()).kept).toContain("db");
    await (await fork(python)).dispose();
    await python.execute(`${insert}\n${CRASHES}`);
    expect(await evaluate(python, `${connect}\ndb.execute('select count(*), sum(n) from t').fetchone()`)).toBe(
      "(10000, 25005000)",
    );
  },
);
