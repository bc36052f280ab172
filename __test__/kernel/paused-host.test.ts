import { beforeEach, describe, expect } from "vitest";
import {
  type Host,
  hasFile,
  NO_SIGNALS,
  py,
  signalProcess,
  sleep,
  test,
  waitForFile,
  waitUntil,
  writeFile,
} from "../support/index.js";

/** Past the limits that these tests set, and the 5 s for which a save may be silent. */
const PAUSE_MS = 6000;

/** Stops the host as Ctrl+Z does, once a cell has made the file `begun`. The cell is then let go with the file `go`. */
async function pause(host: Host, dir: string): Promise<void> {
  await waitUntil(() => hasFile(dir, "begun"));
  signalProcess(host.pid, "SIGSTOP");
  writeFile(dir, "go");
  await sleep(PAUSE_MS);
  signalProcess(host.pid, "SIGCONT");
}

const HELD = `open("begun", "w").close(); exec(${JSON.stringify(waitForFile("go"))})`;

describe.concurrent("while the host is paused", () => {
  beforeEach(({ skip }) => skip(...NO_SIGNALS));

  test("a cell that ends has not timed out", async ({ dir, startHost }) => {
    const host = startHost(`
      const cell = await provision().execute(${JSON.stringify(`${HELD}\n"whole"`)}, { timeoutMs: 4000 });
      report([cell.status, cell.result, cell.stderr]);`);
    await pause(host, dir);
    expect(await host.next()).toEqual(["ok", "'whole'", ""]);
  });

  test("a cell that goes on times out afterwards", async ({ dir, startHost }) => {
    const code = `${HELD}\nwhile True: pass`;
    const host = startHost(
      `report((await provision().execute(${JSON.stringify(code)}, { timeoutMs: 4000 })).timedOut);`,
    );
    await pause(host, dir);
    expect(await host.next()).toBe(true);
  });

  test("an aborted cell that ends its clean-up keeps its kernel", async ({ dir, startHost }) => {
    const code = py`
      import signal, time
      kept = 7
      try:
          print("ready")
          time.sleep(600)
      finally:
          signal.signal(signal.SIGINT, signal.SIG_IGN)
          ${HELD}`;
    const host = startHost(`
      const python = provision({ killAfterMs: 4000 });
      const stop = new AbortController();
      const onStream = (text) => text.endsWith("\\n") && stop.abort();
      await python.execute(${JSON.stringify(code)}, { signal: stop.signal, onStream });
      report((await python.execute("kept")).result);`);
    await pause(host, dir);
    expect(await host.next()).toBe("7");
  });

  test("a value that is being saved does not hang", async ({ dir, startHost }) => {
    const code = py`
      class Slow:
          def __reduce__(self):
              ${HELD}
              return int, (7,)
      slow = Slow()`;
    const host = startHost(`
      const python = provision({ snapshotDir: "store", snapshot: { debounceMs: 0 } });
      await python.execute(${JSON.stringify(code)});
      const { saved, skipped } = await (await python.ensure()).snapshotState();
      report([saved.includes("slow"), skipped]);`);
    await pause(host, dir);
    expect(await host.next()).toEqual([true, []]);
  });

  test("a start that ends is not too slow", async ({ dir, startHost }) => {
    writeFile(dir, "site/sitecustomize.py", `import os\nos.chdir(${JSON.stringify(dir)})\n${HELD}`);
    const host = startHost(`
      const python = provision({ env: { PYTHONPATH: ${JSON.stringify(`${dir}/site`)} }, startupTimeoutMs: 4000 });
      report((await python.execute("6 * 7")).result);`);
    await pause(host, dir);
    expect(await host.next()).toBe("42");
  });
});

test.concurrent("while only the host's event loop is paused, a cell that waits to print has not timed out", async ({
  startHost,
}) => {
  const host = startHost(`
      let hasPaused = false;
      const onStream = () => {
        if (!hasPaused) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${PAUSE_MS});
        hasPaused = true;
      };
      const code = "for _ in range(64): print('x' * 100_000)";
      report((await provision().execute(code, { timeoutMs: 4000, onStream })).status);`);
  expect(await host.next()).toBe("ok");
});
