import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { slurm } from "ipython-provisioner";
import { afterAll, beforeAll, describe, expect, vi } from "vitest";
import {
  abortCell,
  evaluate,
  fetchValue,
  hasFile,
  makeTempDir,
  rejection,
  removeDir,
  run,
  SLEEPS,
  startCell,
  test,
  waitUntilGone,
  writeFile,
} from "../support/index.js";
import { Daemon, EVERY_BYTE, farProcesses, freePort } from "./launcher-support.js";
import { needs } from "./needs.js";

const isInstalled = ["munged", "slurmctld", "slurmd"].every((name) => existsSync(`/usr/sbin/${name}`));

const ask = async (program: string, ...args: string[]) => (await promisify(execFile)(program, args)).stdout.trim();
const jobs = () => ask("squeue", "--noheader", "--format=%j %T");
const noJobIsLeft = () => expect.poll(jobs, { interval: 100 }).toBe("");

async function settings(home: string): Promise<string> {
  const { username } = userInfo();
  return `
    ClusterName=test
    SlurmctldHost=${hostname().split(".")[0]}(127.0.0.1)
    SlurmctldPort=${await freePort()}
    SlurmdPort=${await freePort()}
    CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
    SlurmUser=${username}
    SlurmdUser=${username}
    AuthInfo=socket=${home}/munge.socket
    StateSaveLocation=${home}/state
    SlurmdSpoolDir=${home}/spool
    SlurmctldPidFile=${home}/slurmctld.pid
    SlurmdPidFile=${home}/slurmd.pid
    ProctrackType=proctrack/linuxproc
    SelectType=select/cons_tres
    SelectTypeParameters=CR_CPU_Memory
    DefMemPerCPU=100
    SlurmdParameters=config_overrides
    MpiDefault=none
    MailProg=/bin/true
    NodeName=only NodeAddr=127.0.0.1 CPUs=8 RealMemory=4000
    PartitionName=open Nodes=only Default=YES
    PartitionName=closed Nodes=only State=DOWN
  `.replace(/^ +/gm, "");
}

describe.runIf(needs("Slurm and munge", isInstalled))("through a real Slurm", () => {
  let home: string;
  const daemons: Daemon[] = [];

  function start(program: string, ...args: string[]): Daemon {
    const daemon = new Daemon(`/usr/sbin/${program}`, args);
    daemons.unshift(daemon);
    return daemon;
  }

  beforeAll(async () => {
    home = makeTempDir();
    // These would send the test's jobs to a cluster that it runs in.
    for (const name of Object.keys(process.env).filter((name) => /^(SLURM|SRUN|SQUEUE|SINFO|SCANCEL)_/.test(name))) {
      vi.stubEnv(name, undefined);
    }
    vi.stubEnv("SLURM_CONF", writeFile(home, "slurm.conf", await settings(home)));
    // On a machine with cgroup v2, slurmd would ask systemd for a scope, which only root gets. The v1 plugin does
    // nothing until a setting uses it, and none here does. `disabled` needs Slurm 24.05.
    writeFile(home, "cgroup.conf", "CgroupPlugin=cgroup/v1\n");
    for (const folder of ["state", "spool"]) mkdirSync(join(home, folder));
    writeFileSync(join(home, "munge.key"), randomBytes(64), { mode: 0o600 });
    const files = ["key", "pid", "seed"].map((kind) => `--${kind}-file=${home}/munge.${kind}`);
    // Without `--force`, it wants every user to be able to reach its socket.
    const munged = start("munged", "--foreground", "--force", `--socket=${home}/munge.socket`, ...files);
    await munged.until(() => hasFile(home, "munge.pid"));
    const controller = start("slurmctld", "-D");
    await controller.until(() => controller.log.includes("Running as primary"));
    await start("slurmd", "-D", "-N", "only").until(
      async () => (await ask("sinfo", "--noheader", "--partition=open", "--format=%T")) === "idle",
    );
  });

  afterAll(async () => {
    for (const daemon of daemons) await daemon.stop();
    removeDir(home);
  });

  const jobId = '__import__("os").environ["SLURM_JOB_ID"]';

  test("a kernel is a job that can be interrupted, resumes in a new one, and leaves none", async ({
    dir,
    provision,
  }) => {
    const launcher = slurm({ partition: "open", cpus: 2, memory: "1G", time: "00:10:00", jobName: "a $(job)" });
    const options = { launcher, snapshotDir: join(dir, "store") };
    const python = provision(options);
    expect(await run(python, `data = ${EVERY_BYTE}`)).toMatchObject({ stdout: "", stderr: "" });
    expect(await ask("squeue", "--noheader", "--format=%j|%P|%C|%m|%l")).toBe("a $(job)|open|2|1G|10:00");
    expect(await abortCell(python, SLEEPS)).toMatchObject({ status: "aborted", stdout: "ready\n" });
    const [first, pids] = [await fetchValue(python, jobId), await farProcesses(python)];
    await python.dispose();
    await Promise.all([noJobIsLeft(), waitUntilGone(...pids)]);

    const resumed = provision(options);
    expect(await evaluate(resumed, `data == ${EVERY_BYTE}`)).toBe("True");
    expect(await fetchValue(resumed, jobId)).not.toBe(first);
    await resumed.dispose();
    await noJobIsLeft();
  });

  test("a job that is cancelled is a KernelDied, and leaves nothing running", async ({ provision }) => {
    const python = provision({ launcher: slurm() });
    const [id, pids] = [await fetchValue<string>(python, jobId), await farProcesses(python)];
    const { done } = await startCell(python, SLEEPS);
    await ask("scancel", id);
    expect((await done).error?.ename).toBe("KernelDied");
    await Promise.all([noJobIsLeft(), waitUntilGone(...pids)]);
  });

  test("an abort takes a queued job out of the queue", async ({ provision }) => {
    const stop = new AbortController();
    const cell = provision({ launcher: slurm({ partition: "closed" }) }).execute("1", { signal: stop.signal });
    await expect.poll(jobs, { interval: 100 }).toBe("ipython-provisioner PENDING");
    stop.abort();
    expect((await cell).status).toBe("aborted");
    await noJobIsLeft();
  });

  test("a job that is refused fails the start with srun's words", async ({ provision }) => {
    const { message } = await rejection(provision({ launcher: slurm({ partition: "absent" }) }).ensure());
    expect(message).toMatch(/through `srun`: .*invalid partition/is);
  });
});
