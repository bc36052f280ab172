// State is saved from a frozen copy of the kernel's process. A cell must not be able to tell that there is one.
import { expect } from "vitest";
import {
  CRASHES,
  childrenOf,
  evaluate,
  hostPid,
  lines,
  NO_FROZEN_COPIES,
  namesOf,
  py,
  run,
  save,
  signalProcess,
  skipIf,
  supervisorOf,
  test,
  waitUntilGone,
} from "./support.js";

const onLinux = test.runIf(process.platform === "linux");

test("a thread that is busy in numpy hangs neither cells nor saves", async ({ open, resume }) => {
  const first = open({ env: { OPENBLAS_NUM_THREADS: "2" } });
  await run(
    first,
    lines(
      "import numpy, threading",
      "matrix = numpy.ones((300, 300)); stop = False",
      "def multiply():",
      "    while not stop: matrix @ matrix",
      "thread = threading.Thread(target=multiply, daemon=True); thread.start()",
    ),
  );
  for (let step = 1; step <= 20; step++) {
    await run(first, `step = ${step}`);
    if (step % 10 === 0) expect((await save(first)).saved).toContain("matrix");
  }
  await run(first, "assert thread.is_alive()\nstop = True; thread.join()");
  expect(await evaluate(await resume(first), "step, int(matrix.sum())")).toBe("(20, 90000)");
});

test.for([
  [
    "a port",
    'held = socket.create_server(("127.0.0.1", 0))',
    "address = held.getsockname(); held.close(); socket.create_server(address).close()",
  ],
  [
    "a file lock",
    'held = open("lock", "w"); fcntl.flock(held, fcntl.LOCK_EX)',
    'held.close(); fcntl.flock(open("lock"), fcntl.LOCK_EX | fcntl.LOCK_NB)',
  ],
  ["a pipe to a child", 'held = subprocess.Popen(["cat"], stdin=subprocess.PIPE)', "held.stdin.close(); held.wait(10)"],
])("%s that a cell releases is free at once", async ([, take = "", release = ""], { open }) => {
  const python = open();
  await run(python, "import fcntl, socket, subprocess");
  for (let round = 0; round < 10; round++) await Promise.all([run(python, take), run(python, release)]);
});

test("the copy is not among the cell's children", async ({ open }) => {
  skipIf(...NO_FROZEN_COPIES);
  const python = open();
  await run(python, "import os");
  expect((await python.execute("os.waitpid(-1, os.WNOHANG)")).error?.ename).toBe("ChildProcessError");
});

const JOBS = '__import__("_ipython_provisioner.kernel.for_tools", fromlist=["_"]).background_jobs(None)';

onLinux("a copy that has not run yet is no background job", async ({ open }) => {
  const python = open();
  // On one core, and with a policy under which a new process preempts nobody, the next cell comes before the copy.
  await run(
    python,
    py`
      import contextlib, os
      os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
      with contextlib.suppress(OSError): os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    `,
  );
  const listings = await Promise.all(Array.from({ length: 40 }, () => evaluate(python, JOBS)));
  expect(new Set(listings)).toEqual(new Set(["[]"]));
});

onLinux("a copy that is slow to start is no background job, and outlives a crash", async ({ open }) => {
  const python = open();
  await run(
    python,
    py`
      import os, signal, time
      signal.alarm(600)  # A tie, so that the copy runs the hooks of a fork.
      os.register_at_fork(after_in_child=lambda: time.sleep(0.3))
    `,
  );
  expect(await evaluate(python, `last = 7\n${JOBS}`)).toBe("[]");
  await python.execute(CRASHES);
  expect(await evaluate(python, "last")).toBe("7");
});

onLinux("a fork is no background job", async ({ python, fork }) => {
  await fork(python);
  expect(await evaluate(python, JOBS)).toBe("[]");
});

onLinux.for(["pass", "import signal; signal.alarm(600)"])("the kernel keeps its name: %s", async (tie, { open }) => {
  const python = open();
  await run(python, `${tie}\nwith open("/proc/self/comm", "w") as file: file.write("mine")`);
  expect(await evaluate(python, 'open("/proc/self/comm").read()')).toBe("'mine\\n'");
});

test("a running thread draws no warning about forks", async ({ open }) => {
  const python = open();
  const cells = [
    await run(python, "import threading, time, warnings\nwarnings.simplefilter('always')"),
    await run(python, "threading.Thread(target=time.sleep, args=(600,), daemon=True).start()"),
    await run(python, "1"),
  ];
  expect(cells.map((cell) => cell.stderr + (cell.backgroundOutput ?? "")).join("")).toBe("");
});

onLinux("copies do not pile up, and none outlives the provisioner", async ({ dir, open }) => {
  const python = open();
  const supervisor = await supervisorOf(python, dir);
  for (let cell = 0; cell < 30; cell++) await run(python, `x = ${cell}`);
  const family = childrenOf(supervisor);
  // A copy that has been dropped takes a moment to end.
  await expect.poll(() => childrenOf(supervisor).length).toBeLessThan(6);
  await python.dispose();
  await waitUntilGone(supervisor, ...family);
});

onLinux("what a cell made is named as lost if it finishes while its kernel is being ended", async ({ dir, open }) => {
  const python = open();
  const supervisor = await supervisorOf(python, dir);
  await run(python, "import ctypes, os, time");
  await save(python);
  const outlivesItsSupervisor = py`
    ctypes.CDLL(None).prctl(1, 0)  # PR_SET_PDEATHSIG
    late = os.getppid()
    os.write(1, b".")
    while os.getppid() == late: pass
    time.sleep(0.02)`;
  const cell = await python.execute(outlivesItsSupervisor, { onStream: () => signalProcess(supervisor, "SIGKILL") });
  const { restart } = await run(python, "1");
  // On a busy machine the answer comes too late to be read.
  const expected = cell.kernelExit ? [[], undefined] : [["late"], 1];
  expect([namesOf(restart?.lost), restart?.missingCells]).toEqual(expected);
});

onLinux("no copy outlives a host that is killed", async ({ dir, store, startHost }) => {
  const host = startHost(`
    const python = provision({ snapshotDir: ${JSON.stringify(store)}, snapshot: { debounceMs: 3_600_000 } });
    report(Number((await python.execute("import os; os.getppid()")).result));
    setInterval(() => {}, 1000);`);
  const supervisor = hostPid(dir, await host.next<number>());
  await expect.poll(() => childrenOf(supervisor).length).toBeGreaterThan(1);
  const family = childrenOf(supervisor);
  await host.stop();
  await waitUntilGone(supervisor, ...family);
});
