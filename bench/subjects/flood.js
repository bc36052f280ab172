import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { megabytes, report, under, watchEventLoop, withSession } from "../harness.js";

const CELL = "line = 'x' * 999\nfor _ in range(1_000_000): print(line)";

/** Returns a function that gives the peak growth of a process's resident size since now. */
function watchGrowth(pid) {
  writeFileSync(`/proc/${pid}/clear_refs`, "5"); // Resets the peak.
  const before = megabytes(pid, "status", "VmRSS");
  return () => Math.max(0, megabytes(pid, "status", "VmHWM") - before);
}

await withSession("ours", async (session) => {
  const watchers = [watchGrowth(process.pid), watchGrowth(session.pids[0]), watchEventLoop()];
  const { streamed } = await session.time(CELL);
  const [host, kernel, held] = watchers.map((read) => read());
  assert.equal(streamed, 1e9);

  report("1 GB printed: growth of the host", { ours: host, unit: "MB" }, under(50));
  report("1 GB printed: growth of the kernel", { ours: kernel, unit: "MB" }, under(50));
  report("1 GB printed: longest event loop pause", { ours: held, unit: "ms" }, under(20));
});
