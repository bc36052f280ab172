// Data that a cell imported by name, as with `from settings import LIMITS`.
import { describe, expect } from "vitest";
import { evaluate, lines, py, run, TIED, test, WITHOUT_COPIES, writeFile } from "./support.js";

const SETTINGS = py`
  import types
  UNSET = object()
  LIMITS = {"rows": 10, "kinds": ["a"]}
  HANDLERS = {"default": UNSET}
  class Config:
      debug = False
  config = Config()
  tree = types.SimpleNamespace(size=1); tree.root = tree
  def limit(name, limits=LIMITS): return limits[name]
  def is_debugging(config=config): return config.debug
`;
const IMPORT = "import settings\nfrom settings import HANDLERS, LIMITS as limits, UNSET, config, tree";
const ARE_ITS_OWN = py`
  assert limits is settings.LIMITS and HANDLERS is settings.HANDLERS and config is settings.config
  assert tree is settings.tree is tree.root and HANDLERS["default"] is UNSET is settings.UNSET
`;
const CHANGE = 'limits["rows"] = 20; HANDLERS["mine"] = lambda: 1; config.debug = True; tree.size = 2';
const SEEN = 'settings.limit("rows"), list(settings.HANDLERS), settings.is_debugging(), settings.tree.size';

describe.for([
  ["with frozen copies", TIED],
  ["without them", WITHOUT_COPIES],
] as const)("data imported by name, %s,", ([, way]) => {
  test("is the module's own after a resume, with what cells changed", async ({ dir, open, resume }) => {
    writeFile(dir, "settings.py", SETTINGS);
    const first = open(way);
    await run(first, IMPORT);
    const second = await resume(first, way);
    await run(second, lines(ARE_ITS_OWN, CHANGE, 'kinds = limits["kinds"]; holder = [limits]'));
    const third = await resume(second, way);
    await run(third, lines(ARE_ITS_OWN, 'assert kinds is limits["kinds"] and holder[0] is limits'));
    expect(await evaluate(third, SEEN)).toBe("(20, ['default', 'mine'], True, 2)");
  });

  test("is changed back in the module too by an undo", async ({ dir, provision }) => {
    writeFile(dir, "settings.py", SETTINGS);
    const python = provision({ ...way, history: true });
    await run(python, IMPORT);
    await run(python, CHANGE);
    await python.undo();
    await run(python, ARE_ITS_OWN);
    expect(await evaluate(python, SEEN)).toBe("(10, ['default'], False, 1)");
  });

  test("follows an edit of the module, unless a cell has changed it", async ({ dir, open, resume }) => {
    const source = (n: number) => `PLAIN = [${n}]\nCHANGED = [${n}]\nUNEDITED = [0]\nCOMPUTED = list(range(${n}))`;
    writeFile(dir, "settings.py", source(1));
    const first = open(way);
    await run(first, "import settings\nfrom settings import *\nCHANGED.append('mine'); UNEDITED.append('mine')");
    writeFile(dir, "settings.py", `${source(2)}\n`);
    const second = await resume(first, way);
    await run(second, "assert PLAIN is settings.PLAIN and UNEDITED is settings.UNEDITED");
    expect(await evaluate(second, "PLAIN, UNEDITED, CHANGED, settings.CHANGED, COMPUTED, settings.COMPUTED")).toBe(
      "([2], [0, 'mine'], [1, 'mine'], [2], [0], [0, 1])",
    );
  });
});

test("data whose module is gone, or that a cell gave to a module, is kept", async ({ dir, open, resume }) => {
  writeFile(dir, "settings.py", SETTINGS);
  const first = open();
  await run(first, "from settings import LIMITS\nimport json, os\njson.mine = mine = [1]\nos.remove('settings.py')");
  expect(await evaluate(await resume(first), "LIMITS['rows'], mine")).toBe("(10, [1])");
});

test("the standard library's data is its own again", async ({ open, resume }) => {
  const first = open();
  await run(
    first,
    "from sys import argv, path\nfrom html.entities import html5\nhtml5['mine;'] = 'x'; argv.append('-v')",
  );
  const check = "import html, sys\npath is sys.path, argv is sys.argv, argv[-1], html.unescape('&mine;&lt;')";
  expect(await evaluate(await resume(first), check)).toBe("(True, True, '-v', 'x<')");
});
