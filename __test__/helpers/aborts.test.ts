import { expect } from "vitest";
import {
  evaluate,
  heldHandler,
  lines,
  NO_SIGNALS,
  run,
  skipIf,
  sleep,
  startCell,
  test,
  waitForFile,
  writeFile,
} from "../support/index.js";

const BUSY = lines(
  "import _thread, os, sys, time",
  // Threads that switch often are stopped at many more places.
  "sys.setswitchinterval(1e-5)",
  "def calls():",
  "    while True: tool.echo(n=1), log('on')",
  "def commands():",
  "    while True: bash('true').wait_blocking()",
  "def escapes():",
  "    while True:",
  "        !true",
  "def held():",
  "    return _thread._count(), len(os.listdir('/dev/fd'))",
  "def settles():",
  "    deadline = time.monotonic() + 20",
  "    while held() != before and time.monotonic() < deadline: time.sleep(0.02)",
  "    return held() == before or (held(), before)",
  "await asyncio.sleep(0)",
  "before = held()",
);

test.for([
  "parallel([calls] * 4)",
  "parallel([commands] * 4)",
  "parallel([lambda: parallel([calls, escapes])] * 2)",
  "calls()",
  "commands()",
  "escapes()",
])("aborts at any moment of %s leave no thread, descriptor or complaint behind", async (work, { provision }) => {
  const python = provision({ tools: { echo: (args) => args } });
  await run(python, BUSY);
  for (let round = 0; round < 40; round++) {
    const cell = await startCell(python, `print("ready")\n${work}`);
    await sleep((round * 7) % 20);
    cell.abort();
    const { status, stderr, backgroundOutput = "" } = await cell.done;
    expect(status).toBe("aborted");
    expect(stderr + backgroundOutput).not.toMatch(/Traceback|exit code/);
  }
  expect(await evaluate(python, "settles()")).toBe("True");
  expect(await evaluate(python, "await tool.echo.aio(n=1), (await bash('true')).exit_code")).toBe("({'n': 1}, 0)");
});

test("a thread's command that an abort ends is not said to have failed", async ({ python }) => {
  const code = lines(
    "import threading",
    "ended = threading.Event()",
    "def work():",
    "    !echo ready&& sleep 600",
    "    ended.set()",
    "try: threading.Thread(target=work).start(), ended.wait()",
    "finally: ended.wait()",
  );
  const cell = await startCell(python, code);
  cell.abort();
  expect((await cell.done).stderr).toBe("");
  const next = await run(python, "ended.wait()\n!exit 130");
  expect([next.stderr, next.backgroundOutput]).toEqual(["[The command ended with exit code 130.]\n", undefined]);
});

/** Calls `tool.wait`, and runs `action` in a signal handler once the host has made the file `called`. */
const onAlarm = (action: string) =>
  lines(
    "import os, signal",
    "def ring(*_):",
    `    if os.path.exists("called"): ${action}`,
    "    else: signal.setitimer(signal.ITIMER_REAL, 0.05)",
    "signal.signal(signal.SIGALRM, ring)",
    "log('loaded'), ring()",
    "tool.wait()",
  );

test("a signal handler can display in the middle of a host call", async ({ provision, dir }) => {
  const held = heldHandler();
  const onDisplay = () => held.calls[0]?.reply(5);
  const done = run(provision({ tools: { wait: held.handler } }), onAlarm("display('tick')"), { onDisplay });
  await held.called();
  writeFile(dir, "called");
  const cell = await done;
  expect(cell.outputs.map(({ type }) => type)).toEqual(["display", "result"]);
  expect(cell.result).toBe("5");
});

test("a signal handler that calls the host in the middle of a call is told why it cannot", async ({
  provision,
  dir,
}) => {
  skipIf(...NO_SIGNALS);
  const held = heldHandler();
  const python = provision({ tools: { wait: held.handler, five: () => 5 } });
  const done = python.execute(onAlarm("tool.five()"));
  await held.called();
  writeFile(dir, "called");
  const { error } = await done;
  expect(error?.evalue).toBe("a signal handler or finalizer cannot call the host in the middle of another call");
  expect(await evaluate(python, "tool.five()")).toBe("5");
});

const IN_A_FINALIZER = lines(
  "class Slow:",
  "    def __del__(self):",
  "        print('ready')",
  "        while True: pass",
  "def work():",
  "    global ended",
  "    try:",
  "        Slow()",
  "        while True: pass",
  "    finally:",
  "        ended.set()",
  "import threading",
  "ended = threading.Event()",
);

test.for(["work()", "parallel([work])"])(
  "an abort that lands in a finalizer still stops %s",
  async (work, { python }) => {
    await run(python, IN_A_FINALIZER);
    const cell = await startCell(python, work);
    cell.abort();
    const { status, stillRunning, stderr } = await cell.done;
    expect([status, stillRunning, stderr]).toEqual(["aborted", undefined, ""]);
    expect(await evaluate(python, "ended.wait(10)")).toBe("True");
  },
);

test("a thread of parallel() finishes an import before it stops", async ({ dir, python }) => {
  const slowModule = lines("print('ready')", waitForFile("go"), "whole = True");
  await run(
    python,
    `write('slow.py', ${JSON.stringify(slowModule)})\nimport sys, threading\nended = threading.Event()`,
  );
  await run(
    python,
    "def work():\n    try:\n        import slow\n        while True: pass\n    finally:\n        ended.set()",
  );
  const cell = await startCell(python, "parallel([work])");
  cell.abort();
  await cell.done;
  writeFile(dir, "go");
  expect(await evaluate(python, "ended.wait(10), sys.modules['slow'].whole")).toBe("(True, True)");
});

test("a collection while parallel() is being stopped does not deadlock the interpreter", async ({ python }) => {
  const code = lines(
    "import _thread, gc, threading, time",
    "def starts_threads():",
    "    while gc.callbacks: _thread.start_new_thread(int, ()), time.sleep(0.0005)",
    "def work(n):",
    "    if barrier.wait() == 0: gc.set_threshold(1), print('ready')",
    "    while True: time.sleep(0.01)",
    "main, barrier = threading.get_ident(), threading.Barrier(4)",
    // As a finalizer may, this lets other threads run in the middle of a collection.
    "gc.callbacks.append(lambda *details: threading.get_ident() == main and time.sleep(0.002))",
    "threading.Thread(target=starts_threads).start()",
    "try: pipeline(range(4), work)",
    "finally: gc.callbacks.clear()",
  );
  const cell = await startCell(python, code);
  cell.abort();
  await cell.done;
  expect(await evaluate(python, "1 + 1")).toBe("2");
});
