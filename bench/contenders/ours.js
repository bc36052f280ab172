import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { IpythonKernelProvisioner } from "ipython-provisioner";

const parentOf = (pid) => Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/^PPid:\s+(\d+)/m)[1]);

export async function startOurs(options) {
  const began = performance.now();
  const provisioner = new IpythonKernelProvisioner(process.cwd(), options);
  const first = await provisioner.execute("1+1");
  const startMs = performance.now() - began;
  assert.equal(first.result, "2");
  const kernel = await provisioner.ensure();

  return {
    startMs,
    get pids() {
      return [kernel.pid, parentOf(kernel.pid)];
    },

    async time(code) {
      let streamed = 0;
      const began = performance.now();
      const cell = await kernel.execute(code, { onStream: (chunk) => (streamed += chunk.length) });
      const ms = performance.now() - began;
      assert.equal(cell.status, "ok", cell.error?.evalue);
      return { ms, streamed };
    },

    /** The number that a cell ends in. */
    async measure(code) {
      const cell = await kernel.execute(code);
      assert.equal(cell.status, "ok", cell.error?.evalue);
      return Number(cell.result);
    },

    async timeAbort(code) {
      const stop = new AbortController();
      let timer;
      let began;
      const abort = () => {
        began = performance.now();
        stop.abort();
      };
      const cell = await kernel.execute(code, {
        signal: stop.signal,
        onStream: () => (timer ??= setTimeout(abort, 5)),
      });
      const ms = performance.now() - began;
      assert(cell.status === "aborted" && !cell.stillRunning);
      return { ms, streamed: cell.stdout.length };
    },

    close: () => provisioner.dispose(),
  };
}
