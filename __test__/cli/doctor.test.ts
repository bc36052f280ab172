import { delimiter, join } from "node:path";
import { expect } from "vitest";
import { hasBubblewrap } from "../confinement/bubblewrap.js";
import { copyTree, fakeInterpreter, IS_WINDOWS, PYTHON, test, writeFile } from "../support/index.js";
import { command, MAIN, RunningCommand } from "./support.js";

const onLinux = test.runIf(process.platform === "linux");

/** A machine with no programs but Python and those that the test writes. */
const bare = (dir: string) => ({ PATH: join(dir, "bin"), HOME: dir, XDG_CACHE_HOME: join(dir, "cache") });

test("it reports the addon, and the Python and uv in use", async ({ dir }) => {
  const { status, stdout } = await command(dir, ["doctor"]);
  expect(status).toBe(0);
  expect(stdout).toMatch(/^addon +ok +(\/|\w:).*\.node$/m);
  expect(/^python +ok +3\.\d+\S* at (.*)$/m.exec(stdout)?.[1]).toBe(PYTHON);
  expect(/^uv +ok +\d\S+ at (.*)$/m.exec(stdout)?.[1]).toBe(
    join(`${process.env.PATH?.split(delimiter)[0]}`, IS_WINDOWS ? "uv.exe" : "uv"),
  );
  expect(stdout).toMatch(/\nCells can run\.\n$/);
});

test("without uv and bubblewrap it gives hints, and succeeds", async ({ dir }) => {
  const { status, stdout } = await command(dir, ["doctor"], bare(dir));
  expect(status).toBe(0);
  expect(stdout).toMatch(/^uv +warning +not found.*\n +hint: .*\nsandbox +warning .*\n +hint: /m);
});

test.for([".local/bin/uv", "cache/ipython-provisioner/uv/bin/uv"])("it finds the uv at %s", async (name, { dir }) => {
  const path = fakeInterpreter(dir, name, "echo uv 9.9.9");
  expect((await command(dir, ["doctor"], bare(dir))).stdout).toContain(`9.9.9 at ${path}\n`);
});

test("a uv that is too old is a warning, unless there is another", async ({ dir }) => {
  const old = fakeInterpreter(dir, "bin/uv", "echo uv 0.4.30");
  const report = async () => (await command(dir, ["doctor"], bare(dir))).stdout;
  expect(await report()).toContain(`warning  ${old} is version 0.4.30, and installs need 0.5 or later\n`);
  const other = fakeInterpreter(dir, ".local/bin/uv", "echo uv 0.5.0");
  expect(await report()).toContain(`0.5.0 at ${other}\n`);
});

test("a uv that does not run is a warning", async ({ dir }) => {
  const path = fakeInterpreter(dir, "bin/uv", "echo broken >&2; exit 1");
  expect((await command(dir, ["doctor"], bare(dir))).stdout).toContain(`warning  ${path} does not run: broken\n`);
});

test.runIf(hasBubblewrap)("the sandbox is judged by a cell that runs in it", async ({ dir }) => {
  expect((await command(dir, ["doctor"])).stdout).toMatch(/^sandbox +ok +a cell ran inside bubblewrap$/m);
});

onLinux("a bubblewrap that fails is a warning, unless the sandbox was asked for", async ({ dir }) => {
  fakeInterpreter(dir, "bin/bwrap", "echo bwrap: not permitted >&2; exit 1");
  writeFile(dir, "work/file");
  const line = (verdict: string) =>
    expect.stringMatching(`\nsandbox +${verdict} .*bwrap: not permitted\n +hint: .*\`--sandbox\``);
  const doctor = (...flags: string[]) => command(dir, ["doctor", "--cwd", "work", ...flags], bare(dir));
  expect(await doctor()).toMatchObject({ status: 0, stdout: line("warning") });
  expect(await doctor("--sandbox")).toMatchObject({ status: 1, stdout: line("failed") });
});

test("without Python it fails, and still reports the rest", async ({ dir }) => {
  const { status, stdout } = await command(dir, ["doctor"], { ...bare(dir), IPYTHON_PROVISIONER_PYTHON: "" });
  expect(status).toBe(1);
  const names = IS_WINDOWS ? "`python.exe` or `python3.exe` or `py.exe`" : "`python3` or `python`";
  expect(stdout).toContain(`failed   Python not found: there is no ${names} on PATH\n`);
  expect(stdout).toMatch(/hint: .*`--python`.*\nuv .*\nsandbox .*\nCells cannot run\.\n$/s);
});

test("without the addon it fails with the remedy, and needs none of the MCP server's dependencies", async ({ dir }) => {
  for (const name of ["dist", "package.json"]) await copyTree(join(MAIN, "../../..", name), join(dir, name));
  const { status, stdout } = await new RunningCommand(dir, ["doctor"], {}, join(dir, "dist/cli/main.js")).ended;
  expect([status, stdout]).toEqual([1, expect.stringMatching(/^addon +failed +.*it has no addon for.*\n +hint: /m)]);
});

test("a path that reads like an option's name is shown as it is, and the hint names a flag", async ({ dir }) => {
  const { stdout } = await new RunningCommand(dir, ["doctor", "--python", "snapshotDir"], {}).ended;
  expect(stdout).toContain("there is no `snapshotDir` on PATH");
  expect(stdout).toContain("hint: install Python 3.10 or newer, or set `--python` to one");
});
