import { join } from "node:path";
import { beforeEach, expect } from "vitest";
import {
  abortCell,
  evaluate,
  failure,
  fetchValue,
  hasFile,
  isAliveIn,
  NO_POSIX_SHELL,
  py,
  type Runner,
  readLines,
  resourcesOf,
  run,
  SLEEPS,
  skipIf,
  test,
  waitUntil,
  waitUntilGoneIn,
  writeFile,
} from "../support/index.js";

/** A shell and a child that outlast SIGINT and SIGTERM, and write their ids to `pids`. */
const STUBBORN = `bash("trap '' INT TERM; sleep 600 & echo $$ $! > pids; wait")`;

async function pidsIn(dir: string): Promise<number[]> {
  await waitUntil(() => readLines(join(dir, "pids")).length > 0);
  return `${readLines(join(dir, "pids"))[0]}`.split(" ").map(Number);
}

// `windows/cmd.test.ts` has jobs under `cmd`.
beforeEach(() => skipIf(...NO_POSIX_SHELL));

const until = (python: Runner, condition: string) =>
  waitUntil(async () => (await evaluate(python, condition)) === "True", condition);

test("a handle describes its job while it runs, and after", async ({ python, dir }) => {
  const command = "echo $$; until [ -e go ]; do sleep 0.01; done";
  await run(python, `job = bash('${command}')`);
  await until(python, "job.output() == f'{job.pid}\\n'");
  expect(await fetchValue(python, "job.command, job.running, job.poll()")).toEqual([command, true, null]);
  writeFile(dir, "go");
  expect(await fetchValue(python, "await job == job.poll(), job.running")).toEqual([true, false]);
});

test.for<[string, number, number]>([
  ["", 51, 50],
  ["2", 99, 2],
  ["n=500", 1, 100],
  ["0", 0, 0],
])("tail(%s) gives the last lines", async ([argument, first, count], { python }) => {
  await run(python, "job = bash('seq 100')\nawait job");
  const expected = Array.from({ length: count }, (_, n) => first + n).join("\n");
  expect(await fetchValue(python, `job.tail(${argument})`)).toBe(expected);
});

test.for<[string, number]>([
  ["", -15],
  ["9", -9],
  ["sig=signal.SIGHUP", -1],
])("kill(%s) signals the whole group", async ([argument, code], { python, dir }) => {
  await run(python, "import signal\njob = bash('sleep 600 & echo $$ $! > pids; wait')");
  const pids = await pidsIn(dir);
  expect(await evaluate(python, `job.kill(${argument})\n(await job).exit_code`)).toBe(`${code}`);
  await waitUntilGoneIn(dir, ...pids);
});

test.for<[string, string]>([
  ["runs", ""],
  ["is stopped, as by freezegun", "import time; time.monotonic = lambda: 0.0"],
])("kill follows up with SIGKILL after the grace, if the clock %s", async ([, before], { python, dir }) => {
  await run(python, `import asyncio\n${before}\njob = ${STUBBORN}`);
  const pids = await pidsIn(dir);
  expect(await evaluate(python, "job.kill(grace=0.05)\n(await job).exit_code")).toBe("-9");
  await waitUntilGoneIn(dir, ...pids);
});

test("a job may clean up during the grace", async ({ python }) => {
  await run(python, `job = bash("trap 'sleep 0.05; exit 7' TERM; echo up; while :; do sleep 0.01; done")`);
  await until(python, "job.output() != ''");
  expect(await evaluate(python, "job.kill(grace=600)\n(await job).exit_code")).toBe("7");
});

test("killing a job that has ended changes nothing", async ({ python }) => {
  expect(await evaluate(python, "job = bash('true')\nawait job\njob.kill()\njob.poll().exit_code")).toBe("0");
});

test("the await ends with the foreground, and the handle still reaches the server", async ({ python, dir }) => {
  await run(python, "job = bash('(until [ -e go ]; do sleep 0.01; done; echo late; exec sleep 600) & echo $!')");
  const pid = Number(await fetchValue(python, "(await job).output"));
  writeFile(dir, "go");
  await until(python, "job.tail(1) == 'late' and job.running");
  await run(python, "job.kill()");
  await waitUntilGoneIn(dir, pid);
});

test("a server whose handle was dropped never blocks on its pipe", async ({ python, dir }) => {
  await run(python, "await bash('(until [ -e go ]; do sleep 0.01; done; seq 200000 && touch done) &');");
  writeFile(dir, "go");
  await waitUntil(() => hasFile(dir, "done"));
});

test("the await ends although a background child never stops writing", async ({ python }) => {
  expect(await evaluate(python, "job = bash('yes & exit 4')\ndone = await job\njob.kill()\ndone.exit_code")).toBe("4");
});

/** A shell can be under way before its cell has begun to wait, so `watched` makes the file `awaited` when it has. */
const WATCHES = py`
  import threading, time
  def watched(job):
      def watch():
          while not job._job._listeners: time.sleep(0.01)
          open("awaited", "w").close()
      threading.Thread(target=watch).start()
      return job
`;

test.for<[string, string]>([
  ["awaits it", `await watched(${STUBBORN})`],
  ["ends in its handle", `watched(${STUBBORN})`],
  ["gathers it", `await asyncio.gather(watched(${STUBBORN}))`],
  ["waits for it in parallel()", `parallel([lambda: watched(${STUBBORN})])`],
])("aborting a cell that %s kills the command's group", async ([, code], { python, dir }) => {
  const stop = new AbortController();
  const done = python.execute(`${WATCHES}\nkeep = 7\n${code}`, { signal: stop.signal });
  const pids = await pidsIn(dir);
  await waitUntil(() => hasFile(dir, "awaited"));
  stop.abort();
  const { status, stillRunning } = await done;
  expect([status, stillRunning]).toEqual(["aborted", undefined]);
  await waitUntilGoneIn(dir, ...pids);
  expect(await evaluate(python, "keep")).toBe("7");
});

test.for<[string, string]>([
  ["ignores SIGINT", STUBBORN],
  ["has a child that outlives its shell", `bash("sleep 600 & echo $$ $! > pids; wait")`],
])("an abort that lands before the await kills a command that %s", async ([, command], { python, dir }) => {
  const stop = new AbortController();
  const done = python.execute(`import time\nawait (${command}, time.sleep(600))[0]`, { signal: stop.signal });
  const pids = await pidsIn(dir);
  stop.abort();
  const { status, stillRunning } = await done;
  expect([status, stillRunning]).toEqual(["aborted", undefined]);
  await waitUntilGoneIn(dir, ...pids);
});

test("an abort spares a command that a variable names, and what a finished one left behind", async ({ python }) => {
  const code = py`
    import os, time
    named = bash("trap '' INT; touch up; until [ -e go ]; do sleep 0.01; done; exit 5")
    bash("{ until [ -e go ]; do sleep 0.01; done; touch outlived; } &").wait_blocking()
    while not os.path.exists("up"): time.sleep(0.01)
  `;
  await abortCell(python, `${code}\n${SLEEPS}`);
  expect(await evaluate(python, "open('go', 'w').close()\n(await named).exit_code")).toBe("5");
  await until(python, "os.path.exists('outlived')");
});

const CANCELS_THE_AWAIT = py`
  import os
  async def wait(): await job
  task = asyncio.create_task(wait())
  while not os.path.exists("pids") or not os.path.getsize("pids"): await asyncio.sleep(0.01)
  await asyncio.sleep(0)
  task.cancel()
  await asyncio.wait([task])
`;

test("cancelling the await kills the group", async ({ python, dir }) => {
  await run(python, `job = ${STUBBORN}\n${CANCELS_THE_AWAIT}`);
  await waitUntilGoneIn(dir, ...(await pidsIn(dir)));
});

test("cancelling an earlier cell's task kills the command that it awaits", async ({ python, dir }) => {
  await run(python, `async def wait(): await ${STUBBORN}\ntask = asyncio.create_task(wait())\nawait asyncio.sleep(0)`);
  const pids = await pidsIn(dir);
  await run(python, "task.cancel()");
  await waitUntilGoneIn(dir, ...pids);
});

/** Ends with 5 once the file `go` exists, so a signal that it gets before then shows in its exit code. */
const OBEDIENT = "job = bash('echo $$ > pids; until [ -e go ]; do sleep 0.01; done; exit 5')";
const RELEASE = "open('go', 'w').close()\n(await job).exit_code";

test.for(["pid", "running", "output()", "tail()", "poll()"])(
  "cancelling the await spares a job whose %s was used first",
  async (member, { python }) => {
    await run(python, `${OBEDIENT}\njob.${member}\n${CANCELS_THE_AWAIT}`);
    expect(await evaluate(python, RELEASE)).toBe("5");
  },
);

test.for<[string, string]>([
  ["sleeps", SLEEPS],
  ["awaits it", "print('ready')\nawait job"],
])("an earlier cell's background job survives the abort of a cell that %s", async ([, code], { python }) => {
  await run(python, `${OBEDIENT}\njob.pid`);
  await abortCell(python, code);
  expect(await evaluate(python, RELEASE)).toBe("5");
});

test("a background job of the aborted cell is interrupted like any of its processes, and not killed", async ({
  python,
}) => {
  const code = py`
    job = bash("trap 'echo interrupted' INT; echo up; until [ -e go ]; do sleep 0.01; done; exit 5")
    while not job.output(): await asyncio.sleep(0.01)
    print("ready")
    await job
  `;
  await abortCell(python, code);
  await until(python, "'interrupted' in job.output()");
  expect(await evaluate(python, RELEASE)).toBe("5");
});

test("32 commands may be live, and one that ends makes room", async ({ python }) => {
  await run(python, "jobs = [bash('exec sleep 600') for _ in range(32)]");
  expect(await failure(python, "bash('true')")).toMatch(/^RuntimeError: 32 commands/);
  expect(await evaluate(python, "jobs[0].kill()\nawait jobs[0]\n(await bash('true')).exit_code")).toBe("0");
});

test.for(["kill", "dispose"] as const)("%s ends the jobs with the kernel", async (end, { python, dir }) => {
  await run(python, `job = ${STUBBORN}`);
  const pids = await pidsIn(dir);
  expect(pids.map((pid) => isAliveIn(dir, pid))).toEqual([true, true]);
  await python[end]();
  await waitUntilGoneIn(dir, ...pids);
});

test("finished commands leave no descriptor, thread or zombie", async ({ python }) => {
  await run(python, "await asyncio.sleep(0)");
  const before = await resourcesOf(python);
  await run(python, "for _ in range(50):\n    await bash('echo a')\n    !true");
  await expect.poll(() => resourcesOf(python)).toEqual(before);
  expect(await failure(python, "import os\nos.waitpid(-1, os.WNOHANG)")).toMatch(/^ChildProcessError/);
});

test("a command that cannot be given a thread is not left running", async ({ python }) => {
  await run(python, "import os, threading\nbefore = os.listdir('/dev/fd')\nthreading.stack_size(1 << 50)");
  expect(await failure(python, "bash('sleep 600')")).toMatch(/^RuntimeError: can't start new thread/);
  expect(await evaluate(python, "os.listdir('/dev/fd') == before")).toBe("True");
  expect(await failure(python, "os.waitpid(-1, os.WNOHANG)")).toMatch(/^ChildProcessError/);
});
