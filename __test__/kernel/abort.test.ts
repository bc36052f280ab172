import { getEventListeners } from "node:events";
import { describe, expect } from "vitest";
import {
  abortCell,
  CAT_COMMAND,
  evaluate,
  hasFile,
  lines,
  NO_KILL_AT_BIRTH,
  pythonLine,
  run,
  SLEEP_COMMAND,
  SLEEPS,
  signalProcess,
  skipIf,
  sleep,
  startCell,
  test,
  tracebackOf,
  waitForFile,
  waitUntilGoneIn,
  writeFile,
} from "../support/index.js";

const IMPORTS = "import asyncio, concurrent.futures, os, queue, re, socket, subprocess, sys, threading, time";

describe("a running cell", () => {
  test.for<[string, string]>([
    ["a busy loop", "while True: pass"],
    ["a sleep", "time.sleep(600)"],
    ["a loop that catches Exception", "while True:\n    try: time.sleep(600)\n    except Exception: pass"],
    ["a blocking read", "a, b = socket.socketpair()\na.recv(1)"],
    ["a read with a timeout", "a, b = socket.socketpair()\na.settimeout(600)\na.makefile().readline()"],
    ["a wait for a connection", 'socket.create_server(("127.0.0.1", 0)).accept()'],
    ["a read of a pipe", "r, w = os.pipe()\nos.read(r, 1)"],
    ["an empty queue", "queue.Queue().get()"],
    ["a join", "t = threading.Thread(target=time.sleep, args=(600,), daemon=True)\nt.start()\nt.join()"],
    ["a runaway regular expression", 're.match("(a+)+$", "a" * 60 + "b")'],
    ["a loop of prints", 'while True: print("x" * 100)'],
    ["a repr that never ends", "class Slow:\n    def __repr__(self): time.sleep(600)\nSlow()"],
    ["an exception whose str never ends", "class Slow(Exception):\n    def __str__(self): time.sleep(600)\nraise Slow"],
    ["a process that has stopped itself", "import signal\nsignal.raise_signal(signal.SIGSTOP)"],
    ["an await", "await asyncio.sleep(600)"],
    ["a future that nobody resolves", "await asyncio.Future()"],
    ["a busy loop after an await", "await asyncio.sleep(0)\nwhile True: pass"],
    ["a loop of awaits", "while True: await asyncio.sleep(0)"],
    ["a busy task that it awaits", "async def spin():\n    while True: pass\nawait asyncio.gather(spin())"],
    ["asyncio.run", "asyncio.run(asyncio.sleep(600))"],
    ["subprocess.run", `subprocess.run(${SLEEP_COMMAND})`],
    ["a loop of os.system", 'for _ in range(100): os.system("sleep 120")'],
    ["os.popen", 'os.popen("sleep 120").read()'],
  ])("is aborted in %s, and keeps its output and variables", async ([, code], { python }) => {
    if (code.includes("120")) skipIf(...NO_KILL_AT_BIRTH);
    const cell = await abortCell(python, lines(IMPORTS, "keep = 7", 'print("ready")', code));
    expect(cell.status).toBe("aborted");
    expect(cell.stdout).toMatch(/^ready\n/);
    expect([cell.stillRunning, cell.timedOut, cell.kernelExit]).toEqual([undefined, undefined, undefined]);
    expect(await evaluate(python, "keep")).toBe("7");
  });

  test.for(["subprocess.run(line, shell=True)", "for _ in range(100): os.system(line)", "os.popen(line).read()"])(
    "is aborted in %s, once the child has begun",
    async (call, { python }) => {
      const line = pythonLine("import os, time; os.write(2, b'ready' + bytes([10])); time.sleep(600)");
      const cell = await abortCell(python, lines(IMPORTS, "keep = 7", `line = ${line}`, call));
      expect([cell.status, cell.stillRunning]).toEqual(["aborted", undefined]);
      expect(await evaluate(python, "keep")).toBe("7");
    },
  );

  test("is aborted in a TLS handshake that is never answered", async ({ python }) => {
    const setUp = "a, b = socket.socketpair()\ncontext = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)";
    await run(python, lines("import socket, ssl", setUp));
    const cell = await abortCell(python, 'print("ready")\ncontext.wrap_socket(a, server_hostname="silent")');
    expect([cell.status, cell.stillRunning]).toEqual(["aborted", undefined]);
  });

  test("runs its finally blocks", async ({ python }) => {
    const cell = await abortCell(
      python,
      'import time\ntry:\n  print("ready")\n  time.sleep(600)\nfinally: print("tidy")',
    );
    expect(cell.stdout).toBe("ready\ntidy\n");
  });

  test("is aborted even if it catches the interrupt and finishes", async ({ python }) => {
    const code = 'import time\ntry:\n  print("ready")\n  time.sleep(600)\nexcept KeyboardInterrupt: pass';
    expect((await abortCell(python, code)).status).toBe("aborted");
  });

  test("shows none of the kernel's frames where it stopped", async ({ python }) => {
    const frames = tracebackOf(await abortCell(python, SLEEPS)).match(/File "/g) ?? [];
    expect(frames.length).toBeLessThanOrEqual(1);
  });

  test("never resumes from an await", async ({ python }) => {
    await run(python, "import asyncio\nlog, go = [], asyncio.Event()");
    await abortCell(python, 'print("ready")\nawait go.wait()\nlog.append("resumed")');
    expect(await evaluate(python, "go.set()\nawait asyncio.sleep(0.05)\nlog")).toBe("[]");
  });

  test.for<[string, string]>([
    ["run_until_complete", "asyncio.get_event_loop().run_until_complete(work())"],
    ["asyncio.wait", "await asyncio.wait([asyncio.create_task(work())])"],
    ["a task's own task", "async def outer(): await asyncio.shield(work())\nawait asyncio.create_task(outer())"],
    ["a bare create_task", 'task = asyncio.create_task(work())\nprint("ready")\ntime.sleep(600)'],
  ])("takes with it the task that it started through %s", async ([, code], { python }) => {
    const work = 'async def work():\n    print("ready")\n    await go.wait()\n    log.append("resumed")';
    await run(python, lines(IMPORTS, "log, go = [], asyncio.Event()", work));
    await abortCell(python, code);
    expect(await evaluate(python, "go.set()\nawait asyncio.sleep(0.05)\nlog")).toBe("[]");
  });

  test("spares a task that an earlier cell's task starts meanwhile", async ({ python }) => {
    const serves = lines(
      "async def serve():",
      "    global job",
      "    await go.wait()",
      "    job = asyncio.create_task(asyncio.sleep(600))",
      "go, server = asyncio.Event(), asyncio.create_task(serve())",
    );
    await run(python, lines(IMPORTS, serves));
    await abortCell(python, 'go.set()\nawait server\nprint("ready")\nawait asyncio.sleep(600)');
    expect(await evaluate(python, "await asyncio.sleep(0.01)\njob.done()")).toBe("False");
  });

  test("does not take an earlier cell's task with it", async ({ python }) => {
    await run(python, "import asyncio\nasync def tick():\n    while True: await asyncio.sleep(0.001)");
    await run(python, "task = asyncio.create_task(tick())");
    await abortCell(python, 'print("ready")\nawait asyncio.sleep(600)');
    expect(await evaluate(python, "await asyncio.sleep(0.01)\ntask.done()")).toBe("False");
  });

  test("is aborted although the host was started with SIGINT ignored", async ({ startHost }) => {
    const script = `
      const python = provision();
      const stop = new AbortController();
      await python.execute("keep = 7");
      const options = { signal: stop.signal, onStream: () => stop.abort() };
      const cell = await python.execute(${JSON.stringify(SLEEPS)}, options);
      report([cell.status, cell.stillRunning ?? false, (await python.execute("keep")).result]);
    `;
    expect(await startHost(script, { before: "trap '' INT" }).next()).toEqual(["aborted", false, "7"]);
  });
});

describe("the processes of an aborted cell", () => {
  test.for<[string, string]>([
    ["a child", `print(subprocess.Popen(${SLEEP_COMMAND}).pid)`],
    ["a child in its own session", `print(subprocess.Popen(${SLEEP_COMMAND}, start_new_session=True).pid)`],
    [
      "a grandchild",
      lines(
        `words = ${SLEEP_COMMAND}`,
        'script = f"import subprocess; child = subprocess.Popen({words}); print(child.pid); child.wait()"',
        'parent = subprocess.Popen([sys.executable, "-uc", script], stdout=-1, stderr=subprocess.DEVNULL)',
        "print(int(parent.stdout.readline()))",
      ),
    ],
  ])("%s is interrupted", async ([, code], { dir, python }) => {
    const cell = await abortCell(python, lines(IMPORTS, code, SLEEPS));
    await waitUntilGoneIn(dir, Number.parseInt(cell.stdout, 10));
  });

  test("a child of a forkserver that an earlier cell started is interrupted", async ({ dir, python }) => {
    const start = (code: string) => `child = context.Process(target=exec, args=["${code}"])\nchild.start()`;
    const context = 'import multiprocessing, time\ncontext = multiprocessing.get_context("forkserver")';
    await run(python, lines(context, start("pass"), "child.join()"));
    // A child ignores SIGINT, as its server does, until it is about to run its target.
    const sleeper = start("import time; open('begun', 'w').close(); time.sleep(120)");
    const cell = await abortCell(python, lines(sleeper, waitForFile("begun"), "print(child.pid)", SLEEPS));
    await waitUntilGoneIn(dir, Number.parseInt(cell.stdout, 10));
  });

  test("a server from the cell just before is spared", async ({ python }) => {
    await run(python, `import subprocess\nserver = subprocess.Popen(${CAT_COMMAND}, stdin=-1, stdout=-1)`);
    await abortCell(python, SLEEPS);
    expect(await evaluate(python, 'server.communicate(b"alive")[0], server.returncode')).toBe("(b'alive', 0)");
  });

  test("what an earlier cell's server starts meanwhile is spared", async ({ python }) => {
    const worker = "import os; os.write(2, b'ready' + bytes([10])); os.write(1, os.read(0, 5))";
    const server = "import os, subprocess, sys; os.read(0, 3); subprocess.call([sys.executable, '-Sc', sys.argv[1]])";
    const words = `[sys.executable, "-Sc", "${server}", "${worker}"]`;
    await run(python, lines(IMPORTS, `server = subprocess.Popen(${words}, stdin=-1, stdout=-1)`));
    await abortCell(python, 'server.stdin.write(b"go\\n")\nserver.stdin.flush()\ntime.sleep(600)');
    expect(await evaluate(python, 'server.communicate(b"alive")[0]')).toBe("b'alive'");
  });
});

describe("a cell that is not running", () => {
  test("never runs if its signal was already aborted", async ({ dir, python }) => {
    const kernel = await python.ensure();
    const cell = await kernel.execute('open("ran", "w")', { signal: AbortSignal.abort() });
    expect(cell).toMatchObject({ status: "aborted", stdout: "", stderr: "", outputs: [] });
    await run(kernel, "1");
    expect(hasFile(dir, "ran")).toBe(false);
  });

  test("leaves the queue at once, without disturbing its neighbours", async ({ dir, python }) => {
    const ahead = await startCell(python, lines('print("ready")', waitForFile("go")));
    const stop = new AbortController();
    const queued = python.execute('open("ran", "w")', { signal: stop.signal });
    const behind = python.execute("1 + 1");
    stop.abort();
    expect((await queued).status).toBe("aborted");
    writeFile(dir, "go");
    expect([(await ahead.done).status, (await behind).result]).toEqual(["ok", "2"]);
    expect(hasFile(dir, "ran")).toBe(false);
  });

  test("cannot abort its successor", async ({ dir, python }) => {
    const stop = new AbortController();
    await run(python, "1", { signal: stop.signal });
    const next = await startCell(python, lines('print("ready")', waitForFile("go"), "import time", "time.sleep(0.05)"));
    stop.abort();
    writeFile(dir, "go");
    expect((await next.done).status).toBe("ok");
  });

  test.for<[string, string]>([
    ["an idle kernel", "keep = 7"],
    ["a kernel that is running tasks", "import asyncio\nkeep = 7\ntask = asyncio.create_task(asyncio.sleep(600))"],
  ])("SIGINT does nothing to %s", async ([, code], { python }) => {
    const kernel = await python.ensure();
    await run(kernel, code);
    signalProcess(kernel.pid, "SIGINT");
    await sleep(100);
    const cell = await run(kernel, "keep");
    expect([cell.result, cell.stderr, cell.backgroundOutput]).toEqual(["7", "", undefined]);
  });
});

describe("races", () => {
  test.for<[string, string]>([
    ["a short cell", "sum(range(2000))"],
    ["an endless cell", "while True: pass"],
    ["an awaiting cell", "await asyncio.sleep(600)"],
  ])("an abort at any moment of %s stops it and never reaches the next", async ([, code], { python }) => {
    await run(python, "import asyncio\nawait asyncio.sleep(0)");
    for (let round = 0; round < 100; round++) {
      const stop = new AbortController();
      const raced = python.execute(code, { signal: stop.signal });
      const next = python.execute("sum(range(20000))");
      for (let turn = 0; turn < round; turn++) await new Promise(setImmediate);
      stop.abort();
      const cell = await raced;
      expect([cell.status, cell.stillRunning]).toEqual([expect.stringMatching(/^(ok|aborted)$/), undefined]);
      expect(await next).toMatchObject({ status: "ok", result: "199990000" });
    }
  });
});

describe("a signal that is reused", () => {
  test("keeps no listener from 100 cells, and still aborts the next", async ({ python }) => {
    const stop = new AbortController();
    const { signal } = stop;
    await python.ensure(undefined, signal);
    for (let n = 0; n < 100; n++) await run(python, `n = ${n}`, { signal });
    expect(getEventListeners(signal, "abort")).toEqual([]);
    expect((await python.execute(SLEEPS, { signal, onStream: () => stop.abort() })).status).toBe("aborted");
    expect(await evaluate(python, "n")).toBe("99");
  });

  test("aborts 100 waiting cells together, with no warning about listeners", async ({ startHost }) => {
    const host = startHost(`
      const python = provision();
      const stop = new AbortController();
      const options = { signal: stop.signal, onStream: () => stop.abort() };
      const send = () => python.execute(${JSON.stringify(SLEEPS)}, options);
      const cells = await Promise.all(Array.from({ length: 100 }, send));
      report([cells.filter((cell) => cell.status === "aborted").length, cells.filter((cell) => cell.stdout).length]);
    `);
    expect(await host.next()).toEqual([100, 1]);
    await host.exit;
    expect(host.stderr).toBe("");
  });

  test("keeps its owner's onabort", async ({ python }) => {
    const stop = new AbortController();
    let heard = 0;
    stop.signal.onabort = () => heard++;
    await python.execute(SLEEPS, { signal: stop.signal, onStream: () => stop.abort() });
    expect(heard).toBe(1);
  });
});
