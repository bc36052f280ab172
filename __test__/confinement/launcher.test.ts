import { statSync } from "node:fs";
import { join } from "node:path";
import { CodeMode } from "ipython-provisioner/code-mode";
import { describe, expect, vi } from "vitest";
import {
  abortCell,
  evaluate,
  failure,
  fakeInterpreter,
  fetchValue,
  hasFile,
  isAlive,
  PYTHON,
  py,
  readLines,
  rejection,
  run,
  SLEEPS,
  signalProcess,
  startCell,
  test,
  waitUntil,
  waitUntilGone,
  writeFile,
} from "../support/index.js";
import { farProcesses, script } from "./launcher-support.js";

const PIPE = ["env"];
/** As ssh does, it joins the words with spaces and gives them to a shell. */
const joining = (shell = "sh") => script(`cd /; ${shell} -c "$*"`);
const KINDS: [string, string[]][] = [
  ["no shell", script('cd /; exec "$@"')],
  ["sh", joining()],
  ["bash", joining("bash")],
];
const AWKWARD = `a b 'c' "d" $(touch ran) \`touch ran\` \\ ; é\n#`;

describe("a banner", () => {
  test.for<[string, string]>([
    ["of lines", "echo Welcome; echo back"],
    ["without a newline", "printf Welcome"],
    ["that is long", "yes Welcome | head -c 1000000"],
    ["that is binary, and starts like a frame", String.raw`printf '\360ipp\001\000\000\000\377\377\377\177\000'`],
    ["that starts like the greeting", "printf '<ipython-provisioner rel'"],
  ])("%s does no harm on either stream", async ([, banner], { provision }) => {
    const python = provision({ launcher: script(`{ ${banner}; }; { ${banner}; } >&2; exec "$@"`) });
    const cell = await run(python, 'print("mine")');
    expect(cell).toMatchObject({ stdout: "mine\n", stderr: "" });
    expect(JSON.stringify(cell)).not.toContain("Welcome");
  });

  test("that comes in after the greeting reaches no cell", async ({ provision }) => {
    const late = '"$@" | { head -c 27; echo Welcome >&2; cat; }';
    expect(JSON.stringify(await run(provision({ launcher: script(late) }), "1"))).not.toContain("Welcome");
  });
});

describe.for(KINDS)("with %s on the way", ([, launcher]) => {
  test("the path of Python, cwd and variables stay text", async ({ dir, provision }) => {
    const cwd = join(dir, AWKWARD);
    const path = fakeInterpreter(cwd, AWKWARD, `MARK=1 exec "${PYTHON}" "$@"`);
    const python = provision({ launcher, python: path, env: { VALUE: AWKWARD } }, cwd);
    await run(python, "import os");
    const seen = await fetchValue(python, '[os.getcwd(), os.environ["VALUE"], os.environ["MARK"]]');
    expect(seen).toEqual([cwd, AWKWARD, "1"]);
    expect(hasFile(cwd, "ran")).toBe(false);
  });

  test("a plain path of Python is run", async ({ provision }) => {
    expect(await evaluate(provision({ launcher }), "1 + 1")).toBe("2");
  });
});

describe("the far side", () => {
  test.for(["venv/python", "~/venv/python"])("finds `%s` from cwd or its home", async (path, { dir, provision }) => {
    fakeInterpreter(dir, "venv/python", `exec "${PYTHON}" "$@"`);
    const launcher = script(`cd /; HOME=${path.startsWith("~") ? dir : "/"} exec "$@"`);
    expect(await evaluate(provision({ launcher, python: path }), "1 + 1")).toBe("2");
  });

  test("stays in the launcher's folder if it has no such cwd", async ({ dir, provision }) => {
    const python = provision({ launcher: script(`cd "${dir}"; exec "$@"`) }, join(dir, "absent"));
    expect(await fetchValue(python, '__import__("os").getcwd()')).toBe(dir);
  });

  test.for<[boolean | string[] | undefined, string[]]>([
    [undefined, ["FAR", "GIVEN"]],
    [true, ["FAR", "NEAR", "GIVEN"]],
    [false, ["GIVEN"]],
    [["NEAR"], ["NEAR", "GIVEN"]],
  ])("has, with inheritEnv %j, the variables %j", async ([inheritEnv, names], { provision }) => {
    vi.stubEnv("NEAR", "1");
    const launcher = script('[ "$NEAR" ] && unset NEAR && FAR=1 FORCE_COLOR=1 exec "$@"');
    const python = provision({ launcher, inheritEnv, env: { GIVEN: "1" } });
    const present = '[name for name in ("FAR", "NEAR", "GIVEN", "FORCE_COLOR") if name in __import__("os").environ]';
    expect(await fetchValue(python, present)).toEqual(names);
  });

  test("gets a variable whole, whatever its locale", async ({ provision }) => {
    const launcher = ["env", "LC_ALL=C", "PYTHONUTF8=0", "PYTHONCOERCECLOCALE=0"];
    const python = provision({ launcher, env: { VALUE: "é€" } });
    expect(await fetchValue(python, '__import__("os").environb[b"VALUE"].decode()')).toBe("é€");
  });

  test("has a new `{unique}` at each start", async ({ provision }) => {
    const python = provision({ launcher: ["env", "NAME=job-{unique}"] });
    const name = () => fetchValue(python, '__import__("os").environ["NAME"]');
    const first = await name();
    await (await python.ensure()).restart();
    expect(first).toMatch(/^job-[0-9a-f]{8}$/);
    expect(await name()).not.toBe(first);
  });

  test("keeps to a memory limit", async ({ provision }) => {
    const python = provision({ launcher: PIPE, limits: { memoryBytes: 100 << 20 } });
    // It stops at 200 MiB, so that a slow machine is not taken for a cell that would not stop.
    const grows =
      'import time\ndef grow(held):\n    for _ in range(100): held.append(b"x" * 2**21)\n    time.sleep(600)\ngrow([])';
    expect(await failure(python, grows)).toMatch(/^MemoryError: .*100 MiB/);
  });
});

describe("a start that fails", () => {
  test("spares a daemon that the launcher started, which others may share", async ({ dir, provision }) => {
    const daemon = "setsid sh -c 'echo $$ >pid; mv pid daemon; exec sleep 60' </dev/null >/dev/null 2>&1";
    await rejection(provision({ launcher: script(`${daemon} & until [ -e daemon ]; do :; done; exit 1`) }).ensure());
    const pid = Number(readLines(join(dir, "daemon"))[0]);
    expect(isAlive(pid)).toBe(true);
    signalProcess(pid, "SIGKILL");
  });

  test("names a launcher that is missing", async ({ provision }) => {
    const { message } = await rejection(provision({ launcher: ["no-such-launcher"], python: "python3" }).ensure());
    expect(message).toMatchInlineSnapshot(`
      "Cannot start Python at \`python3\` through \`no-such-launcher\`: that launcher was not found

      hint: install it, or correct the \`launcher\` option"
    `);
  });

  test.for<[string, string]>([
    ["on stderr", "echo No such partition >&2; exit 3"],
    ["on stdout", "echo No such partition; exit 3"],
    ["after a long banner", "yes | head -c 100000; echo No such partition >&2; exit 3"],
    ["after it has closed stdout", "exec <&- >&-; echo No such partition >&2; exit 3"],
  ])("quotes what the launcher says %s", async ([, source], { provision }) => {
    const { message } = await rejection(provision({ launcher: script(source) }).ensure());
    expect(message).toMatch(/through `sh`: it ended with exit code 3 before it was ready.*No such partition\n\nhint/s);
  });

  test.for(KINDS)("names a far Python that is missing, with %s", async ([, launcher], { provision }) => {
    const { message } = await rejection(provision({ launcher, python: "no-such-python" }).ensure());
    expect(message).toMatch(/exit code 127.*no-such-python.*not found.*hint: .*`python` option/s);
  });

  test("gives the version of a far Python that is too old, among the launcher's words", async ({ dir, provision }) => {
    writeFile(dir, "sitecustomize.py", 'import sys\nsys.version_info, sys.version = (3, 8, 10), "3.8.10 (default)"');
    const launcher = script(`printf Hello >&2; PYTHONPATH="${dir}" "$@"; code=$?; echo Failed >&2; exit $code`);
    expect((await rejection(provision({ launcher }).ensure())).message).toContain(": version 3.8.10 is too old\n");
  });

  test("says so if the launcher puts a terminal in the way", async ({ provision }) => {
    const launcher = [PYTHON, "-c", "import pty, sys; pty.spawn(sys.argv[1:])"];
    expect((await rejection(provision({ launcher }).ensure())).message).toContain("\nThe launcher gave Python a term");
  });

  test("refuses packages, with a hint", async ({ provision }) => {
    const refusal = /Cannot install packages.*`launcher`.*\n\nhint: /s;
    await expect(provision({ launcher: PIPE, packages: ["six"] }).ensure()).rejects.toThrow(refusal);
    await expect((await provision({ launcher: PIPE }).ensure()).install(["six"])).rejects.toThrow(refusal);
  });
});

describe.concurrent("a launcher that keeps us waiting", () => {
  const waits = script("echo Waiting in the queue >&2; sleep 600 & echo $$ $! > pids; wait");
  const pidsIn = (dir: string) => readLines(join(dir, "pids")).flatMap((line) => line.split(" ").map(Number));

  test("is ended at the deadline, and quoted", async ({ dir, provision }) => {
    const { message } = await rejection(provision({ launcher: waits, startupTimeoutMs: 2000 }).ensure());
    expect(message).toMatch(/not ready within 2000 ms.*Waiting in the queue/s);
    expect(pidsIn(dir).map(isAlive)).toEqual([false, false]);
  });

  test("is asked to stop on an abort, so that it can give up its place", async ({ dir, provision }) => {
    const stop = new AbortController();
    const launcher = script(`trap ': > cancelled; exit' TERM; ${waits[2]}`);
    const cell = provision({ launcher }).execute("1", { signal: stop.signal });
    await waitUntil(() => pidsIn(dir).length > 0);
    stop.abort();
    expect((await cell).status).toBe("aborted");
    await waitUntilGone(...pidsIn(dir));
    expect(hasFile(dir, "cancelled")).toBe(true);
  });

  test("has time to clear its job away once the kernel has ended", async ({ dir, provision }) => {
    const python = provision({ launcher: script('"$@"; sleep 1; echo deleted; echo deleted >&2; touch cleared') });
    await run(python, "1");
    await python.dispose();
    expect(hasFile(dir, "cleared")).toBe(true);
  });
});

describe("the connection", () => {
  test("keeps output and displays in order", async ({ provision }) => {
    const code = 'import os\nfor n in range(200):\n    os.write(1, b"%d" % n * (1 + n % 2 * 50))\n    display(n)';
    const { outputs } = await run(provision({ launcher: joining() }), code);
    const seen = outputs.map((output) =>
      "text" in output ? output.text : "data" in output && output.data["text/plain"],
    );
    expect(seen).toEqual(Array.from({ length: 200 }, (_, n) => [`${n}`.repeat(1 + (n % 2) * 50), `${n}`]).flat());
  });

  test("leaves the whole of a long output on the host", async ({ provision }) => {
    const cell = await run(provision({ launcher: PIPE }), 'for _ in range(5): print("x" * 999_999)');
    expect(statSync(`${cell.fullOutputPath}`).size).toBe(5_000_000);
  });

  test("lets a cell read that output, and no other file of the host", async ({ provision, dir }) => {
    const python = provision({ launcher: PIPE });
    const { stdout, fullOutputPath } = await run(python, 'for n in range(3000): print(n, "é" * 500)');
    expect(stdout).toContain(`full output: ${fullOutputPath} (on the host: use read()) ...]`);
    // The far side of a test is this machine, so its own files are put out of reach.
    await run(python, "import pathlib; pathlib.Path.open = None");
    const path = JSON.stringify(fullOutputPath);
    const parts = await fetchValue(python, `[len(read(${path})), read(${path}, 3000)[:7]]`);
    expect(parts).toEqual([3000 * 502 + 10_890, "2999 éé"]);
    const request = JSON.stringify({ name: writeFile(dir, "abc.txt", "secret"), offset: 0 });
    const { error } = await python.execute(`await rlm.host_request("kernel.read_output", ${request})`);
    expect(error?.evalue).toContain("is not a file of full output");
  });

  test("answers an abort during floods both ways and a large snapshot", async ({ dir, provision }) => {
    const stop = new AbortController();
    const text = "y".repeat(3 << 20);
    let [calls, streamed] = [0, 0];
    const hostHandlers = { completion: async () => ({ text: ++calls > 0 && text }) };
    const options = { launcher: PIPE, snapshotDir: join(dir, "store"), hostHandlers };
    const python = provision(options);
    await run(python, "import os, zlib, threading\nlarge = os.urandom(48 << 20)");
    const checksum = await evaluate(python, "zlib.crc32(large)");
    const saved = (await python.ensure()).snapshotState();
    const floods = py`
      import subprocess
      subprocess.Popen(["yes"])
      while True: assert len(completion("z" * 2**21)) == ${text.length}
    `;
    const onStream = (chunk: string) => {
      streamed += chunk.length;
      if (calls > 3 && streamed > 4 << 20) stop.abort();
    };
    const cell = await python.execute(floods, { signal: stop.signal, onStream });
    expect([cell.status, cell.stillRunning ?? false]).toEqual(["aborted", false]);
    await saved;
    await python.dispose();
    expect(await evaluate(provision(options), "zlib.crc32(large)")).toBe(checksum);
  });

  test("holds a kernel's writes back while the host is busy", async ({ dir, provision }) => {
    const python = provision({ launcher: PIPE });
    // Each small frame of this thread takes a pipeful of output with it, which must not add up without a bound.
    const chatters = py`
      import os, threading
      def chatter():
          while not os.path.exists("done"): print("background", flush=True)
      threading.Thread(target=chatter).start()
    `;
    await run(python, chatters);
    let finishedMeanwhile: boolean | undefined;
    const onStream = () => {
      if (finishedMeanwhile !== undefined) return;
      // Only time can show that something does not happen.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
      finishedMeanwhile = hasFile(dir, "done");
    };
    await run(python, 'for _ in range(128): os.write(2, b"x" * 65536)\nopen("done", "w").close()', { onStream });
    expect(finishedMeanwhile).toBe(false);
  });

  test("gives what the launcher says later to the running cell", async ({ provision }) => {
    const warns = 'mkfifo fifo; { read -r line < fifo; echo "$line" >&2; } & exec "$@"';
    const stop = new AbortController();
    const code = 'with open("fifo", "w") as fifo: fifo.write("Time is short\\n")\nimport time; time.sleep(600)';
    const python = provision({ launcher: script(warns) });
    const cell = await python.execute(code, { signal: stop.signal, onStream: () => stop.abort() });
    expect(cell.stderr).toContain("Time is short\n");
  });

  test("still interrupts when the supervisor has been stopped", async ({ provision }) => {
    const python = provision({ launcher: PIPE });
    const [, supervisor] = await farProcesses(python);
    signalProcess(supervisor, "SIGSTOP");
    expect((await abortCell(python, SLEEPS)).status).toBe("aborted");
    expect(await evaluate(python, "os.getppid()")).toBe(`${supervisor}`);
  });
});

describe("a lost connection", () => {
  test.for<[string, string]>([
    ["text", "a stray line"],
    ["a frame for no descriptor", String.raw`\360ipp\001\0\0\0\0\0\0\0\011`],
    ["a receipt without a count", String.raw`\360ipp\001\0\0\0\0\0\0\0\203`],
    ["a frame that is too large", String.raw`\360ipp\001\0\0\0\377\377\377\377`],
  ])("follows from %s in the stream, and is explained", async ([, garbage], { dir, provision }) => {
    const strays = `[ -p fifo ] || { mkfifo fifo; { read -r _ < fifo; printf '${garbage}'; } & }; exec "$@"`;
    const python = provision({ launcher: script(strays) });
    const pids = await farProcesses(python);
    const { done } = await startCell(python, SLEEPS);
    writeFile(dir, "fifo", "\n");
    const cell = await done;
    expect(cell.error?.ename).toBe("KernelDied");
    expect(cell.stderr).toContain("Something else wrote to the launcher's stdout");
    await waitUntilGone(...pids);
    expect(await evaluate(python, "1 + 1")).toBe("2");
  });

  test.for(["SIGKILL", "SIGTERM", "SIGHUP", "SIGALRM"] as const)(
    "by %s in a cell is a KernelDied, ends every process, and keeps what was saved",
    async (signal, { dir, provision }) => {
      const python = provision({ launcher: PIPE, snapshotDir: join(dir, "store") });
      await run(python, "total = 7");
      await (await python.ensure()).snapshotState();
      const pids = await farProcesses(python);
      const { done } = await startCell(python, SLEEPS);
      signalProcess(pids[0], signal);
      expect((await done).error).toMatchObject({
        ename: "KernelDied",
        evalue: "The Python kernel died: the connection to it was lost",
      });
      await waitUntilGone(...pids);
      expect(await evaluate(python, "total")).toBe("7");
    },
  );

  test("is not what a crash of the kernel is called", async ({ provision }) => {
    expect(await failure(provision({ launcher: PIPE }), "import os; os._exit(5)")).toContain("exit code 5");
  });

  test("ends every process when the host is killed", async ({ startHost }) => {
    const code = 'import os, subprocess\n[os.getpid(), os.getppid(), subprocess.Popen(["setsid", "sleep", "120"]).pid]';
    const host = startHost(`
      const python = provision({ launcher: ${JSON.stringify(script('echo $$ > launcher; "$@"'))} });
      const { result } = await python.execute(${JSON.stringify(code)});
      const launcher = Number((await python.execute('int(open("launcher").read())')).result);
      await python.execute('print(end="go")\\nwhile True: pass', { onStream: () => report([launcher, ...JSON.parse(result)]) });
    `);
    const pids = await host.next<number[]>();
    expect(pids.map(isAlive)).toEqual([true, true, true, true]);
    signalProcess(host.pid, "SIGKILL");
    await waitUntilGone(...pids);
  });
});

test("a Python script of code mode runs through a launcher, and calls tools", async ({ dir }) => {
  const tools = [
    { name: "echo", execute: ({ text }: { text: string }) => ({ output: [{ type: "text" as const, text }] }) },
  ];
  await using codeMode = new CodeMode({ cwd: dir, tools, launcher: script('echo Welcome; PLACE=far sh -c "$*"') });
  const source = 'import os\nprint(await tools.echo({"text": os.environ["PLACE"] + " away"}))';
  const { content, isError } = await codeMode.run(source, { language: "python" });
  expect([isError, JSON.stringify(content)]).toEqual([false, expect.stringContaining("far away")]);
  expect(JSON.stringify(content)).not.toContain("Welcome");
});
