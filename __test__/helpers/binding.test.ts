import { expect } from "vitest";
import { displaysOf, evaluate, fetchValue, run, test, writeFile } from "../support/index.js";

const HELPERS =
  "display get_ipython bash tool completion agent output parallel pipeline read write env log phase rlm mcp asyncio".split(
    " ",
  );

test("every helper is bound, and none is listed as a variable, used or not", async ({ python }) => {
  expect(await python.execute(`[${HELPERS}]`)).toMatchObject({ status: "ok" });
  await run(python, `display(${HELPERS})\nawait bash('true')\nimport asyncio, rlm`);
  expect(await python.listNamespaceNames()).toEqual([]);
});

test("unused helpers import nothing and start no thread", async ({ python }) => {
  await run(python, "import sys\nloaded = list(sys.modules)\nthreads = len(sys._current_frames())");
  const costly = /^(asyncio|subprocess|dataclasses|inspect|rlm|matplotlib)$|\.(magics|shell|host)\b/;
  expect((await fetchValue<string[]>(python, "loaded")).filter((name) => costly.test(name))).toEqual([]);
  expect(await evaluate(python, "threads")).toBe("1");
});

test("a rebound helper is an ordinary variable", async ({ python }) => {
  await run(python, HELPERS.map((name) => `${name} = '${name}'`).join("\n"));
  expect(await python.listNamespaceNames()).toEqual(HELPERS.toSorted());
  expect(await fetchValue(python, `${HELPERS}`)).toEqual(HELPERS);
});

test("a helper works with all the others rebound, and leaves them so", async ({ provision }) => {
  const python = provision({ hostHandlers: { agent: async () => "answer" } });
  await run(python, `kept = agent, pipeline, bash, display, output\n${HELPERS.join(" = ")} = 0`);
  const cell = await run(python, "kept[3](kept[1](['p'], kept[0])[0], (await kept[2]('exit 3')).exit_code)");
  expect(displaysOf(cell).map((data) => data["text/plain"])).toEqual(["'answer'", "3"]);
  expect(await fetchValue(python, `${HELPERS}`)).toEqual(HELPERS.map(() => 0));
});

test.for<[string, string]>([
  ["help(read)", "offset"],
  ["help(bash)", "BashResult"],
  ["import inspect\nprint(inspect.signature(completion))", "system"],
  ["print(asyncio.sleep.__name__, asyncio)", "sleep <module 'asyncio'"],
])("%j describes the helper itself on first use", async ([code, text], { python }) => {
  expect((await run(python, code)).stdout).toContain(text);
});

test("helpers are bound again in a kernel that replaces another", async ({ python }) => {
  await run(python, "env = None");
  await python.kill();
  expect(await evaluate(python, "env('NO_COLOR')")).toBe("'1'");
});

test("helpers load although the working folder shadows the standard library", async ({ python, dir }) => {
  for (const name of ["json", "random", "inspect", "dataclasses", "statistics", "select", "shlex", "tempfile"]) {
    writeFile(dir, `${name}.py`, `raise RuntimeError("the user's ${name}")`);
  }
  const code =
    "display([1])\n!true\n%time 1\nread?\nparallel([env])\nwrite('a', 'b')\n(await bash('exit 3')).exit_code";
  expect(await evaluate(python, code)).toBe("3");
});
