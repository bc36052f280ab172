import { execFile, spawnSync } from "node:child_process";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { kubernetes } from "ipython-provisioner";
import { describe, expect, vi } from "vitest";
import {
  abortCell,
  test as base,
  evaluate,
  fakeInterpreter,
  PYTHON,
  rejection,
  run,
  SLEEPS,
  startCell,
  waitUntil,
  writeFile,
} from "../support/index.js";
import { hasBubblewrap } from "./bubblewrap.js";
import { Cluster, RUNNING, waiting } from "./cluster.js";
import { EVERY_BYTE } from "./launcher-support.js";
import { needs } from "./needs.js";

const PATH = [fileURLToPath(new URL("../../.cache/tools/kubectl/bin", import.meta.url)), process.env.PATH].join(
  delimiter,
);
const hasKubectl = spawnSync("kubectl", ["version", "--client"], { env: { PATH } }).status === 0;

const test = base.extend<{ cluster: Cluster }>({
  cluster: async ({ dir }, use) => {
    const cluster = new Cluster();
    const config = {
      clusters: [{ name: "mock", cluster: { server: await cluster.start() } }],
      contexts: [{ name: "mock", context: { cluster: "mock" } }],
      "current-context": "mock",
    };
    vi.stubEnv("KUBECONFIG", writeFile(dir, "kubeconfig", JSON.stringify(config)));
    vi.stubEnv("KUBECACHEDIR", join(dir, "cache"));
    vi.stubEnv("KUBERC", join(dir, "kuberc"));
    vi.stubEnv("PATH", PATH);
    writeFile(
      dir,
      "kuberc",
      JSON.stringify({ apiVersion: "kubectl.config.k8s.io/v1beta1", kind: "Preference", defaults }),
    );
    await use(cluster);
    cluster.stop();
  },
});
const defaults = [{ command: "delete", options: [{ name: "interactive", default: "true" }] }];
const launcher = kubernetes({ image: "python:3" });

describe.runIf(needs("kubectl", hasKubectl))("through a real kubectl and a mock of a cluster", () => {
  test("a kernel runs beside the pod's main process, whose output is the log", async ({ cluster, dir, provision }) => {
    cluster.statuses = [{ phase: "Pending" }, RUNNING];
    const python = provision({ launcher, snapshotDir: join(dir, "store"), env: { TOKEN: "secret" } });
    await run(python, `data = ${EVERY_BYTE}`);
    expect((await abortCell(python, SLEEPS)).status).toBe("aborted");
    await python.dispose();
    expect([cluster.made.length, cluster.present.size]).toEqual([1, 0]);
    expect(cluster.made[0]?.spec.containers[0].stdin).toBeUndefined();
    expect(JSON.stringify(cluster.made)).not.toContain("secret");
    expect(await evaluate(provision({ snapshotDir: join(dir, "store") }), `data == ${EVERY_BYTE}`)).toBe("True");
  });

  test("flags reach the runs of kubectl that take them, as text", async ({ cluster, dir, provision }) => {
    const value = `a 'b' "c" $(exit) \\`;
    vi.stubEnv("KUBECONFIG", writeFile(dir, "other", "not a config"));
    const args = ["--kubeconfig", join(dir, "kubeconfig"), "--env", `VALUE=${value}`, "-nlab", "--disable-compression"];
    const python = provision({ launcher: kubernetes({ image: "python:3", context: "mock", args }) });
    await run(python, "1");
    await python.dispose();
    expect(cluster.made).toMatchObject([
      {
        metadata: { namespace: "lab", labels: { "app.kubernetes.io/name": "ipython-provisioner" } },
        spec: { restartPolicy: "Never", containers: [{ image: "python:3", env: [{ name: "VALUE", value }] }] },
      },
    ]);
    expect(cluster.present.size).toBe(0);
  });

  const startError = { reason: "StartError", message: 'exec: "python3": executable file not found in $PATH' };
  test.for<[string, object, RegExp]>([
    ["is missing", waiting("ErrImagePull", "python:33: not found"), /python:33: not found.*hint: .*name of its image/s],
    ["is private", waiting("ImagePullBackOff", "pull access denied"), /access denied.*hint: .*rights/s],
    ["has a bad name", waiting("InvalidImageName"), /InvalidImageName/],
    [
      "has no Python",
      { phase: "Failed", containerStatuses: [{ state: { terminated: startError } }] },
      /not found in \$PATH.*hint: install Python/s,
    ],
  ])(
    "an image that %s fails the start at once, and leaves no pod",
    async ([, status, words], { cluster, provision }) => {
      cluster.statuses = [status];
      const { message } = await rejection(provision({ launcher }).ensure());
      expect(message).toContain("through `kubectl`");
      expect(message).toMatch(words);
      // One look, and the deletion.
      expect([cluster.made.length, cluster.present.size, cluster.looks]).toEqual([1, 0, 2]);
    },
  );

  test("a registry that is busy for a moment is waited for", async ({ cluster, provision }) => {
    cluster.statuses = [waiting("ErrImagePull", "pull QPS exceeded"), RUNNING];
    expect(await evaluate(provision({ launcher }), "1 + 1")).toBe("2");
  });

  test("a refusal to make the pod is quoted", async ({ cluster, provision }) => {
    cluster.allowsPods = false;
    expect((await rejection(provision({ launcher }).ensure())).message).toMatch(/Forbidden.*hint: .*rights/s);
  });

  test("a pod that finds no node is explained at the deadline, and removed", async ({ cluster, provision }) => {
    const conditions = [{ type: "PodScheduled", reason: "Unschedulable", message: "0/3 nodes are available" }];
    cluster.statuses = [{ phase: "Pending", conditions }];
    const { message } = await rejection(provision({ launcher, startupTimeoutMs: 5000 }).ensure());
    expect(message).toMatch(/not ready within.*0\/3 nodes are available/s);
    expect(cluster.present.size).toBe(0);
  });

  test("an abort during the wait removes the pod, though the cluster is slow", async ({ cluster, provision }) => {
    cluster.deletionMs = 2500;
    cluster.statuses = [waiting("ContainerCreating")];
    const stop = new AbortController();
    const cell = provision({ launcher }).execute("1", { signal: stop.signal });
    await waitUntil(() => cluster.looks > 0);
    stop.abort();
    expect((await cell).status).toBe("aborted");
    await waitUntil(() => cluster.present.size === 0);
  });

  test.for(["waits", "runs"])(
    "a host that is killed while its pod %s leaves none",
    async (when, { cluster, startHost }) => {
      if (when === "waits") cluster.statuses = [waiting("ContainerCreating")];
      const host = startHost(`
      await provision({ launcher: ${JSON.stringify(launcher)} }).ensure();
      report("ready");
      setInterval(() => {}, 1000);`);
      await (when === "waits" ? waitUntil(() => cluster.looks > 0) : host.next());
      expect(cluster.present.size).toBe(1);
      await host.stop();
      await waitUntil(() => cluster.present.size === 0);
    },
  );

  test("a lost connection removes the pod, and the next cell gets another", async ({ cluster, provision }) => {
    const python = provision({ launcher });
    const { done } = await startCell(python, SLEEPS);
    cluster.cutConnections();
    expect((await done).error?.ename).toBe("KernelDied");
    expect(await evaluate(python, "1 + 1")).toBe("2");
    expect([...cluster.present]).toEqual([cluster.made[1]?.metadata.name]);
  });

  test.runIf(hasBubblewrap).for(["python", "a python"])(
    "the main process of a pod for `%s` says nothing, and ends only once it is alone",
    async (name, { cluster, dir, provision }) => {
      const path = fakeInterpreter(dir, name, `exec "${PYTHON}" "$@"`);
      const python = provision({ launcher, python: path });
      await run(python, "1");
      await python.dispose();
      const command = cluster.made[0]?.spec.containers[0].command ?? [];
      expect(command[0]).toBe(name === "python" ? path : "sh");
      // The end of a container's first process would kill the other before it has printed.
      const container = ["--unshare-user", "--unshare-pid", "--as-pid-1", "--dev-bind", "/", "/", "--proc", "/proc"];
      const both = ["sh", "-c", '{ sleep 3; echo outlived; } & exec "$@"', "sh", ...command];
      expect(await promisify(execFile)("bwrap", [...container, ...both])).toEqual({ stdout: "outlived\n", stderr: "" });
    },
  );
});
