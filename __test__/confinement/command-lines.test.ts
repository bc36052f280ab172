import { docker, IpythonKernelProvisioner, kubernetes, slurm, ssh } from "ipython-provisioner";
import { expect, test } from "vitest";

const args = ["--extra"];

test.for<[string, string[]]>([
  ["srun --nodes=1 --ntasks=1 --unbuffered --quiet --job-name=ipython-provisioner", slurm()],
  [
    "srun --nodes=1 --ntasks=1 --unbuffered --quiet --job-name=j --partition=p --account=a --cpus-per-task=4 --mem=16G --gpus=a100:2 --time=02:00:00 --extra",
    slurm({
      jobName: "j",
      partition: "p",
      account: "a",
      cpus: 4,
      memory: "16G",
      gpus: "a100:2",
      time: "02:00:00",
      args,
    }),
  ],
  ["docker run --rm --interactive --init --log-driver=none --entrypoint= python:3", docker({ image: "python:3" })],
  [
    "docker run --rm --interactive --init --log-driver=none --entrypoint= --network=none --memory=4g --cpus=1.5 --gpus=all --volume=/a:/a --volume=/b:/b:ro --extra i",
    docker({ image: "i", network: "none", memory: "4g", cpus: 1.5, gpus: "all", volumes: ["/a:/a", "/b:/b:ro"], args }),
  ],
  ["kubectl exec p --container=c --stdin --quiet --", kubernetes({ pod: "p", container: "c" })],
])("gives %s", ([line, words]) => {
  expect(words).toEqual(line.split(" "));
});

test("the caller's flags for ssh come before ours, and the host last", () => {
  expect(ssh("big", { user: "me", port: 2222, identityFile: "key", args }).join(" ")).toMatch(
    /^ssh -l me -p 2222 -i key --extra -T -o BatchMode=yes (-o \S+ )+-- big$/,
  );
});

test("a value with spaces stays one word", () => {
  expect(docker({ image: "i", volumes: ["/my data:/data"] })).toContain("--volume=/my data:/data");
});

const provisioner = (options: object) => new IpythonKernelProvisioner(".", options);

test.for<[string, string, () => unknown]>([
  ["a host that is a flag", "host", () => ssh("-v")],
  ["an empty host", "host", () => ssh("")],
  ["a port past the last", "port", () => ssh("big", { port: 65536 })],
  ["flags as one string", "args", () => slurm({ args: "--exclusive" as never })],
  ["a flag with a NUL", "args[0]", () => slurm({ args: ["a\0"] })],
  ["half a CPU for Slurm", "cpus", () => slurm({ cpus: 0.5 })],
  ["memory without a unit", "memory", () => slurm({ memory: 16 as never })],
  ["no options for Docker", "options", () => docker(undefined as never)],
  ["no image", "image", () => docker({} as never)],
  ["an image that is a flag", "image", () => docker({ image: "--help" })],
  ["a pod that is a flag", "pod", () => kubernetes({ pod: "--help" })],
  ["neither image nor pod", "options", () => kubernetes({})],
  ["both image and pod", "options", () => kubernetes({ image: "i", pod: "p" })],
  ["a container without a pod", "options", () => kubernetes({ image: "i", container: "c" })],
  ["a launcher as one string", "launcher", () => provisioner({ launcher: "ssh big" })],
  ["an empty launcher", "launcher", () => provisioner({ launcher: [] })],
  ["a sandbox with a launcher", "sandbox", () => provisioner({ launcher: ["env"], sandbox: true })],
])("refuses %s", ([, name, make]) => {
  expect(make).toThrow(`Invalid \`${name}\`: got `);
});

test("refuses an option that a launcher does not have, and names those that it has", () => {
  expect(() => ssh("big", { identity: "key" } as never)).toThrow(/^Invalid `identity`.*use only.*identityFile/s);
});
