import { expect } from "vitest";
import { displaysOf, evaluate, failure, lines, py, resultOf, run, test } from "../support/index.js";

/** Defines the class `Rich`, whose `repr` is `rich`. */
const rich = (...members: string[]) =>
  lines("class Rich:", "    def __repr__(self): return 'rich'", ...members.map((member) => `    ${member}`), "");

const PLAIN = { "text/plain": "rich" };

test("display gives one output for each value, and no result", async ({ python }) => {
  const cell = await run(python, "display(1, 'two', None)\ndisplay()");
  expect(cell.outputs).toEqual(
    ["1", "'two'", "None"].map((text) => ({ type: "display", data: { "text/plain": text } })),
  );
  expect(cell.result).toBeUndefined();
});

test.for<[string, string[], object[]]>([
  ["stands in for the value", ["display(1, 2)"], [{ "text/plain": "1" }, { "text/plain": "2" }]],
  ["may display the value itself", ["display(self)"], [PLAIN]],
  ["is passed over if it raises", ["1 / 0"], [PLAIN]],
  [
    "gives way to any other rich form",
    ["display(1)", "def _repr_html_(self): return 'html'"],
    [{ ...PLAIN, "text/html": "html" }],
  ],
])("_ipython_display_ %s", async ([, [body, ...others], expected], { python }) => {
  const cell = await run(python, `${rich(`def _ipython_display_(self): ${body}`, ...others)}display(Rich())`);
  expect(displaysOf(cell)).toEqual(expected);
});

test("a final value's _ipython_display_ is called, and the result is still its repr", async ({ python }) => {
  const cell = await run(python, `${rich("def _ipython_display_(self): display(1)")}Rich()`);
  expect([displaysOf(cell), cell.result]).toEqual([[{ "text/plain": "1" }], "rich"]);
});

test("a display comes after what was printed before it", async ({ python }) => {
  for (let n = 0; n < 20; n++) {
    expect((await run(python, "print(1)\ndisplay(2)")).outputs.map(({ type }) => type)).toEqual(["stream", "display"]);
  }
});

test("displays keep their place between printed lines", async ({ python }) => {
  const cell = await run(python, "for n in range(500):\n    print(n)\n    display(n)\n'end'");
  const seen = cell.outputs.map((output) => `${output.type} ${"data" in output && output.data["text/plain"]}`);
  const expected = Array.from({ length: 500 }, (_, n) => [`stream ${n}\n`, `display ${n}`]);
  expect(seen).toEqual([...expected.flat(), "result 'end'"]);
});

test.for<[string, string, string, unknown]>([
  ["html", "'<b>é</b>'", "text/html", "<b>é</b>"],
  ["markdown", "'# title'", "text/markdown", "# title"],
  ["png", "b'\\x89PNG'", "image/png", "iVBORw=="],
  ["png", "'iVBORw=='", "image/png", "iVBORw=="],
  ["png", "b'\\x89PNG', {'width': 1}", "image/png", "iVBORw=="],
  ["jpeg", "b'\\xff\\xd8\\xff'", "image/jpeg", "/9j/"],
  ["svg", "'<svg/>'", "image/svg+xml", "<svg/>"],
  ["latex", "'$x$'", "text/latex", "$x$"],
  ["json", "{'a': [1, None]}", "application/json", { a: [1, null] }],
])(
  "_repr_%s_ returning %s gives %s, displayed or last in the cell",
  async ([hook, value, mime, content], { python }) => {
    const cell = await run(python, `${rich(`def _repr_${hook}_(self): return ${value}`)}display(Rich())\nRich()`);
    expect(displaysOf(cell)).toEqual([{ ...PLAIN, [mime]: content }]);
    expect(resultOf(cell)).toEqual({ ...PLAIN, [mime]: content });
    expect(cell.result).toBe("rich");
  },
);

test.for<[string, string, object]>([
  ["wins over a single hook", "{'text/html': 'bundle'}", { "text/html": "bundle" }],
  ["may come with metadata", "{'text/html': 'bundle'}, {}", { "text/html": "bundle" }],
  ["is completed by single hooks", "{'text/csv': 'a,b'}", { "text/csv": "a,b", "text/html": "hook" }],
  ["may set the text", "{'text/plain': 'mine'}", { "text/plain": "mine", "text/html": "hook" }],
  ["may hold JSON of any type", "{'a/b+json': [1]}", { "a/b+json": [1], "text/html": "hook" }],
  ["is passed over when it is no dict", "42", { "text/html": "hook" }],
])("_repr_mimebundle_ %s", async ([, value, expected], { python }) => {
  const source = rich(
    `def _repr_mimebundle_(self, include=None, exclude=None): return ${value}`,
    "def _repr_html_(self): return 'hook'",
  );
  expect(displaysOf(await run(python, `${source}display(Rich())`))).toEqual([{ ...PLAIN, ...expected }]);
});

test.for<[string, string]>([
  ["raises", "def _repr_html_(self): raise OSError('no')"],
  ["returns None", "def _repr_html_(self): return None"],
  ["returns the wrong type", "def _repr_html_(self): return 42"],
  ["returns a number for an image", "def _repr_png_(self): return 42"],
  ["needs an argument", "def _repr_html_(self, more): return 'x'"],
  ["is not callable", "_repr_html_ = 'x'"],
  ["is a property that raises", "_repr_html_ = property(lambda self: 1 / 0)"],
  ["recurses forever", "def _repr_html_(self): return self._repr_html_()"],
  ["gives what JSON cannot hold", "def _repr_json_(self): return {'a': object()}"],
  ["is a bundle that raises", "def _repr_mimebundle_(self, **options): raise OSError('no')"],
])("a hook that %s is passed over in silence", async ([, member], { python }) => {
  const cell = await run(python, `${rich(member, "def _repr_latex_(self): return 'ok'")}display(Rich())\nRich()`);
  expect([...displaysOf(cell), resultOf(cell)]).toEqual(Array(2).fill({ ...PLAIN, "text/latex": "ok" }));
  expect(cell.stderr).toBe("");
});

test.for<[string, string]>([
  ["a catch-all __getattr__", `${rich("def __getattr__(self, name): return lambda *a, **k: 'junk'")}value = Rich()`],
  ["a mock", "from unittest.mock import MagicMock\nvalue = MagicMock()"],
  ["a class whose instances have hooks", `${rich("def _repr_html_(self=None): return 'x'")}value = Rich`],
  ["the tool helper", "value = tool"],
])("no rich form is invented for %s", async ([, setup], { python }) => {
  const cell = await run(python, `${setup}\ndisplay(value)\nvalue`);
  expect([...displaysOf(cell), resultOf(cell) ?? {}].map(Object.keys)).toEqual([["text/plain"], ["text/plain"]]);
});

test.for<[string, string, string]>([
  ["raises, last in the cell", "raise RuntimeError('no repr')", "Bad()"],
  ["raises, in display", "raise RuntimeError('no repr')", "display(Bad())"],
  ["raises inside a list", "raise RuntimeError('no repr')", "display([Bad()])"],
  ["returns no string", "return 5", "display(Bad())"],
])("a repr that %s gives one output that names the failure", async ([, body, last], { python }) => {
  const cell = await python.execute(`class Bad:\n    def __repr__(self): ${body}\nprint('once')\n${last}`);
  expect(cell.stdout).toBe("once\n");
  const rest = cell.outputs.filter(({ type }) => type !== "stream");
  expect(rest).toHaveLength(1);
  expect(JSON.stringify(rest)).toMatch(/RuntimeError.*no repr|TypeError/);
});

test.for<[string, unknown]>([
  ["{'a': {'b': [1, 2.5, True, None, 'é']}}", { a: { b: [1, 2.5, true, null, "é"] } }],
  ["[1, (2, 3)]", [1, [2, 3]]],
  ["(1, {})", [1, {}]],
  ["[]", []],
  ["{1: 'one'}", { 1: "one" }],
  ["[float('nan'), {'v': float('inf')}, (-float('inf'),)]", [null, { v: null }, [null]]],
  ["[object()]", undefined],
  ["{(1, 2): 3}", undefined],
  ["[{1, 2}]", undefined],
  ["(loop := [], loop.append(loop))[0]", undefined],
  ["'text'", undefined],
])("display(%s) adds strict JSON where it can", async ([value, expected], { python }) => {
  const cell = await run(python, `display(${value})`);
  expect(displaysOf(cell)).toEqual([{ "text/plain": expect.any(String), "application/json": expected }]);
  expect(cell.stderr).toBe("");
});

test("NaN from _repr_json_ becomes null, with nothing on stderr", async ({ python }) => {
  const cell = await run(python, `${rich("def _repr_json_(self): return {'v': float('nan')}")}display(Rich())`);
  expect(displaysOf(cell)).toEqual([{ ...PLAIN, "application/json": { v: null } }]);
  expect(cell.stderr).toBe("");
});

test.for<[string, string]>([
  ["nested 500 deep", "value = []\nfor _ in range(500): value = [value]"],
  ["with a lone surrogate", "value = ['a\\udce9']"],
  ["with a number past any float", "value = [10**400]"],
])("a list %s is displayed, and the kernel lives", async ([, setup], { python }) => {
  expect(displaysOf(await run(python, `${setup}\ndisplay(value)`))[0]?.["text/plain"]).toMatch(/^\[/);
  expect(await evaluate(python, "len(value)")).toBe("1");
});

test("displayed bytes come as base64", async ({ python }) => {
  expect(displaysOf(await run(python, "display(b'\\x00\\xff')"))).toEqual([
    { "text/plain": "b'\\x00\\xff'", "application/octet-stream": "AP8=" },
  ]);
});

test("display works after a cell has replaced json.dumps and sys.stdout", async ({ python }) => {
  const cell = await run(python, "import json, sys\njson.dumps = sys.stdout = None\ndisplay([1])");
  expect(displaysOf(cell)).toEqual([{ "text/plain": "[1]", "application/json": [1] }]);
});

test("displays from many threads all arrive whole", async ({ python }) => {
  const cell = await run(
    python,
    py`
      from concurrent.futures import ThreadPoolExecutor
      with ThreadPoolExecutor(8) as pool:
          list(pool.map(lambda n: display([n, "x" * 50_000]), range(64)))
    `,
  );
  const numbers = displaysOf(cell).map((data) => (data["application/json"] as number[])[0]);
  expect(new Set(numbers).size).toBe(64);
});

test("a forked child's display is printed, and leaves the protocol alone", async ({ python }) => {
  const cell = await run(
    python,
    "import os\nif not (pid := os.fork()):\n    display('child')\n    os._exit(0)\nos.waitpid(pid, 0)[1]",
  );
  expect([cell.stdout, cell.result]).toEqual(["'child'\n", "0"]);
});

test("displays before an exception are kept", async ({ python }) => {
  const cell = await python.execute("display(1)\n1 / 0");
  expect(cell.outputs.map(({ type }) => type)).toEqual(["display", "error"]);
});

test("a raw display that is no bundle is a TypeError", async ({ python }) => {
  expect(await failure(python, "display('x', raw=True)")).toMatch(/^TypeError: .*dict/);
});

test.for([
  ["a proxy for nothing", "class Odd:\n    __class__ = property(lambda self: 1 / 0)"],
  ["a dict that cannot be read", "class Odd(dict):\n    def __init__(self): self[1] = 1\n    def items(self): 1 / 0"],
  ["an empty image", "class Odd:\n    def _repr_png_(self): return b''"],
])("%s is displayed as text alone", async ([, definition], { python }) => {
  const cell = await run(python, `${definition}\ndisplay(Odd())`);
  expect(cell.outputs).toEqual([{ type: "display", data: { "text/plain": expect.any(String) } }]);
});
