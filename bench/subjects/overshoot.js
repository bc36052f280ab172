// How far memory gets past `limits.memoryBytes`: the worst of ten runs, seen from the host every millisecond.
import { IpythonKernelProvisioner } from "../../dist/index.js";
import { megabytes, report, under } from "../harness.js";

const LIMIT_BYTES = 200e6;

async function overshoot(code) {
  const python = new IpythonKernelProvisioner(process.cwd(), { limits: { memoryBytes: LIMIT_BYTES } });
  const { pid } = await python.ensure();
  let peak = 0;
  const look = () => {
    try {
      peak = Math.max(peak, megabytes(pid, "status", "VmHWM"));
    } catch {
      // It has been killed.
    }
  };
  const watch = setInterval(look, 1);
  await python.execute(code);
  clearInterval(watch);
  look();
  await python.dispose();
  return peak - LIMIT_BYTES / 1e6;
}

for (const [measure, code, most] of [
  ["a growing list", "rows = []\nwhile True: rows.append([0] * 1000)", 100],
  ["one allocation of 2 GB", "block = b'x' * 2 * 10**9", 400],
]) {
  const samples = [];
  for (let round = 0; round < 10; round++) samples.push(await overshoot(code));
  report(`past a memory limit of 200 MB: ${measure}`, { ours: Math.max(...samples), unit: "MB" }, under(most));
}
