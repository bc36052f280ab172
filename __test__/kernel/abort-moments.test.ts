// The host sends one SIGINT. Each test makes it land at a moment when it cannot be raised on the spot.
import { beforeEach, expect } from "vitest";
import {
  evaluate,
  hasFile,
  lines,
  NO_SIGNALS,
  py,
  type Runner,
  run,
  skipIf,
  sleep,
  test,
  waitUntil,
} from "../support/index.js";

/** `land()` returns once the abort has come. It is `in_ours` or `in_loop` that decides on which stack. */
const MOMENTS = py`
  import asyncio, os, signal, threading, time
  keep, log = 7, []

  def land():
      signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
      open("ready", "w").close()
      while signal.SIGINT not in signal.sigpending(): time.sleep(0.001)
      time.sleep(0.03)  # Nudges come meanwhile, and must not be taken as the end of it.
      signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])

  def in_ours():
      def refuse(*args, **options):
          land()
          raise BlockingIOError
      os.posix_spawnp = refuse
      try: bash("true")
      except BlockingIOError: pass

  def in_loop():
      selector = asyncio.get_running_loop()._selector
      def select(timeout):
          del selector.select
          land()
          return []
      selector.select = select
      return asyncio.sleep(0)

  async def blocks():
      open("ready", "w").close()
      time.sleep(600)
`;

beforeEach(() => skipIf(...NO_SIGNALS));

/** A file says when, since what an earlier cell's task prints is not streamed. */
async function expectAbortToStop(python: Runner, dir: string, code: string): Promise<void> {
  const stop = new AbortController();
  // A final expression would be a new entry into the cell's code, which any waiting abort stops.
  const done = python.execute(lines(code, "pass"), { signal: stop.signal });
  await waitUntil(() => hasFile(dir, "ready"));
  await sleep(30);
  stop.abort();
  const { status, stillRunning } = await done;
  expect([status, stillRunning]).toEqual(["aborted", undefined]);
}

const inTask = (...body: string[]) =>
  lines("async def work():", ...body.map((line) => `    ${line}`), "await asyncio.gather(work())");

test.for<[string, string]>([
  ["in a helper that then fails", "in_ours()\ntime.sleep(600)"],
  ["in a helper that an awaiting cell calls", "await asyncio.sleep(0)\nin_ours()\ntime.sleep(600)"],
  ["in a helper that its task calls", inTask("in_ours()", "time.sleep(600)")],
  ["in the loop, just before its next step", "await in_loop()\ntime.sleep(600)"],
  ["in the loop, just before its task's next step", inTask("await in_loop()", "time.sleep(600)")],
  ["in the first of two tasks that block", "await asyncio.gather(blocks(), blocks())"],
  [
    // As when it arrives between Python's last look for signals and the system call.
    "where it does not end the system call",
    py`
      threading.Thread(target=time.sleep, args=[600], daemon=True).start()
      signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
      open("ready", "w").close()
      time.sleep(600)
    `,
  ],
])("an abort that lands %s stops a cell that blocks", async ([, code], { python, dir }) => {
  await run(python, MOMENTS);
  await expectAbortToStop(python, dir, code);
  expect(await evaluate(python, "keep")).toBe("7");
});

const tidies = (wait: string, tidy: string) => [`try: ${wait}`, `finally: ${tidy}; log.append("tidy")`];

test.for<[string, string]>([
  ["a cell", lines(...tidies("in_ours(); time.sleep(600)", "time.sleep(0.05)"))],
  ["an awaiting cell", lines(...tidies("await in_loop(); time.sleep(600)", "await asyncio.sleep(0.05)"))],
  ["a cancelled cell", lines(...tidies("await in_loop(); await asyncio.sleep(600)", "time.sleep(0.05)"))],
  ["a task that blocks", inTask(...tidies("await in_loop(); time.sleep(600)", "time.sleep(0.05)"))],
])("an abort that had to wait is raised once, so %s can tidy up", async ([, code], { python, dir }) => {
  await run(python, MOMENTS);
  await expectAbortToStop(python, dir, code);
  expect(await evaluate(python, "log")).toBe("['tidy']");
});

test("a task that soon awaits is only cancelled, so it can tidy up with an await", async ({ python, dir }) => {
  const nudged = "await in_loop(); signal.raise_signal(signal.SIGURG); await asyncio.sleep(600)";
  await run(python, MOMENTS);
  await expectAbortToStop(python, dir, inTask(...tidies(nudged, "await asyncio.sleep(0.01)")));
  expect(await evaluate(python, "log")).toBe("['tidy']");
});

test("an abort that has to wait is not raised while the cell ignores SIGINT", async ({ python, dir }) => {
  const code = py`
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
    await in_loop()
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGURG])
    time.sleep(0.05)
    log.append("whole")
    signal.signal(signal.SIGINT, usual)
    time.sleep(600)
  `;
  await run(python, MOMENTS);
  await expectAbortToStop(python, dir, code);
  expect(await evaluate(python, "log")).toBe("['whole']");
});

test("an abort that has to wait spares an earlier cell's task that is in its way", async ({ python, dir }) => {
  const busy = py`
    async def busy():
        await go.wait()
        land()
        time.sleep(0.05)
        log.append("done")
    go, task = asyncio.Event(), asyncio.create_task(busy())
  `;
  await run(python, lines(MOMENTS, busy));
  await expectAbortToStop(python, dir, "go.set()\nawait asyncio.sleep(600)");
  expect(await evaluate(python, "log")).toBe("['done']");
});

test("what a cell's own handler raises in a helper is not put off until its next await", async ({ python }) => {
  const code = py`
    def expire(*details): raise TimeoutError
    signal.signal(signal.SIGALRM, expire)
    spawn = os.posix_spawnp
    os.posix_spawnp = lambda *args, **options: (signal.raise_signal(signal.SIGALRM), spawn(*args, **options))[1]
    await asyncio.sleep(0)
    try: bash("true")
    except TimeoutError: log.append("caught")
    await asyncio.sleep(0.01)
    log
  `;
  expect(await evaluate(python, lines(MOMENTS, code))).toBe("['caught']");
});
