import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { CodeMode } from "ipython-provisioner/code-mode";
import { describe, expect, vi } from "vitest";
import { command } from "../cli/support.js";
import { versions, WHEELS, wheelOf } from "../environment/support.js";
import {
  abortCell,
  evaluate,
  failure,
  fakeInterpreter,
  hasFile,
  py,
  rejection,
  run,
  SLEEPS,
  signalProcess,
  waitUntilGone,
  writeFile,
} from "../support/index.js";
import { hasBubblewrap } from "./bubblewrap.js";
import { test } from "./sandbox-support.js";

/** By the host's numbers. */
function childrenOf(pid: number | undefined): number[] {
  return readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).map(Number);
}

describe.skipIf(!hasBubblewrap)("a sandboxed kernel", () => {
  test("streams, calls the host and is interrupted", async ({ confine }) => {
    const python = confine({ tools: { double: async ({ n }) => 2 * Number(n) } });
    await run(python, "kept = tool.double(n=21)");
    expect((await abortCell(python, SLEEPS)).status).toBe("aborted");
    expect(await evaluate(python, "kept")).toBe("42");
  });

  test("undoes, survives a crash, forks and resumes", async ({ confine }) => {
    const options = { snapshotDir: "store", history: true };
    const python = confine(options);
    await run(python, "rows = [1]");
    await run(python, "rows.append(2)");
    await python.manager?.undo();
    expect(await failure(python, '__import__("os")._exit(3)')).toMatch(/^KernelDied.*exit code 3/);
    await using fork = await python.fork();
    await python.dispose();
    expect([await evaluate(fork, "rows"), await evaluate(confine(options), "rows")]).toEqual(["[1]", "[1]"]);
  });

  test("ends with its host, and so do its children", async ({ startHost }) => {
    const host = startHost(`
      const python = provision({ sandbox: true });
      await python.execute('import subprocess; subprocess.Popen(["sleep", "120"], start_new_session=True)');
      report(python.manager.pid);
      setInterval(() => {}, 1000);`);
    const kernel = await host.next<number>();
    const children = childrenOf(kernel);
    expect(children).toHaveLength(1);
    signalProcess(host.pid, "SIGKILL");
    await waitUntilGone(kernel, ...children);
  });

  test("gets packages by name with no network, and cannot change them", async ({ confine }) => {
    const python = confine({ packages: ["berry"] });
    await run(python, "%pip install jam 'apple<2'");
    expect(await versions(python, "berry", "jam", "apple")).toEqual(["1.0", "1.0", "1.0"]);
    expect((await run(python, "!jam")).stdout).toBe("jam 1.0\n");
    expect(await failure(python, 'open(__import__("jam").__file__, "w")')).toContain("Read-only file system");
  });

  test("gets a wheel by its path or address only from the host", async ({ confine, index }) => {
    const [python, wheel] = [confine(), wheelOf("cherry-1.0")];
    const address = wheel.replace(WHEELS, index.url);
    for (const text of [wheel, address, `cherry @ ${address}`, "cherry.tgz", "cherry.whl[a]", "$HOME"]) {
      const ask = `from _ipython_provisioner.core.host_calls import request\nrequest("kernel.install", {"requirements": ["${text}"]})`;
      expect(await failure(python, ask)).toContain("may ask only for packages by name");
    }
    expect(index.requests).toEqual([]);
    await python.manager?.install([wheel]);
    expect(await versions(python, "cherry")).toEqual(["1.0"]);
  });

  test("has no source package built", async ({ confine, dir }) => {
    const settings = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]';
    writeFile(dir, "source-1.0/pyproject.toml", settings);
    writeFile(dir, "source-1.0/backend.py", `open("${dir}/built", "w")`);
    execFileSync("tar", ["czf", join(WHEELS, "source-1.0.tar.gz"), "source-1.0"], { cwd: dir });
    vi.stubEnv("UV_FIND_LINKS", WHEELS);
    vi.stubEnv("PIP_NO_INDEX", "1");
    const kernel = await confine().ensure();
    await failure(kernel, "%pip install source");
    for (const path of [join(WHEELS, "source-1.0.tar.gz"), join(dir, "source-1.0")]) {
      await rejection(kernel.install([path]));
    }
    expect(hasFile(dir, "built")).toBe(false);
    await failure(confine({ sandbox: false }), "%pip install source");
    expect(hasFile(dir, "built")).toBe(true);
  });

  test("is what the command line's flags describe", async ({ dir, work }) => {
    const script = py`
      import os
      print([os.access("../" + name, os.R_OK) + os.access("../" + name, os.W_OK) for name in ("a", "b", "c")])`;
    for (const name of ["a", "b", "c"]) writeFile(dir, name);
    writeFile(dir, "script.py", script);
    const flags = ["--cwd", work, "--sandbox", "--read", "b", "--write", "c", "--network"];
    expect(await command(dir, ["run", ...flags, "script.py"])).toEqual({
      status: 0,
      stdout: "[0, 1, 2]\n",
      stderr: "",
    });
  });
});

describe.skipIf(!hasBubblewrap)("a Python script of code mode", () => {
  test("is confined, and its journal is out of sight", async ({ dir, work }) => {
    const secret = writeFile(dir, "secret", "words");
    const script = py`
      import os
      def opens(path, mode):
          try: open(path, mode).close()
          except OSError: return False
          return True
      names = ["journal" + ending for ending in ("", "-wal", "-shm", "-journal")]
      print(opens("${secret}", "rb"), [name for name in names if opens(name, "rb")][:1], opens(names[3], "ab"))`;
    const seen = async (sandbox: boolean) => {
      await using mode = new CodeMode({ cwd: work, journal: join(work, "journal"), sandbox });
      return JSON.stringify((await mode.run(script, { language: "python", runId: `${sandbox}` })).content);
    };
    expect(await seen(true)).toContain("False [] False");
    expect(await seen(false)).toContain("True ['journal'] True");
  });

  test("cannot fill a cache that did not exist yet", async ({ work }) => {
    vi.stubEnv("XDG_CACHE_HOME", join(work, "cache"));
    await using mode = new CodeMode({ cwd: work, sandbox: true });
    const script = 'import os; os.makedirs("cache/ipython-provisioner/bytecode")';
    expect(JSON.stringify((await mode.run(script, { language: "python" })).content)).toContain("Read-only file system");
  });
});

describe.runIf(process.platform === "linux")("a sandbox that cannot be had", () => {
  test.for([
    [undefined, /was not found on PATH\n\nhint: install bubblewrap/],
    ["echo bwrap: No permissions >&2; exit 1", /bwrap: No permissions\n\nhint: .*user namespaces/],
    [`echo "bwrap: Can't mount proc on /newroot/proc" >&2; exit 1`, /\nhint: this container .*systempaths=unconfined/],
    [`echo "bwrap: Can't chdir to /data: Permission denied" >&2; exit 1`, /\nhint: check that this user can reach/],
  ] as const)("gives the remedy, and runs nothing: %s", async ([script, remedy], { confine, dir, work }) => {
    if (script) fakeInterpreter(dir, "bin/bwrap", script);
    vi.stubEnv("PATH", join(dir, "bin"));
    const code = 'open("ran", "w")';
    expect((await rejection(confine({ bootstrapCode: code }).execute(code))).message).toMatch(remedy);
    await using mode = new CodeMode({ cwd: work, sandbox: true });
    const outcome = await mode.run(code, { language: "python" }).then(
      ({ content }) => content.map((block) => (block.type === "text" ? block.text : "")).join("\n"),
      (error) => error.message,
    );
    expect(outcome).toMatch(remedy);
    expect(readdirSync(work)).toEqual([]);
  });

  test.runIf(hasBubblewrap).for(["cwd", "write"])(
    "says so if its %s is all of `/`",
    async (key, { provision, work }) => {
      const python = key === "cwd" ? provision({ sandbox: true }, "/") : provision({ sandbox: { write: ["/"] } }, work);
      expect((await rejection(python.ensure())).message).toMatch(
        /cells could change `\/`, and so replace bubblewrap at `.*`\n\nhint: give the kernel a folder of its own as `cwd`/,
      );
    },
  );
});

test.for([
  [{ sandbox: { netwrok: true } }, "netwrok"],
  [{ sandbox: "yes" }, "sandbox"],
  [{ sandbox: true, launcher: ["env"] }, "launcher"],
  [{ limits: { memoryBytes: 512 } }, "memoryBytes"],
] as [object, string][])("the options %j are refused", ([options, word], { provision }) => {
  expect(() => provision(options)).toThrow(word);
});

test.for([
  ["--read=x", "`--read` widens a sandbox, and there is none"],
  ["--network", "`--network` widens a sandbox, and there is none"],
  ["--sandbox=false", "`--sandbox` takes no value"],
  ["--memory-limit=512", "`--memory-limit` must be a size of 16M or more, but got `512`"],
] as const)("the flag %s is refused", async ([flag, message], { dir }) => {
  expect(await command(dir, ["doctor", flag])).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
});
