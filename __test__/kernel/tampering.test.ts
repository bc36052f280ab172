// Nothing that a cell does to the interpreter breaks the next one.
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import {
  abortCell,
  evaluate,
  hostPid,
  lines,
  NO_SIGNALS,
  NO_SPECIAL_FILES,
  run,
  skipIf,
  skipIfUnportable,
  sleep,
  test,
  tracebackOf,
  waitUntil,
} from "../support/index.js";

// Written without builtins or imports, since the cases remove those.
const PROBE = 'say("out")\nsay("err", file=sys.stderr)\nread(0, 1), keep';
const SETUP = lines(
  "import builtins, io, os, signal, sys, time",
  "keep, say, read, pause = 7, print, os.read, time.sleep",
);

test.for<[string, string]>([
  ["closes sys.stdout and sys.stderr", "sys.stdout.close()\nsys.stderr.close()"],
  ["closes the buffer under sys.stdout", "sys.stdout.buffer.close()"],
  ["uses sys.stdout as a context manager", "with sys.stdout: pass"],
  ["leaves a closed file as sys.stdout", 'with open("log.txt", "w") as sys.stdout:\n    print("to the file")'],
  ["leaves a StringIO as sys.stdout", "sys.stdout = sys.stderr = io.StringIO()"],
  ["sets the streams to None", "sys.stdin = sys.stdout = sys.stderr = sys.__stdout__ = sys.__stderr__ = None"],
  ["deletes the streams", "del sys.stdin, sys.stdout, sys.stderr"],
  ["leaves a stream whose flush raises", "class S:\n    def flush(self): raise SystemExit\nsys.stdout = S()"],
  ["detaches sys.stdout", "sys.stdout.detach()"],
  ["wraps the buffer anew", 'sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")'],
  ["wraps the detached buffer", 'import codecs\nsys.stdout = codecs.getwriter("utf-8")(sys.stdout.detach())'],
  ["reopens fd 1 and drops the file", 'sys.stdout = os.fdopen(1, "w", 1)\nsys.stdout = None'],
  ["wraps sys.stdout in a writer of bytes", 'import codecs\nsys.stdout = codecs.getwriter("utf8")(sys.stdout)'],
  ["leaves the buffers as the streams", "sys.stdout, sys.stderr = sys.stdout.buffer, sys.stderr.buffer"],
  ["reopens fd 1 for bytes", 'sys.stdout = open(1, "wb")'],
  ["reopens fd 1 as sys.stderr", 'sys.stderr = open(1, "w")'],
  ["patches the write of sys.stdout", "sys.stdout.write = len"],
  ["patches the write of its buffer", "sys.stdout.buffer.write = lambda data: len(data)"],
  ["changes the encoding and the line ends", 'sys.stdout.reconfigure(encoding="utf-16", newline="\\r\\n")'],
  ["closes fd 1", "os.close(1)"],
  ["closes fds 0 to 2", "os.closerange(0, 3)"],
  [
    "points fds 1 and 2 at the null device",
    "null = os.open(os.devnull, os.O_WRONLY)\nos.dup2(null, 1)\nos.dup2(null, 2)",
  ],
  ["points fd 2 at fd 1", "os.dup2(1, 2)"],
  ["points fd 0 at a pipe that stays open", "r, w = os.pipe()\nos.dup2(r, 0)"],
  ["patches json", "import json\njson.dumps = json.loads = json.JSONEncoder.encode = lambda *a, **k: 'mocked'"],
  ["patches os", "os.write = os.read = os.getpid = os.fstat = os.dup2 = None"],
  ["patches time", "time.time = time.monotonic = time.perf_counter = time.sleep = None"],
  ["patches traceback", "import traceback\ntraceback.format_exception = traceback.TracebackException = None"],
  ["patches builtins", "builtins.repr = builtins.print = builtins.compile = builtins.exec = builtins.eval = None"],
  ["shadows builtins", "repr = print = len = str = list = type = open = exec = compile = Exception = None"],
  ["empties sys.path", "sys.path.clear()"],
  ["empties sys.modules", "sys.modules.clear()"],
  ["makes sys.meta_path a tuple", "sys.meta_path = tuple(sys.meta_path[1:])"],
  ["deletes sys.meta_path", "del sys.meta_path"],
  ["empties sys.meta_path", "sys.meta_path.clear()"],
  ["forbids files to grow", "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"],
  ["replaces the hooks of sys", "sys.excepthook = sys.displayhook = sys.unraisablehook = None"],
  ["lowers the recursion limit", "sys.setrecursionlimit(40)"],
  ["leaves a trace function that raises", "def trace(*a): raise RuntimeError\nsys.settrace(trace)"],
  ["leaves a profile function that raises", "def hook(*a): raise RuntimeError\nsys.setprofile(hook)"],
  ["turns warnings into errors", 'import warnings\nwarnings.simplefilter("error")'],
  ["ignores SIGINT", "signal.signal(signal.SIGINT, signal.SIG_IGN)"],
  ["resets SIGINT to its default", "signal.signal(signal.SIGINT, signal.SIG_DFL)"],
  ["handles SIGINT by doing nothing", "signal.signal(signal.SIGINT, lambda *_: None)"],
  ["blocks every signal", "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())"],
  ["ignores SIGCHLD", "signal.signal(signal.SIGCHLD, signal.SIG_IGN)"],
  ["sets a default socket timeout", "import socket\nsocket.setdefaulttimeout(0.001)"],
  ["empties the environment", "os.environ.clear()"],
  ["removes its working directory", 'os.mkdir("gone")\nos.chdir("gone")\nos.rmdir("../gone")'],
  ["starts a session of its own", "try: os.setsid()\nexcept PermissionError: pass"],
  [
    "uses up its file descriptors",
    lines(
      "import resource",
      "resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))",
      "while True: os.open(os.devnull, os.O_RDONLY)",
    ),
  ],
])("output, errors and abort still work after a cell %s", async ([, code], { python }) => {
  skipIfUnportable(code);
  await run(python, SETUP);
  expect((await python.execute(code)).kernelExit).toBeUndefined();

  expect(await python.execute(PROBE)).toMatchObject({ stdout: "out\n", stderr: "err\n", result: "(b'', 7)" });
  expect(tracebackOf(await python.execute("keep / 0"))).toContain("ZeroDivisionError");
  const aborted = await abortCell(python, 'say("ready", flush=True)\npause(600)');
  expect([aborted.status, aborted.stillRunning]).toEqual(["aborted", undefined]);
  expect(await evaluate(python, "keep")).toBe("7");
});

test("commands still fail after a cell ignores SIGCHLD", async ({ python }) => {
  await run(python, "import signal, subprocess\nsignal.signal(signal.SIGCHLD, signal.SIG_IGN)");
  expect(await evaluate(python, "(await bash('exit 3')).exit_code, subprocess.call('false')")).toBe("(3, 1)");
});

test.for(["globals().clear()", "for name in dir(): del globals()[name]", "del __builtins__"])(
  "cells still run after %s",
  async (code, { python }) => {
    await python.execute(code);
    expect(await evaluate(python, "import math\nlen(str(math.floor(10.5)))")).toBe("2");
  },
);

test.for([
  "sys.modules.clear()",
  "for name in set(sys.modules) - sys.stdlib_module_names: del sys.modules[name]\nimport asyncio",
  "sys.meta_path = tuple(sys.meta_path[1:])",
  "del sys.meta_path",
])("a first await works after %j", async (code, { python }) => {
  await run(python, `import sys\n${code}`);
  expect(await evaluate(python, "import asyncio\nawait asyncio.sleep(0.001, 7)")).toBe("7");
});

test("sys.stdin works again after exit() has closed it", async ({ python }) => {
  await python.execute("exit()");
  expect(await evaluate(python, "import sys\nsys.stdin.read()")).toBe("''");
});

test("a signal handler that raises between cells harms nothing", async ({ python }) => {
  skipIf(...NO_SIGNALS);
  const leavesAnAlarm = lines(
    "import signal, time",
    "fired = []",
    "def expire(*_):",
    "    fired.append(1)",
    "    raise TimeoutError",
    "signal.signal(signal.SIGALRM, expire)",
    "signal.setitimer(signal.ITIMER_REAL, 0.05)",
  );
  await python.execute(leavesAnAlarm);
  await sleep(150);
  await python.execute("while not fired: time.sleep(0.01)");
  expect(await evaluate(python, "fired")).toBe("[1]");
});

test("a kernel sleeps while it waits for the host, though the clock is stopped in every module", async ({
  dir,
  provision,
}) => {
  skipIf(...NO_SPECIAL_FILES);
  const isAsleep = (pid: number) => /\) S /.test(readFileSync(`/proc/${hostPid(dir, pid)}/stat`, "utf8"));
  const asleep = async (args: unknown) => {
    await waitUntil(() => isAsleep((args as { pid: number }).pid));
    return "slept";
  };
  // As freezegun does.
  const code = lines(
    "import os, sys, time",
    "real = time.monotonic",
    "for module in list(sys.modules.values()):",
    "    if vars(module).get('monotonic') is real: module.monotonic = lambda: 0.0",
    "[tool.asleep(pid=os.getpid()) for _ in range(3)]",
  );
  expect(await evaluate(provision({ tools: { asleep } }), code)).toBe("['slept', 'slept', 'slept']");
});
