import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { fetchValue, pyPath, type Runner, showing, test } from "../support/index.js";

const GENERATOR = fileURLToPath(new URL("programs.py", import.meta.url));

const programs = (python: Runner, seed: number) =>
  fetchValue<[string, string][]>(
    python,
    `list(__import__("runpy").run_path(${JSON.stringify(GENERATOR)})["programs"](${seed}, 300))`,
    {
      maxOutputChars: 10_000_000,
    },
  );

test("source that Python accepts is never rewritten", async ({ provision }) => {
  const python = provision(showing(GENERATOR));
  for (const [source, result] of await programs(python, 1)) {
    expect(await python.execute(`${source}\nseen`), source).toMatchObject({ result, stdout: "", stderr: "" });
  }
});

test("a magic at the end of a cell changes nothing in the Python before it", async ({ provision, dir }) => {
  const python = provision(showing(GENERATOR));
  for (const [source, seen] of await programs(python, 2)) {
    const result = `(${seen}, ${pyPath(dir)})`;
    expect(await python.execute(`${source}\nhere = %pwd\nseen, here`), source).toMatchObject({ result, stdout: "" });
  }
});
