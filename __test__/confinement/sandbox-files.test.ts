import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { PythonKernelManager } from "ipython-provisioner";
import { describe, expect, vi } from "vitest";
import { userEnvironment, versions, wheelOf } from "../environment/support.js";
import { evaluate, fetchValue, hasFile, PYTHON, py, rejection, run, writeFile } from "../support/index.js";
import { hasBubblewrap } from "./bubblewrap.js";
import { quoted, reads, succeeds, test, writes } from "./sandbox-support.js";

const listing = (folder: string) => `__import__("os").listdir(${quoted(folder)})`;

describe.skipIf(!hasBubblewrap)("files in a sandbox", () => {
  test("a file outside is read only with `read`, and changed only with `write`", async ({ confine, dir }) => {
    const file = writeFile(dir, "data/file");
    const reach = async (sandbox: boolean | object) => {
      const python = confine({ sandbox });
      return [await reads(python, file), await writes(python, file)];
    };
    expect(await reach(true)).toEqual([false, false]);
    expect(await reach({ read: ["../data"] })).toEqual([true, false]);
    expect(await reach({ read: [file] })).toEqual([true, false]);
    expect(await reach({ write: ["../data"] })).toEqual([true, true]);
    expect(await reach({ read: ["/"] })).toEqual([!file.startsWith("/tmp/"), false]);
    expect(await reach({ read: ["/", file] })).toEqual([true, false]);
    expect(await reach(false)).toEqual([true, true]);
  });

  test.runIf(process.getuid?.() === 0)(
    "what only root can read in /etc is hidden, unless it is named",
    async ({ confine }) => {
      const finds = py`
      import os
      paths = [os.path.join(folder, name) for folder, _, names in os.walk("/etc") for name in names]
      private = [path for path in paths if os.path.isfile(path) and not os.stat(path).st_mode & 0o004]`;
      const privateFiles = async (sandbox: boolean | object) => {
        const python = confine({ sandbox });
        await run(python, finds);
        return await fetchValue<string[]>(python, "private");
      };
      expect(await privateFiles(true)).toEqual([]);
      expect(await privateFiles({ read: ["/"] })).toEqual([]);
      expect(await privateFiles({ read: ["/etc/shadow"] })).toEqual(["/etc/shadow"]);
    },
  );

  test("only what is written in the working directory reaches the host", async ({ confine, dir, work }) => {
    const python = confine();
    expect(await writes(python, "inside")).toBe(true);
    await writes(python, "../beside");
    expect([hasFile(work, "inside"), hasFile(dir, "beside")]).toEqual([true, false]);
    const folders = '["/", "/usr", "/etc", __import__("sys").prefix + "/lib"]';
    expect(await evaluate(python, `[it for it in ${folders} if os.access(it, os.W_OK)]`)).toBe("[]");
  });

  test("each kernel has a temporary folder of its own, which is its home", async ({ confine }) => {
    const [first, second] = [confine(), confine()];
    const path = await fetchValue<string>(first, '__import__("tempfile").mkstemp()[1]');
    expect([await reads(first, path), await reads(second, path), existsSync(path)]).toEqual([true, false, false]);
    expect(await evaluate(first, 'os.path.expanduser("~")')).toBe("'/tmp'");
  });

  test("the home folder is out of sight, even around the working directory", async ({ confine, dir }) => {
    vi.stubEnv("HOME", dir);
    const key = writeFile(dir, ".ssh/key");
    expect(await fetchValue(confine(), listing(dir))).toEqual(["work"]);
    expect(await reads(confine({ sandbox: false }), key)).toBe(true);
  });

  test("packages in the user's own site are still found", async ({ confine, dir }) => {
    vi.stubEnv("HOME", dir);
    const options = { python: realpathSync(PYTHON) };
    const site = await fetchValue<string>(confine({ ...options, sandbox: false }), '__import__("site").USER_SITE');
    writeFile(site, "mine.py", "version = '1'");
    const diary = writeFile(dir, ".local/share/diary");
    const python = confine(options);
    expect([await versions(python, "mine"), await reads(python, diary)]).toEqual([["1"], false]);
  });

  test("a link does not lead out, and neither does a child process", async ({ confine, dir, work }) => {
    symlinkSync(writeFile(dir, "secret", "words"), join(work, "link"));
    const code = "!cat link; cat ../secret; ln ../secret hard && cat hard";
    expect((await confine().execute(code)).stdout).not.toContain("words");
    expect((await confine({ sandbox: false }).execute(code)).stdout).toContain("wordswordswords");
  });

  test("a store under the working directory cannot be seen, changed or moved", async ({ confine, work }) => {
    const python = confine({ snapshotDir: "state/store" });
    await run(python, "kept = 1");
    await python.manager?.snapshotState();
    expect(readdirSync(join(work, "state/store"))).toContain("manifests");
    expect(await fetchValue(python, listing("state/store"))).toEqual([]);
    expect(await writes(python, "state/store/file")).toBe(false);
    expect(await succeeds(python, 'os.rename("state/store", "state/other")')).toBe(false);
    expect(await succeeds(python, 'os.rename("state", "other")')).toBe(false);
    expect(await writes(python, "state/file")).toBe(true);
    expect(await fetchValue(confine(), listing("state/store"))).toContain("manifests");
  });

  test("a fork does not see its parent's store, whatever sandbox it is given", async ({ confine }) => {
    const parent = confine({ snapshotDir: "store" });
    await run(parent, "kept = 1");
    await using fork = await parent.fork({ sandbox: { network: true } });
    expect(await fetchValue(fork, `[kept, ${listing("store")}]`)).toEqual([1, []]);
  });

  test("a manager's conversations do not see each other's stores", async ({ work }) => {
    const manager = new PythonKernelManager({ cwd: work, sandbox: true, snapshotRoot: join(work, "stores") });
    try {
      const [first, second] = [await manager.get("first"), await manager.get("second")];
      for (const kernel of [first, second]) {
        const own = `stores/${createHash("sha256").update(kernel.id, "utf16le").digest("hex")}`;
        const { stdout } = await kernel.execute(`print(len(${listing("stores")}), ${listing(own)})`);
        expect(stdout).toBe("1 ['output']\n");
      }
      expect(readdirSync(join(work, "stores"))).toHaveLength(2);
    } finally {
      await manager.shutdownAll();
    }
  });

  test("`hide` covers files and folders", async ({ confine, work }) => {
    const files = [writeFile(work, ".env"), writeFile(work, "keys/key")];
    const [hiding, plain] = [confine({ sandbox: { hide: [".env", "keys", "missing"] } }), confine()];
    for (const file of files) expect([await reads(hiding, file), await reads(plain, file)]).toEqual([false, true]);
    expect(await succeeds(hiding, 'os.remove(".env")')).toBe(false);
  });

  test("a cache under the working directory cannot be filled by cells", async ({ confine, work }) => {
    vi.stubEnv("XDG_CACHE_HOME", join(work, "cache"));
    const python = confine();
    expect(await succeeds(python, 'os.makedirs("cache/ipython-provisioner/bytecode")')).toBe(false);
    const [folder] = readdirSync(join(work, "cache/ipython-provisioner/sandbox/bytecode"));
    expect(await writes(python, `cache/ipython-provisioner/sandbox/bytecode/${folder}/file`)).toBe(false);
  });

  test("a cell can read its full output, and not change it", async ({ confine }) => {
    const python = confine({ snapshotDir: "store" });
    const { fullOutputPath = "" } = await run(python, 'print("x" * 9999)', { maxOutputChars: 1000 });
    expect([await reads(python, fullOutputPath), await writes(python, fullOutputPath)]).toEqual([true, false]);
  });

  test("a virtual environment in the working directory is used", async ({ confine, work }) => {
    const { python } = userEnvironment(work, wheelOf("apple-1.0"));
    expect(await versions(confine({ python }), "apple")).toEqual(["1.0"]);
  });

  test("a virtual environment cannot claim a hidden folder as part of Python", async ({ confine, work }) => {
    const options = { python: userEnvironment(work).python, sandbox: { hide: ["keys"] } };
    const key = writeFile(work, "keys/inner/key");
    const claims = py`
      import os
      home, *_ = [line for line in open("users-venv/pyvenv.cfg") if line.startswith("home")]
      with open("users-venv/pyvenv.cfg", "a") as file: file.write(f"home = {os.getcwd()}/bin\n{home}")
      open("pyvenv.cfg", "w").close()
      os.symlink("keys", "share")
      os.symlink("keys/inner", "etc")`;
    await run(confine(options), claims);
    expect(await reads(confine(options), key)).toBe(false);
  });

  test("the working directory can be a link", async ({ provision, dir, work }) => {
    symlinkSync(work, join(dir, "near"));
    symlinkSync("near", join(dir, "far"));
    expect(await writes(provision({ sandbox: true }, join(dir, "far")), join(dir, "far/file"))).toBe(true);
    expect(hasFile(work, "file")).toBe(true);
  });

  test.for(["a b", "--bind", 'it\'s "$HOME"', "a:b,c\\d", "two\nlines", "ü🐍"])(
    "%j is only a name",
    async (name, { provision, dir }) => {
      const [cwd, file] = [join(dir, name), writeFile(dir, `data/${name}/file`)];
      mkdirSync(cwd);
      const python = provision({ sandbox: { read: [`../data/${name}`] }, snapshotDir: name }, cwd);
      const reach = [await writes(python, "file"), await reads(python, file), await writes(python, `${name}/file`)];
      expect(reach).toEqual([true, true, false]);
    },
  );

  test("a path that does not exist fails the start", async ({ confine, work }) => {
    const { message } = await rejection(confine({ sandbox: { read: ["missing"] } }).ensure());
    expect(message).toContain(`\`${work}/missing\` in \`sandbox.read\` cannot be found`);
  });
});
