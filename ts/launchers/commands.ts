// Command lines for the usual ways to run a process elsewhere. Each value stays one word, and none can be read as a
// flag.
import * as check from "../common/checks.js";
import { inNewPod } from "./pod.js";

/** Options of `ssh()`. Where to go and how to log in otherwise come from ssh's own settings. */
export interface SshOptions {
  /** The account on the far side, as for `-l`. */
  user?: string | undefined;
  /** Where its sshd listens, as for `-p`. */
  port?: number | undefined;
  /** The path of a private key, as for `-i`. */
  identityFile?: string | undefined;
  /** More of ssh's own flags, such as `["-o", "ProxyJump=gate"]`. */
  args?: readonly string[] | undefined;
}

/** Options of `slurm()`, named after those of `srun`. */
export interface SlurmOptions {
  /** The queue to wait in. Else the cluster's default. */
  partition?: string | undefined;
  /** Whom the job is charged to. */
  account?: string | undefined;
  /** As for `--cpus-per-task`. */
  cpus?: number | undefined;
  /** Such as `16G`. */
  memory?: string | undefined;
  /** A count, or such as `a100:2`. */
  gpus?: number | string | undefined;
  /** The job's time limit, such as `02:00:00`. */
  time?: string | undefined;
  /** What `squeue` shows: `ipython-provisioner` by default. */
  jobName?: string | undefined;
  /** More of `srun`'s own flags. */
  args?: readonly string[] | undefined;
}

/** Options of `docker()`. */
export interface DockerOptions {
  /** It needs Python 3.10 or newer. */
  image: string;
  /** Each as for `--volume`, such as `/data:/data:ro`. */
  volumes?: readonly string[] | undefined;
  /** Such as `none`. */
  network?: string | undefined;
  /** Such as `4g`. */
  memory?: string | undefined;
  /** How many CPUs' worth of time the container may use. It can be a fraction. */
  cpus?: number | undefined;
  /** Such as `all`. */
  gpus?: number | string | undefined;
  /** More flags of `docker run`. */
  args?: readonly string[] | undefined;
}

/** Options of `kubernetes()`: an `image` for a new pod at each start, or a `pod` that is running. */
export interface KubernetesOptions {
  /** Makes a pod of this at each start. It needs Python 3.10 or newer. */
  image?: string | undefined;
  /** Runs in the pod of this name, which stays when the kernel ends. */
  pod?: string | undefined;
  /** Of that `pod`. */
  container?: string | undefined;
  /** Where the pod is, or is made. Else the context's own. */
  namespace?: string | undefined;
  /** Which of the kubeconfig's clusters and users. Else the current one. */
  context?: string | undefined;
  /** More flags of `kubectl run` or `kubectl exec`. */
  args?: readonly string[] | undefined;
}

const word = check.expecting(
  "a non-empty string that does not start with `-`",
  (value) => check.isSystemText(value) && /^[^-]/.test(value),
);
const args = check.arrayOf(check.systemText);
const countOrWord: check.Check = (value, name) => (typeof value === "number" ? check.wholeFrom(0) : word)(value, name);

const flags = (values: Record<string, string | number | undefined>): string[] =>
  Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${value}`));

const checkPort = check.expecting(
  "a whole number from 1 to 65535",
  (value) => typeof value === "number" && Number.isInteger(value) && value >= 1 && value <= 65535,
);
const checkSsh = check.onlyOptions<SshOptions>({ user: word, port: checkPort, identityFile: check.path, args });

/** These overrule a config file that was written for a person's logins. */
const SSH_SETTINGS = [
  "BatchMode=yes",
  // OpenSSH before 8.7 lacks some of these settings. Only the first `IgnoreUnknown` counts, so `*` covers the user's
  // too.
  "IgnoreUnknown=*",
  // Our command has to run, in the foreground, with stdin and stdout to itself.
  "RemoteCommand=none",
  "SessionType=default",
  "StdinNull=no",
  "ForkAfterAuthentication=no",
  "PermitLocalCommand=no",
  // The user's login, or another kernel, may hold a forwarded port already.
  "ExitOnForwardFailure=no",
  // Others would share this connection, and lose it when the kernel ends. One that is shared already is still used.
  "ControlMaster=no",
  // Cells would get the use of the user's keys and screen.
  "ForwardAgent=no",
  "ForwardX11=no",
].flatMap((setting) => ["-o", setting]);

/** Runs the kernel on `host`. It never prompts, so a key or an agent must let it in. */
export function ssh(host: string, options: SshOptions = {}): string[] {
  word(host, "host");
  checkSsh(options, "options");
  const { user, port, identityFile } = options;
  const chosen = Object.entries({ "-l": user, "-p": port, "-i": identityFile }).flatMap(([flag, value]) =>
    value === undefined ? [] : [flag, String(value)],
  );
  // ssh keeps the first value that it is given for a setting, so the caller's come before ours.
  return ["ssh", ...chosen, ...(options.args ?? []), "-T", ...SSH_SETTINGS, "--", host];
}

const checkSlurm = check.onlyOptions<SlurmOptions>({
  partition: word,
  account: word,
  cpus: check.wholeFrom(1),
  memory: word,
  gpus: countOrWord,
  time: word,
  jobName: word,
  args,
});

/** Runs the kernel as a job of one task, which lasts as long as the kernel does. */
export function slurm(options: SlurmOptions = {}): string[] {
  checkSlurm(options, "options");
  const { partition, account, cpus, memory, gpus, time, jobName = "ipython-provisioner" } = options;
  const chosen = flags({ "job-name": jobName, partition, account, "cpus-per-task": cpus, mem: memory, gpus, time });
  // Without `--unbuffered`, Slurm holds output back until a line ends.
  return ["srun", "--nodes=1", "--ntasks=1", "--unbuffered", "--quiet", ...chosen, ...(options.args ?? [])];
}

const checkDocker = check.onlyOptions<DockerOptions>({
  image: word,
  volumes: check.arrayOf(word),
  network: word,
  memory: word,
  cpus: check.numberFrom(0, "CPUs"),
  gpus: countOrWord,
  args,
});

/** Runs the kernel in a new container, which is removed when the kernel ends. */
export function docker(options: DockerOptions): string[] {
  checkDocker(options, "options");
  const { image, volumes = [], network, memory, cpus, gpus } = options;
  word(image, "image");
  const chosen = [...flags({ network, memory, cpus, gpus }), ...volumes.flatMap((volume) => flags({ volume }))];
  // No log driver: it would keep all that passes through stdout on disk, snapshots included.
  const always = ["--rm", "--interactive", "--init", "--log-driver=none", "--entrypoint="];
  return ["docker", "run", ...always, ...chosen, ...(options.args ?? []), image];
}

const checkKubernetes = check.onlyOptions<KubernetesOptions>({
  image: word,
  pod: word,
  container: word,
  namespace: word,
  context: word,
  args,
});
const checkOneTarget = check.expecting("an object with either `image` or `pod`", (value) => {
  const { image, pod, container } = value as KubernetesOptions;
  return image ? !pod && !container : Boolean(pod);
});

/** In any word of a launcher, this becomes a name that differs at each start. */
const UNIQUE = "{unique}";

/** Runs the kernel in a new pod of `image`, which is removed when the kernel ends, or in a `pod` that is running. */
export function kubernetes(options: KubernetesOptions): string[] {
  checkKubernetes(options, "options");
  checkOneTarget(options, "options");
  const { image, pod, container, namespace, context } = options;
  const common = [...flags({ namespace, context }), ...(options.args ?? [])];
  if (pod) return ["kubectl", "exec", pod, ...flags({ container }), "--stdin", "--quiet", ...common, "--"];
  // The label finds the pods that could not be removed.
  const labels = "app.kubernetes.io/name=ipython-provisioner";
  return inNewPod(`ipython-provisioner-${UNIQUE}`, [...flags({ image, labels }), ...common]);
}
