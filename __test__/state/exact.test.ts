// The exact way: the whole process goes back.
import { formatForModel } from "ipython-provisioner";
import { describe, expect } from "vitest";
import {
  abortCell,
  CAN_BE_EXACT,
  CRASHES,
  evaluate,
  FORKS_ARE_EXACT,
  hostPid,
  isAlive,
  lines,
  readLines,
  run,
  STUCK_IN_C,
  startDescendants,
  TIED,
  test,
  tracebackOf,
  waitUntilGone,
  writeFile,
} from "./support.js";

/** State that no pickle holds. */
const BEFORE = lines(
  "import concurrent.futures, decimal, os, random, sqlite3, sys",
  "db = sqlite3.connect(':memory:'); db.execute('create table t as select 1 n')",
  "numbers = (n for n in range(9)); next(numbers)",
  "pool = concurrent.futures.ThreadPoolExecutor(2); pool.submit(int).result()",
  "reader = open('text'); reader.buffer.raw.read(2)",
  "out, into = os.pipe(); os.write(into, b'unread')",
  "random.seed(1); home = os.getcwd()",
);
const WRECK = lines(
  "db.execute('drop table t'); list(numbers); pool.shutdown(); reader.read(); os.read(out, 9); random.random()",
  "import colorsys; decimal.getcontext().prec = 3; os.environ['SET'] = 'yes'; os.chdir('/')",
);
const CHECK = lines(
  "assert db.execute('select * from t').fetchall() == [(1,)] and next(numbers) == 1",
  "assert pool.submit(int, '4').result() == 4",
  "assert reader.read() == 'cdef' and os.read(out, 9) == b'unread'",
  "assert random.random() == random.Random(1).random()",
  "assert 'colorsys' not in sys.modules and decimal.getcontext().prec == 28",
  "assert 'SET' not in os.environ and os.getcwd() == home",
);

describe.runIf(CAN_BE_EXACT)("the whole process comes back", () => {
  test("at an undo, as often as it is asked for", async ({ dir, provision }) => {
    writeFile(dir, "text", "abcdef");
    const python = provision({ history: true });
    await run(python, BEFORE);
    await run(python, WRECK);
    expect(await python.undo()).toMatchObject({ exact: true, removed: ["colorsys"], kept: [] });
    await run(python, CHECK);
    expect((await python.checkout(1)).exact).toBe(true);
    expect((await run(python, CHECK)).executionCount).toBe(4);
  });

  test("at a rollback, with no state kept", async ({ dir, python }) => {
    writeFile(dir, "text", "abcdef");
    await run(python, BEFORE);
    const cell = await python.execute(`${WRECK}\n1 / 0`, { rollbackOnError: true });
    expect(cell).toMatchObject({ rolledBack: true, exact: true, stderr: "" });
    await run(python, CHECK);
  });

  test.for([
    ["crash", `${WRECK}\nprint("ready")\n${CRASHES}`],
    ["killed", `${WRECK}\n${STUCK_IN_C}`],
  ])("after a kernel's end, reported as %s", async ([reason, code = ""], { dir, open }) => {
    writeFile(dir, "text", "abcdef");
    const python = open();
    await run(python, BEFORE);
    await abortCell(python, code, { killAfterMs: reason === "killed" ? 50 : undefined });
    expect((await run(python, CHECK)).restart).toMatchObject({ reason, exact: true, lost: [] });
  });

  test("after kill(), with a history", async ({ dir, provision }) => {
    writeFile(dir, "text", "abcdef");
    const python = provision({ history: true });
    await run(python, BEFORE);
    await python.kill();
    expect((await run(python, CHECK)).restart).toMatchObject({ reason: "killed", exact: true });
  });

  test.runIf(FORKS_ARE_EXACT)("in forks, which share no offset and no pipe", async ({ dir, python, fork }) => {
    writeFile(dir, "text", "abcdef");
    await run(python, BEFORE);
    const forks = [await fork(python, { reseed: false }), await fork(python, { reseed: false })];
    for (const each of [...forks, python]) await run(each, CHECK);
  });
});

describe.runIf(CAN_BE_EXACT)("after an exact undo", () => {
  test("what the undone cells started has ended", async ({ dir, provision }) => {
    const python = provision({ history: true });
    await run(python, "import socket");
    const port = await evaluate(python, "server = socket.create_server(('127.0.0.1', 0)); server.getsockname()[1]");
    const started = await startDescendants(python, dir);
    expect((await python.undo(2)).exact).toBe(true);
    await run(python, `socket.create_server(('127.0.0.1', ${port})).close()`);
    await waitUntilGone(...started);
  });

  test("a daemon that an earlier cell started goes on", async ({ dir, provision }) => {
    const python = provision({ history: true });
    const start =
      "import subprocess\nint(subprocess.check_output('setsid sleep 120 >/dev/null 2>&1 & echo $!', shell=True))";
    const daemon = hostPid(dir, Number(await evaluate(python, start)));
    await run(python, "x = 1");
    await python.undo();
    await run(python, "1");
    expect(isAlive(daemon)).toBe(true);
    await python.dispose();
    await waitUntilGone(daemon);
  });

  test("what an undone cell left in a file's buffer is in the file", async ({ dir, provision }) => {
    const python = provision({ history: true });
    await run(python, "log = open('log', 'w'); log.write('written')");
    expect((await python.undo()).exact).toBe(true);
    expect(readLines(`${dir}/log`)).toEqual(["written"]);
  });

  test("a logging file has each line once", async ({ dir, provision }) => {
    const python = provision({ history: true });
    await run(python, "import logging\nlogging.basicConfig(filename='log', format='%(message)s'); logging.error('a')");
    await run(python, "logging.error('b')");
    expect((await python.undo()).exact).toBe(true);
    await run(python, "logging.error('c')");
    expect(readLines(`${dir}/log`)).toEqual(["a", "b", "c"]);
  });

  test("output, interrupts, commands, tracebacks and asyncio work", async ({ provision }) => {
    const python = provision({ history: true });
    await run(python, "import asyncio\nawait asyncio.sleep(0)\ndef fail(): return 1 / 0");
    await run(python, "x = 1");
    expect((await python.undo()).exact).toBe(true);
    expect((await run(python, "print('a')\n!echo b")).stdout).toBe("a\nb\n");
    expect(tracebackOf(await python.execute("fail()"))).toContain("return 1 / 0");
    expect((await abortCell(python, "print('ready')\nawait asyncio.sleep(600)")).status).toBe("aborted");
    const child = "await asyncio.create_subprocess_exec('sh', '-c', 'exit 3')";
    expect(await evaluate(python, `await (${child}).wait(), await asyncio.to_thread(int, '2')`)).toBe("(3, 2)");
  });

  test("the event loop is the same, so what is bound to it still works", async ({ provision }) => {
    const python = provision({ history: true });
    await run(python, "import asyncio\nawait asyncio.sleep(0)\nloop = asyncio.get_running_loop()");
    await run(python, "1");
    await python.undo();
    expect(await evaluate(python, "await asyncio.sleep(0)\nasyncio.get_running_loop() is loop")).toBe("True");
  });

  test("a pool whose thread has only just given its result is no tie", async ({ provision }) => {
    const python = provision({ history: true });
    await run(python, "import concurrent.futures, time\npool = concurrent.futures.ThreadPoolExecutor(1)");
    await run(
      python,
      "job = pool.submit(time.sleep, 0.01); job.add_done_callback(lambda _: time.sleep(0.01)); job.result()",
    );
    await run(python, "1");
    expect((await python.undo()).exact).toBe(true);
  });

  test("a command that has ended is no tie", async ({ provision }) => {
    const python = provision({ history: true });
    for (let round = 0; round < 10; round++) {
      await run(python, round % 2 ? "!echo hi" : "await bash('echo hi')");
      await run(python, "1");
      expect((await python.undo()).inexactReason).toBeUndefined();
    }
  });

  test("the process and its threads know their new ids", async ({ provision }) => {
    const python = provision({ history: true });
    await run(
      python,
      lines(
        "import concurrent.futures, multiprocessing, os, threading",
        "pool, lock = concurrent.futures.ThreadPoolExecutor(1), threading.RLock()",
        "def is_known(): return threading.current_thread().native_id == threading.get_native_id()",
        "assert pool.submit(is_known).result() and lock.acquire()",
        "with multiprocessing.Pool(1) as workers: workers.map(abs, [1])",
        "workers.join(); del workers",
      ),
    );
    await run(python, "x = 1");
    await python.undo();
    await run(python, "lock.release()\nassert is_known() and pool.submit(is_known).result()");
    await run(python, "with multiprocessing.Pool(1) as workers: assert workers.map(abs, [-1]) == [1]");
  });

  test("client.pid is the new kernel's, and the old one is gone", async ({ dir, provision }) => {
    const kernel = await provision({ history: true }).ensure();
    await run(kernel, "x = 1");
    const old = kernel.pid;
    await kernel.undo();
    expect(kernel.pid).toBe(hostPid(dir, Number(await evaluate(kernel, "__import__('os').getpid()"))));
    await waitUntilGone(old);
  });
});

describe.runIf(FORKS_ARE_EXACT)("an exact fork", () => {
  test("does not remove its parent's temporary files when it ends", async ({ python, fork }) => {
    await run(python, "import os, tempfile\nfolder = tempfile.TemporaryDirectory(dir='.')");
    const child = await fork(python);
    expect(child.lastRestore?.exact).toBe(true);
    await child.dispose();
    await run(python, "assert os.path.isdir(folder.name)");
  });

  test("of a fork outlives that one, and then their parent's undo and end", async ({ provision, fork }) => {
    const parent = provision({ history: true });
    await run(parent, "numbers = (n for n in range(9))");
    const child = await fork(parent);
    const grandchild = await fork(child);
    await child.dispose();
    await parent.undo();
    await parent.dispose();
    const cell = await run(grandchild, "next(numbers)");
    expect([cell.restart, cell.result]).toEqual([undefined, "0"]);
  });

  test("runs its own exit handlers, and closes its files", async ({ dir, python, fork }) => {
    const [first, second] = [await fork(python), await fork(python)];
    await run(first, "import atexit, pathlib\natexit.register(pathlib.Path('handler').write_text, 'ran')");
    await run(second, "log = open('log', 'w'); log.write('buffered')");
    await Promise.all([first.dispose(), second.dispose()]);
    expect(["handler", "log"].map((name) => readLines(`${dir}/${name}`))).toEqual([["ran"], ["buffered"]]);
  });

  test("reports an overflow of its native stack", async ({ python, fork }) => {
    const child = await fork(python);
    const overflows = "import faulthandler, resource\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))";
    expect(tracebackOf(await child.execute(`${overflows}\nfaulthandler._stack_overflow()`))).toContain("<cell 1>");
  });

  test("ends with a host that is killed", async ({ startHost }) => {
    const host = startHost(`
      const python = provision();
      const fork = await python.fork();
      await python.dispose();
      report([fork.lastRestore.exact, fork.manager.pid, Number((await fork.execute("import os; os.getppid()")).result)]);
      setInterval(() => {}, 1000);`);
    const [exact, ...pids] = await host.next<[boolean, number, number]>();
    expect([exact, ...pids.map(isAlive)]).toEqual([true, true, true]);
    await host.stop();
    await waitUntilGone(...pids);
  });
});

test("a model is told in a line when only variables were put back", async ({ provision }) => {
  const cell = await provision(TIED).execute("1 / 0", { rollbackOnError: true });
  expect(formatForModel(cell).text).toContain(`because ${cell.inexactReason}.`);
});
