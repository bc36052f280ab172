import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, vi } from "vitest";
import {
  copyTree,
  evaluate,
  fakeInterpreter,
  fetchValue,
  IS_WINDOWS,
  readLines,
  rejection,
  removeDir,
  run,
  waitUntil,
  waitUntilGone,
  writeFile,
} from "../support/index.js";
import { ELSEWHERE, HERE, test, UV, unspaced, userEnvironment, versions, WHEELS, wheelOf } from "./support.js";

/** The real uv behind a script that notes its own name in `used`. */
const notedUv = (dir: string, name: string) =>
  fakeInterpreter(dir, name, `echo ${name} >> "${dir}/used"\nexec "${UV}" "$@"`);

describe("finding uv", () => {
  const places = ["chosen/uv", "path/uv", ".local/bin/uv", ".cargo/bin/uv"];

  test.for(places)("%s comes before the places that follow it", async (place, { provision, dir }) => {
    for (const name of places.slice(places.indexOf(place))) notedUv(dir, name);
    const uvPath = place === "chosen/uv" ? place : undefined;
    await provision({ packages: ["berry"], uvPath, env: { PATH: `${dir}/path`, HOME: dir } }).ensure();
    expect(new Set(readLines(join(dir, "used")))).toEqual(new Set([place]));
  });

  test("a uvPath that leads nowhere is named", async ({ provision }) => {
    const error = await rejection(provision({ packages: ["berry"], uvPath: "tools/uv" }).ensure());
    expect(error.message).toContain("`uvPath` is `tools/uv`, and there is no such program");
  });

  const OLD_UV = `[ "$1" = --version ] && echo "uv 0.4.30" && exit\nexit 2`;

  test.for([
    ["is too old", OLD_UV],
    ["does not run", "exit 127"],
  ])("one that %s is passed over", async ([, script = ""], { provision, dir }) => {
    fakeInterpreter(dir, "first/uv", script);
    notedUv(dir, "second/uv");
    const python = provision({ packages: ["berry"], env: { PATH: `${dir}/first:${dir}/second`, HOME: dir } });
    expect(await versions(python, "berry")).toEqual(["1.0"]);
  });

  test("a uvPath that is too old is refused by its version", async ({ provision, dir }) => {
    const error = await rejection(
      provision({ packages: ["berry"], uvPath: fakeInterpreter(dir, "uv", OLD_UV) }).ensure(),
    );
    expect(error.message).toContain("which is version 0.4.30, and installs need 0.5 or later");
  });

  test("a kernel that asks for no packages never runs uv", async ({ provision, dir }) => {
    await run(provision({ packages: [], uvPath: notedUv(dir, "uv") }), "1");
    expect(readLines(join(dir, "used"))).toEqual([]);
  });

  test("with no uv and no way to fetch it, an install says so and harms nothing", async ({ provision, dir }) => {
    const user = userEnvironment(dir);
    const before = user.files();
    // Stands for a distribution's Python that comes without pip and without a working venv.
    const python = fakeInterpreter(dir, "python", `[ "$1 $2" = "-m venv" ] && exit 1\nexec "${user.python}" "$@"`);
    vi.stubEnv("XDG_CACHE_HOME", dir);
    const kernel = await provision({ python, env: { PATH: dir, HOME: dir } }).ensure();
    await run(kernel, "total = 7");
    const { message } = await rejection(kernel.install(["berry"]));
    expect(message).toMatch(/uv was not found, and pip could not install it\.\n.*No module named pip/s);
    expect(message).toMatch(/\nhint: install uv and put it on PATH, or set `uvPath` to one that runs$/);
    expect([await evaluate(kernel, "total"), user.files()]).toEqual(["7", before]);
  });

  test("an abort ends uv and what it has started", async ({ provision, dir }) => {
    const uvPath = fakeInterpreter(dir, "uv", "sleep 120 &\nprintf '%s\\n' $$ $! > pids\nwait");
    const stop = new AbortController();
    const failed = rejection(provision({ packages: ["berry"], uvPath }).ensure(undefined, stop.signal));
    await waitUntil(() => readLines(join(dir, "pids")).length === 2);
    stop.abort();
    expect((await failed).name).toBe("AbortError");
    await waitUntilGone(...readLines(join(dir, "pids")).map(Number));
  });
});

describe("the user's settings", () => {
  test.for<[string, (url: string) => Record<string, string>]>([
    ["UV_INDEX_URL", (url) => ({ UV_INDEX_URL: url })],
    ["PIP_INDEX_URL", (url) => ({ PIP_INDEX_URL: url })],
    ["PIP_EXTRA_INDEX_URL", (url) => ({ PIP_INDEX_URL: `${url}/empty`, PIP_EXTRA_INDEX_URL: url })],
    ["uv's index over pip's", (url) => ({ UV_INDEX_URL: url, PIP_INDEX_URL: `${url}/empty` })],
  ])("%s is honoured, though the kernel inherits nothing", async ([, settings], { provision, index }) => {
    vi.stubEnv("UV_DEFAULT_INDEX", undefined);
    for (const [name, value] of Object.entries(settings(index.url))) vi.stubEnv(name, value);
    const python = provision({ inheritEnv: false });
    await run(python, "%pip install berry");
    expect(index.requests).toContain("berry-1.0-py3-none-any.whl");
    expect(await fetchValue(python, '[name for name in __import__("os").environ if "INDEX" in name]')).toEqual([]);
  });

  test.for<Record<string, string>>([
    { UV_VENV_SEED: "1" },
    { UV_VENV_CLEAR: "1" },
    { UV_WORKING_DIR: "/no/such/folder" },
    { PIP_FIND_LINKS: "/no/such/folder" },
  ])("%j does not break a start", async (env, { provision, dir }) => {
    vi.stubEnv("XDG_CACHE_HOME", dir);
    expect(await versions(provision({ packages: ["berry"], env }), "berry")).toEqual(["1.0"]);
  });

  test("what a project sets for its own lock files and deployments is overruled", async ({ provision, dir }) => {
    vi.stubEnv("UV_NO_CONFIG", undefined);
    const switches = ["generate-hashes", "emit-index-url", "universal", "no-deps", "all-extras", "upgrade"];
    const others = ['python-version = "3.8"', `python-platform = "${IS_WINDOWS ? "linux" : "windows"}"`];
    writeFile(dir, "pyproject.toml", ["[tool.uv.pip]", ...switches.map((it) => `${it} = true`), ...others].join("\n"));
    const packages = ["jam", `berry; python_version > '3.8' and ${HERE}`, `cherry; ${ELSEWHERE}`];
    const python = provision({ python: userEnvironment(dir, wheelOf("apple-1.0")).python, packages });
    expect(await versions(python, "jam", "apple", "berry", "cherry")).toEqual(["1.0", "1.0", "1.0", null]);
  });

  test("packages outlast uv's cache, though the user has it link to that", async ({ provision, dir }) => {
    const python = provision({ packages: ["berry"], env: { UV_LINK_MODE: "symlink", UV_CACHE_DIR: join(dir, "uv") } });
    await python.ensure();
    removeDir(join(dir, "uv"));
    expect(await versions(python, "berry")).toEqual(["1.0"]);
  });

  test("-U works offline", async ({ provision }) => {
    const python = provision({ env: { UV_OFFLINE: "1", UV_FIND_LINKS: WHEELS } });
    await run(python, "%pip install -U berry");
    expect(await versions(python, "berry")).toEqual(["1.0"]);
  });

  test("pip's constraints hold, as they are at each install", async ({ provision, dir }) => {
    for (const version of ["1.0", "2.0"]) {
      const env = { PIP_CONSTRAINT: unspaced(dir, writeFile(dir, "constraints.txt", `apple==${version}`)) };
      expect(await versions(provision({ packages: ["apple"], env }), "apple")).toEqual([version]);
    }
  });

  describe("pip.conf", () => {
    // Should the file be missed, uv is kept from asking PyPI instead.
    const homeAt = (dir: string) => {
      for (const name of ["UV_DEFAULT_INDEX", "UV_NO_CONFIG", "PIP_CONFIG_FILE", "XDG_CONFIG_HOME"]) {
        vi.stubEnv(name, undefined);
      }
      return { HOME: dir, USERPROFILE: dir, APPDATA: join(dir, "roaming"), UV_OFFLINE: "1" };
    };
    /** An index in a folder, with one release. */
    const folderIndex = (dir: string, release: string) => {
      const [name] = release.split("-");
      writeFile(dir, `${release}/${name}/index.html`, `<a href="${pathToFileURL(wheelOf(release))}">${release}</a>`);
      return pathToFileURL(join(dir, release)).href;
    };

    const FILES = IS_WINDOWS
      ? (["pip/pip.ini", "roaming/pip/pip.ini", "users-venv/pip.ini"] as const)
      : ([".pip/pip.conf", ".config/pip/pip.conf", "users-venv/pip.conf"] as const);

    test.for(FILES)("the index in %s is used", async (file, { provision, dir }) => {
      const { python } = userEnvironment(dir);
      writeFile(dir, file, `[global]\r\nindex-url = ${folderIndex(dir, "apple-1.0")}\r\n`);
      expect(await versions(provision({ python, packages: ["apple"], env: homeAt(dir) }), "apple")).toEqual(["1.0"]);
    });

    test.for<[string, (dir: string, url: string) => unknown]>([
      ["pip's variable", (_, url) => vi.stubEnv("PIP_INDEX_URL", url)],
      ["uv.toml", (dir, url) => writeFile(dir, "uv.toml", `[[index]]\nurl = "${url}"\ndefault = true`)],
      ["pyproject.toml", (dir, url) => writeFile(dir, "pyproject.toml", `[tool.uv.pip]\nindex-url = "${url}"`)],
    ])("its index gives way to that of %s", async ([, choose], { provision, dir }) => {
      const env = homeAt(dir);
      writeFile(dir, FILES[0], `[install]\nindex-url = ${folderIndex(dir, "apple-1.0")}`);
      choose(dir, folderIndex(dir, "apple-2.0"));
      expect(await versions(provision({ packages: ["apple"], env }), "apple")).toEqual(["2.0"]);
    });
  });

  test("PIP_FIND_LINKS with PIP_NO_INDEX needs no index", async ({ provision, index, dir }) => {
    const python = provision({
      env: { PIP_FIND_LINKS: `${unspaced(dir, dir)} ${unspaced(dir, WHEELS)}`, PIP_NO_INDEX: "1" },
    });
    await run(python, "%pip install jam");
    expect([await versions(python, "jam"), index.requests]).toEqual([["1.0"], []]);
  });

  test("a project's uv.toml is read, and what it gave is not served to another project", async ({
    provision,
    index,
    dir,
  }) => {
    vi.stubEnv("UV_NO_CONFIG", undefined);
    index.hidden = ["berry"];
    writeFile(dir, "one/uv.toml", `find-links = [${JSON.stringify(WHEELS)}]`);
    mkdirSync(join(dir, "two"));
    await run(provision({}, join(dir, "one")), "%pip install berry");
    expect((await provision({}, join(dir, "two")).execute("%pip install berry")).status).toBe("error");
  });

  test("a relative folder of wheels means another folder in another project", async ({ provision, index, dir }) => {
    index.hidden = ["berry"];
    for (const folder of ["one", "two/wheels"]) mkdirSync(join(dir, folder), { recursive: true });
    await copyTree(WHEELS, join(dir, "one/wheels"));
    const env = { UV_FIND_LINKS: "wheels" };
    await run(provision({ env }, join(dir, "one")), "%pip install berry");
    expect((await provision({ env }, join(dir, "two")).execute("%pip install berry")).status).toBe("error");
  });

  test("pip's proxy is used", async ({ provision, index }) => {
    for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) vi.stubEnv(name, undefined);
    await rejection(provision({ packages: ["berry"], env: { PIP_PROXY: new URL(index.url).origin } }).ensure());
    // A proxy is asked for the whole address.
    expect(index.requests[0]).toBe(`${index.url.slice("http://".length)}/berry/`);
  });

  test.for<[Record<string, string>, string]>([
    [{ SSL_CERT_FILE: "uvs.pem", PIP_CERT: "pips.pem" }, "uvs.pem"],
    [{ PIP_CERT: "pips.pem", REQUESTS_CA_BUNDLE: "bundle.pem" }, "pips.pem"],
    [{ REQUESTS_CA_BUNDLE: "bundle.pem" }, "bundle.pem"],
  ])("with %j, uv is told to trust %s", async ([env, expected], { provision, dir }) => {
    for (const name of ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"]) vi.stubEnv(name, undefined);
    const uvPath = fakeInterpreter(dir, "uv", 'echo "trusting $SSL_CERT_FILE" >&2; exit 1');
    const { message } = await rejection(provision({ packages: ["berry"], uvPath, env }).ensure());
    expect(message).toContain(`trusting ${expected}\n`);
  });
});
