import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { type HostRequestPayload, ssh } from "ipython-provisioner";
import { afterAll, beforeAll, describe, expect, onTestFinished } from "vitest";
import {
  abortCell,
  displaysOf,
  evaluate,
  fetchValue,
  makeTempDir,
  readLines,
  rejection,
  removeDir,
  run,
  SLEEPS,
  signalProcess,
  startCell,
  test,
  waitUntilGone,
  writeFile,
} from "../support/index.js";
import { Daemon, EVERY_BYTE, farProcesses, freePort, script } from "./launcher-support.js";
import { needs } from "./needs.js";

const SSHD = "/usr/sbin/sshd";

describe.runIf(needs("sshd", process.platform === "linux" && existsSync(SSHD)))("through a real sshd", () => {
  let home: string;
  let port: number;
  let sshd: Daemon | undefined;

  beforeAll(async () => {
    [home, port] = [makeTempDir(), await freePort()];
    for (const key of ["host", "user", "stranger"]) {
      execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(home, key)]);
    }
    writeFile(home, "known_hosts", `test-server ${readFileSync(join(home, "host.pub"), "utf8")}`);
    const settings = [
      `ListenAddress 127.0.0.1:${port}`,
      `HostKey ${home}/host`,
      `AuthorizedKeysFile ${home}/user.pub`,
      "AuthenticationMethods publickey",
      "PidFile none",
      "StrictModes no",
      "PermitUserRC no",
      `SetEnv HOME=${home}`,
      `Banner ${writeFile(home, "banner", "Welcome, from the server\n")}`,
      'ForceCommand printf "Welcome, from the shell"; eval "$SSH_ORIGINAL_COMMAND"',
    ];
    // Run by root, sshd insists on this empty folder, which its service would have made.
    if (process.getuid?.() === 0) mkdirSync("/run/sshd", { recursive: true, mode: 0o755 });
    const daemon = new Daemon(SSHD, ["-D", "-e", "-f", writeFile(home, "sshd_config", settings.join("\n"))]);
    sshd = daemon;
    await daemon.until(() => daemon.log.includes("Server listening"));
  });

  afterAll(async () => {
    await sshd?.stop();
    removeDir(home);
  });

  function launcher({ through = port, key = "user", config = "/dev/null" } = {}): string[] {
    const settings = [
      `UserKnownHostsFile=${home}/known_hosts`,
      "GlobalKnownHostsFile=/dev/null",
      "HostKeyAlias=test-server",
      "IdentitiesOnly=yes",
      "IdentityAgent=none",
      // The default takes most of a connection's time.
      "KexAlgorithms=curve25519-sha256",
    ];
    const args = ["-F", config, ...settings.flatMap((setting) => ["-o", setting])];
    return ssh("127.0.0.1", { user: userInfo().username, port: through, identityFile: join(home, key), args });
  }

  async function startProxy() {
    const sockets: Socket[] = [];
    const server = createServer({ noDelay: true }, (near) => {
      const far = connect({ port, host: "127.0.0.1", noDelay: true });
      sockets.push(...[near, far].map((socket) => socket.on("error", () => {})));
      near.pipe(far).pipe(near);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const cut = () => {
      for (const socket of sockets.splice(0)) socket.destroy();
    };
    onTestFinished(() => void server.close());
    return { port: (server.address() as AddressInfo).port, cut };
  }

  test("a kernel streams, displays, calls the host and is interrupted, past the banners", async ({
    dir,
    provision,
  }) => {
    const hostHandlers = {
      completion: async ({ prompt }: HostRequestPayload) => ({ text: `${prompt}`.toUpperCase() }),
    };
    const value = `a b 'c' "d" $(exit) \\`;
    const python = provision({ launcher: launcher(), hostHandlers, env: { VALUE: value } });
    const first = await run(python, 'import os\ndisplay({"text/html": "<b>far</b>"}, raw=True)\ncompletion("near")');
    expect([displaysOf(first), first.result]).toEqual([
      [{ "text/html": "<b>far</b>", "text/plain": "<text/html>" }],
      "'NEAR'",
    ]);
    expect(JSON.stringify(first)).not.toContain("Welcome");
    const facts = '["SSH_CONNECTION" in os.environ, os.getcwd(), os.environ["VALUE"]]';
    expect(await fetchValue(python, facts)).toEqual([true, dir, value]);
    expect((await python.ensure()).pid).toBeUndefined();
    expect(await abortCell(python, SLEEPS)).toMatchObject({ status: "aborted", stdout: "ready\n" });

    const pids = await farProcesses(python);
    await python.dispose();
    await waitUntilGone(...pids);
  });

  test.for(["in the network", "by killing ssh"])(
    "a connection cut %s leaves nothing running, and the conversation resumes",
    async (how, { dir, provision }) => {
      const proxy = await startProxy();
      const noted = [...script('echo $$ >> clients; exec "$@"'), ...launcher({ through: proxy.port })];
      const python = provision({ launcher: noted, snapshotDir: join(dir, "store") });
      await run(python, `data = ${EVERY_BYTE}`);
      await (await python.ensure()).snapshotState();
      const pids = await farProcesses(python);
      const { done } = await startCell(python, SLEEPS);
      const client = Number(readLines(join(dir, "clients"))[0]);
      if (how === "in the network") proxy.cut();
      else signalProcess(client, "SIGKILL");

      expect((await done).error).toMatchObject({ ename: "KernelDied", evalue: expect.stringContaining("connection") });
      await waitUntilGone(client, ...pids);
      expect(await evaluate(python, `data == ${EVERY_BYTE}`)).toBe("True");
      expect(readLines(join(dir, "clients"))).toHaveLength(2);
    },
  );

  test.for([
    "RemoteCommand tmux new -A\nRequestTTY force",
    "SessionType none",
    "StdinNull yes",
    "PermitLocalCommand yes\nLocalCommand head -n 1",
    "LocalForward 127.0.0.1:PORT 127.0.0.1:PORT\nExitOnForwardFailure yes",
    "IgnoreUnknown UseKeychain\nUseKeychain yes",
  ])("a kernel runs whatever the config says for logins: %j", async (settings, { dir, provision }) => {
    const config = writeFile(dir, "config", settings.replaceAll("PORT", `${port}`));
    expect(await evaluate(provision({ launcher: launcher({ config }) }), "1 + 1")).toBe("2");
  });

  test("ssh stays in the foreground, so that the far side's exit code is seen", async ({ dir, provision }) => {
    const config = writeFile(dir, "config", "ForkAfterAuthentication yes");
    const python = provision({ launcher: launcher({ config }), python: "no-such-python" });
    expect((await rejection(python.ensure())).message).toContain("exit code 127");
  });

  test("a kernel's connection is not one that others come to depend on", async ({ dir, provision }) => {
    const config = writeFile(dir, "config", `ControlMaster auto\nControlPath ${dir}/shared`);
    const [first, second] = [
      provision({ launcher: launcher({ config }) }),
      provision({ launcher: launcher({ config }) }),
    ];
    await run(first, "1");
    await run(second, "kept = 7");
    await first.dispose();
    expect(await evaluate(second, "kept")).toBe("7");
  });

  test("the user's agent and screen are forwarded only if `args` says so", ({ dir }) => {
    const config = writeFile(dir, "config", "ForwardAgent yes\nForwardX11 yes");
    const forwarded = (...args: string[]) => {
      const words = ssh("127.0.0.1", { args: ["-G", "-F", config, ...args] }).slice(1);
      return execFileSync("ssh", words, { encoding: "utf8" }).match(/^forward(agent|x11) yes$/gm);
    };
    expect([forwarded(), forwarded("-A")]).toEqual([null, ["forwardagent yes"]]);
  });

  test("a key that is refused fails the start with ssh's words", async ({ provision }) => {
    const { message } = await rejection(provision({ launcher: launcher({ key: "stranger" }) }).ensure());
    expect(message).toMatch(/through `ssh`: .*exit code 255.*Permission denied/s);
  });
});
