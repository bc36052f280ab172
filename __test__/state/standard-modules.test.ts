// The standard library has whatever the newest compiler emits, so a new kind of constant or definition shows here.
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { evaluate, fetchValue, py, run, save, test, writeFile } from "./support.js";

const SURVEY = py`
  import hashlib, types

  def shape(value):
      if isinstance(value, types.CodeType):
          names = [name for name in dir(value) if name.startswith("co_") and name != "co_lnotab"]
          return [shape(field) for name in names if not callable(field := getattr(value, name))]
      if isinstance(value, tuple): return [*map(shape, value)]
      return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

  def functions(value, path, scope, outer):
      if isinstance(value, types.FunctionType) and value.__globals__ is scope:
          code = repr([shape(value.__code__), value.__qualname__, value.__doc__])
          yield path, hashlib.sha1(code.encode()).hexdigest()
      elif isinstance(value, (classmethod, staticmethod, property)):
          for name in "__func__", "fget", "fset":
              yield from functions(getattr(value, name, None), f"{path}.{name}", scope, outer)
      elif isinstance(value, type) and value.__module__ == "__main__" and value not in outer:
          for name, member in vars(value).items():
              if name != "__annotate_func__": yield from functions(member, f"{path}.{name}", scope, (*outer, value))

  def of(scope):
      return {path: code for name in scope.keys() - {"__annotate__"} for path, code in functions(scope[name], name, scope, ())}`;

test.for([
  [
    "argparse",
    'p = ArgumentParser(); p.add_argument("--size", type=int); p.parse_args(["--si=3"])',
    "Namespace(size=3)",
  ],
  ["difflib", 'get_close_matches("appel", ["ape", "apple", "peach"])', "['apple', 'ape']"],
  ["configparser", 'c = ConfigParser(); c.read_string("[a]\\nx = 1\\ny = %(x)s2"); c.getint("a", "y")', "12"],
  ["statistics", "median([3, 1, 2]), NormalDist(2, 1).cdf(2)", "(2, 0.5)"],
  ["tarfile", 'TarInfo.frombuf(TarInfo("a.txt").tobuf(), "utf-8", "strict").name', "'a.txt'"],
] as const)("every function of %s, run as a cell, is restored", async ([name, use, result], { dir, open, resume }) => {
  writeFile(dir, "survey.py", SURVEY);
  const survey = '__import__("survey").of(globals())';
  const first = open();
  const source = readFileSync(await fetchValue<string>(first, `__import__("${name}").__file__`), "utf8");
  await run(first, source.replace(/^if __name__ == .__main__.:/m, "if False:"));
  const before = await fetchValue<object>(first, survey);
  expect(Object.keys(before).length).toBeGreaterThan(40);
  expect((await save(first)).skipped).toEqual([]);

  const python = await resume(first);
  expect(python.lastRestore?.failed).toEqual([]);
  expect(await fetchValue(python, survey)).toEqual(before);
  expect(await evaluate(python, use)).toBe(result);
});
