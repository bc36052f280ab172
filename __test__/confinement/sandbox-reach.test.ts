import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type ListenOptions } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, vi } from "vitest";
import { evaluate, fetchValue, py, type Runner, run } from "../support/index.js";
import { hasBubblewrap } from "./bubblewrap.js";
import { quoted, succeeds, test } from "./sandbox-support.js";

async function listen(options: ListenOptions) {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(options), "listening");
  onTestFinished(() => void server.close());
  return server;
}

const connects = (python: Runner, path: string) =>
  succeeds(python, `socket.socket(socket.AF_UNIX).connect(${quoted(path)})`);

const LANDLOCK_VERSION = '__import__("ctypes").CDLL(None).syscall(444, None, 0, 1)';

describe.skipIf(!hasBubblewrap)("what a sandbox can reach", () => {
  test("a server on loopback is reached only with `network`", async ({ confine }) => {
    const { port } = (await listen({ host: "127.0.0.1", port: 0 })).address() as AddressInfo;
    const connect = `socket.create_connection(("127.0.0.1", ${port}))`;
    expect(await succeeds(confine(), connect)).toBe(false);
    expect(await succeeds(confine({ sandbox: { network: true } }), connect)).toBe(true);
    expect(await evaluate(confine(), '"eth0" in dict(__import__("socket").if_nameindex()).values()')).toBe("False");
  });

  test("an abstract socket is reached only with `network`", async ({ confine }) => {
    const name = `\0${randomUUID()}`;
    const server = `import socket; server = socket.socket(socket.AF_UNIX); server.bind(${quoted(name)}); server.listen()`;
    await run(confine({ sandbox: false }), server);
    expect(await connects(confine(), name)).toBe(false);
    expect(await connects(confine({ sandbox: { network: true } }), name)).toBe(true);
  });

  test.for(["work/a b.sock", "a.sock"])(
    "the socket %j is reached only with `network`",
    async (name, { confine, dir }) => {
      const path = join(dir, name);
      await listen({ path });
      expect(await connects(confine({ sandbox: { read: [dir] } }), path)).toBe(false);
      expect(await connects(confine({ sandbox: { read: [dir], network: true } }), path)).toBe(true);
    },
  );

  test("so is a socket that is made after the start", async ({ confine, work, skip }) => {
    const [offline, online] = [confine(), confine({ sandbox: { network: true } })];
    if ((await fetchValue<number>(online, LANDLOCK_VERSION)) < 9) skip("this Linux lacks version 9 of Landlock");
    await offline.ensure();
    await listen({ path: join(work, "late.sock") });
    expect([await connects(offline, "late.sock"), await connects(online, "late.sock")]).toEqual([false, true]);
  });

  test("its own processes reach each other", async ({ confine }) => {
    const code = py`
      import multiprocessing, socket
      server = socket.create_server(("127.0.0.1", 0))
      socket.create_connection(server.getsockname())
      with multiprocessing.Manager() as manager: shared = manager.list([7])[0]
      shared`;
    expect(await evaluate(confine(), code)).toBe("7");
  });

  test("other processes are invisible", async ({ confine, startHost }) => {
    const host = startHost("report(true); setInterval(() => {}, 1000);");
    await host.next();
    const finds = `assert b"host-" in open("/proc/${host.pid}/cmdline", "rb").read()`;
    const python = confine();
    expect([await succeeds(python, finds), await succeeds(confine({ sandbox: false }), finds)]).toEqual([false, true]);
    expect(await evaluate(python, '{int(it) for it in os.listdir("/proc") if it.isdigit()} - {os.getpid()}')).toBe(
      "{1}",
    );
  });

  test("it has no capabilities, and can gain none", async ({ confine }) => {
    const { stdout } = await run(confine(), "!cat /proc/self/status");
    expect(stdout).toMatch(/^CapPrm:\s+0+\nCapEff:\s+0+$.*^NoNewPrivs:\s+1$/ms);
  });

  test("only harmless variables are inherited, unless `inheritEnv` says otherwise", async ({ confine }) => {
    vi.stubEnv("TOKEN", "hunter2");
    vi.stubEnv("TZ", "UTC");
    const everywhere = async (python: Runner) => (await python.execute("!cat /proc/*/environ")).stdout;
    const seen = await everywhere(confine({ env: { GIVEN: "yes" } }));
    expect(["hunter2", "TZ=UTC", "GIVEN=yes"].map((text) => seen.includes(text))).toEqual([false, true, true]);
    expect(await everywhere(confine({ inheritEnv: ["PATH", "TOKEN"] }))).toContain("hunter2");
    expect(await everywhere(confine({ inheritEnv: true }))).toContain("hunter2");
  });
});
