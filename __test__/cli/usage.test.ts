import { accessSync, constants, readFileSync } from "node:fs";
import { expect } from "vitest";
import { test } from "../support/index.js";
import { command, MAIN } from "./support.js";

test("the built command is executable, and prints the package's version", async ({ dir }) => {
  accessSync(MAIN, constants.X_OK);
  const { version } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
  expect(await command(dir, ["--version"])).toEqual({ status: 0, stdout: `${version}\n`, stderr: "" });
});

test("the guide has every command and flag that the help lists", async ({ dir }) => {
  const guide = readFileSync(new URL("../../docs/command-line.md", import.meta.url), "utf8");
  const names = (await command(dir, ["--help"])).stdout.match(/(?<=^ {2})\w+/gm) ?? [];
  expect(names).toEqual(["mcp", "run", "doctor"]);
  for (const name of names) {
    const { status, stdout } = await command(dir, [name, "-h"]);
    expect([status, stdout]).toEqual([0, expect.stringContaining("--python PROGRAM")]);
    for (const flag of stdout.match(/--[\w-]+ [A-Z]+/g) ?? []) expect(guide).toContain(`\`${flag}\``);
  }
});

test.for([
  ["", "No command was given"],
  ["serve", "There is no command `serve`"],
  ["run", "`run` needs a file"],
  ["run --pyton x a.py", "`run` has no flag `--pyton`"],
  ["run --with", "`--with` needs a value"],
  ["run --with --cwd . a.py", "`--with` needs a value"],
  ["run --timeout 5s a.py", "`--timeout` must be a number of seconds, above 0 and up to 2000000, but got `5s`"],
  ["doctor now", "`doctor` takes no argument, but got `now`"],
  ["doctor --python a --python-version 3.12", "`--python` and `--python-version` both choose the interpreter"],
] as const)("`%s` is refused with a hint", async ([line, problem], { dir }) => {
  const { status, stdout, stderr } = await command(dir, line.split(" ").filter(Boolean));
  expect([status, stdout, ...stderr.split("\n")]).toEqual([2, "", problem, "", expect.stringMatching(/^hint: ./), ""]);
});
