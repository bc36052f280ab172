import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, vi } from "vitest";
import {
  evaluate,
  fakeInterpreter,
  fetchValue,
  readLines,
  rejection,
  run,
  waitUntil,
  waitUntilGone,
  writeFile,
} from "../support/index.js";
import { test, UV, userEnvironment, versions, WHEELS } from "./support.js";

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
    expect(message).toMatch(/uv was not found, and pip could not install it\. Install uv.*No module named pip/s);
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

  test("PIP_FIND_LINKS with PIP_NO_INDEX needs no index", async ({ provision, index, dir }) => {
    const python = provision({ env: { PIP_FIND_LINKS: `${dir} ${WHEELS}`, PIP_NO_INDEX: "1" } });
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
    writeFile(dir, "one/uv.toml", `find-links = ["${WHEELS}"]`);
    mkdirSync(join(dir, "two"));
    await run(provision({}, join(dir, "one")), "%pip install berry");
    expect((await provision({}, join(dir, "two")).execute("%pip install berry")).status).toBe("error");
  });

  test("a relative folder of wheels means another folder in another project", async ({ provision, index, dir }) => {
    index.hidden = ["berry"];
    for (const folder of ["one", "two/wheels"]) mkdirSync(join(dir, folder), { recursive: true });
    symlinkSync(WHEELS, join(dir, "one/wheels"));
    const env = { UV_FIND_LINKS: "wheels" };
    await run(provision({ env }, join(dir, "one")), "%pip install berry");
    expect((await provision({ env }, join(dir, "two")).execute("%pip install berry")).status).toBe("error");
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
