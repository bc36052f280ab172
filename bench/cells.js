// What the subjects about state share.
import assert from "node:assert/strict";

/** The median milliseconds of a fork. The pause lets a frozen copy finish dying, which would slow it and flatter us. */
export const FORKS = `
import os, time
time.sleep(0.05)
times = []
for _ in range(9):
    began = time.perf_counter()
    child = os.fork() or os._exit(0)
    times.append(time.perf_counter() - began)
    os.waitpid(child, 0)
sorted(times)[4] * 1000`;

export async function run(kernel, code) {
  const cell = await kernel.execute(code);
  assert.equal(cell.status, "ok", cell.error?.evalue);
  return cell.result;
}

export async function time(action) {
  const began = performance.now();
  await action();
  return performance.now() - began;
}
