import { renameSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { TIED, WITHOUT_COPIES } from "../support/ways.js";
import { evaluate, lines, namesOf, reasonFor, run, save, test, writeFile } from "./support.js";

const VARIABLES_WAYS = [
  ["from a frozen copy", TIED],
  ["without frozen copies", WITHOUT_COPIES],
] as const;
const WAYS_TO_SAVE = [["from an exact copy", {}], ...VARIABLES_WAYS] as const;

/** A statement that changes a setting, an expression that shows it, and what that gives before and after. */
type Case = readonly [change: string, probe: string, before: string, after: string];

const STANDARD_IMPORTS = lines(
  "import contextlib, decimal, io, logging, sys, warnings",
  "class Mine(UserWarning): pass",
  "def fate(*warning):",
  "    with warnings.catch_warnings(record=True) as seen:",
  "        try: warnings.warn(*warning)",
  '        except Warning: return "raised"',
  '    return "shown" if seen else "hidden"',
);
const STANDARD: Case[] = [
  ["sys.setrecursionlimit(9000)", "sys.getrecursionlimit()", "1000", "9000"],
  ["decimal.getcontext().prec = 3", "str(decimal.Decimal(1) / 3)[:7]", "'0.33333'", "'0.334'"],
  ["decimal.getcontext().rounding = decimal.ROUND_UP", "str(round(decimal.Decimal('1.21'), 1))", "'1.2'", "'1.3'"],
  ["decimal.getcontext().traps[decimal.Overflow] = 0", "decimal.getcontext().traps[decimal.Overflow]", "True", "False"],
  ['warnings.filterwarnings("ignore", "noisy")', 'fate("NOISY thing")', "'shown'", "'hidden'"],
  ['warnings.simplefilter("error", Mine)', 'fate("noisy", Mine)', "'shown'", "'raised'"],
  ['warnings.simplefilter("ignore", DeprecationWarning)', 'fate("old", DeprecationWarning)', "'shown'", "'hidden'"],
  ['warnings.simplefilter("error", FutureWarning, append=True)', "warnings.filters[-1][0]", "'ignore'", "'error'"],
  ["logging.basicConfig(level=logging.INFO)", "logging.root.level, len(logging.root.handlers)", "(30, 0)", "(20, 1)"],
  ['logging.getLogger("app.db").setLevel("ERROR")', 'logging.getLogger("app.db").level', "0", "40"],
  ['logging.getLogger("app").propagate = False', 'logging.getLogger("app").propagate', "True", "False"],
  ["logging.disable(logging.DEBUG)", "logging.root.manager.disable", "0", "10"],
  ['logging.addLevelName(5, "TRACE")', "logging.getLevelName(5)", "'Level 5'", "'TRACE'"],
];

const LIBRARY_IMPORTS = "import matplotlib as mpl, numpy as np, pandas as pd, polars as pl";
const LIBRARIES: Case[] = [
  ["pd.set_option('display.max_rows', None)", "pd.get_option('display.max_rows') or 0", "60", "0"],
  ["pd.options.display.float_format = lambda x: f'{x:.1f}!'", "pd.Series([1.5]).to_string()[-4:]", "' 1.5'", "'1.5!'"],
  ["np.set_printoptions(precision=2)", "str(np.array([1 / 3]))", "'[0.33333333]'", "'[0.33]'"],
  ["np.set_printoptions(formatter={'int': '<{}>'.format})", "str(np.array([1]))", "'[1]'", "'[<1>]'"],
  ["np.seterr(divide='raise')", "np.geterr()['divide']", "'warn'", "'raise'"],
  ["pl.Config.set_tbl_rows(2)", "'…' in str(pl.Series(range(6)))", "False", "True"],
  ["pl.Config.set_float_precision(1)", "str(pl.Series([0.125])).split()[-2]", "'0.125'", "'0.1'"],
  ["mpl.rcParams['font.size'] = 20", "mpl.rcParams['font.size']", "10.0", "20.0"],
  ["mpl.rcParams['font.serif'].insert(0, 'Mine')", "mpl.rcParams['font.serif'][0]", "'DejaVu Serif'", "'Mine'"],
  ["mpl.rc('axes', prop_cycle=mpl.cycler(color='rg'))", "len(mpl.rcParams['axes.prop_cycle'])", "10", "2"],
  ["mpl.use('svg')", "mpl.get_backend()", "'agg'", "'svg'"],
];

const changes = (cases: Case[]) => lines(...cases.map(([change]) => change));

async function expectAll(python: Parameters<typeof run>[0], cases: Case[], when: "before" | "after") {
  const { stdout } = await run(python, lines(...cases.map(([, probe]) => `print(repr((${probe})))`)));
  const found = stdout.split("\n");
  expect(cases.map(([change], index) => [change, found[index]])).toEqual(
    cases.map(([change, , before, after]) => [change, when === "before" ? before : after]),
  );
}

describe.for([
  ["the standard library's settings", STANDARD_IMPORTS, STANDARD],
  ["the settings of pandas, numpy, polars and matplotlib", LIBRARY_IMPORTS, LIBRARIES],
] as const)("%s", ([, imports, cases]) => {
  test.for(WAYS_TO_SAVE)("come back at a resume, %s", async ([, way], { open, resume }) => {
    const first = open(way);
    await run(first, lines(imports, changes(cases)));
    const second = await resume(first, way);
    expect(second.lastRestore?.failed).toEqual([]);
    await expectAll(second, cases, "after");
  });

  test.for(VARIABLES_WAYS)("follow an undo and a checkout, %s", async ([, way], { provision }) => {
    const python = provision({ history: true, ...way });
    await run(python, imports);
    const changed = await run(python, changes(cases));
    const undone = await python.undo();
    expect([undone.exact, undone.failed ?? []]).toEqual([false, []]);
    await expectAll(python, cases, "before");
    expect((await python.checkout(changed.executionCount)).failed ?? []).toEqual([]);
    await expectAll(python, cases, "after");
  });
});

test("a rollback takes back the cell's settings, and leaves the earlier ones", async ({ provision }) => {
  const python = provision(TIED);
  await run(python, "import decimal\ndecimal.getcontext().prec = 5");
  const cell = await python.execute("decimal.setcontext(decimal.Context(9, Emax=99))\ntypo", { rollbackOnError: true });
  expect(cell.rolledBack).toBe(true);
  expect(await evaluate(python, "decimal.getcontext().prec, decimal.getcontext().Emax")).toBe("(5, 999999)");
});

test("a `__future__` import holds after a resume, and ends with its undo", async ({ open, resume }) => {
  const options = { history: true, ...TIED };
  const annotation = "def f(x: int): pass\nf.__annotations__['x']";
  const first = open(options);
  await run(first, "from __future__ import annotations");
  const second = await resume(first, options);
  expect(await evaluate(second, annotation)).toBe("'int'");
  await second.undo(2);
  expect(await evaluate(second, annotation)).toBe("<class 'int'>");
});

test("the same settings are stored as the same bytes", async ({ open }) => {
  const python = open();
  await run(python, lines(STANDARD_IMPORTS, changes(STANDARD)));
  const describeSettings = lines(
    "from _ipython_provisioner.snapshot import settings",
    "settings.describe(lambda name, read: read()).hex()",
  );
  const before = await evaluate(python, describeSettings);
  await run(python, changes(STANDARD));
  expect(await evaluate(python, describeSettings)).toBe(before);
});

test("a setting waits for its library, resume after resume", async ({ open, resume }) => {
  const first = open();
  await run(
    first,
    lines(
      "import warnings, pandas",
      'pandas.set_option("display.width", 33)',
      'warnings.simplefilter("error", pandas.errors.PerformanceWarning)',
      "del pandas",
    ),
  );
  const second = await resume(first);
  expect(await evaluate(second, '"pandas" in __import__("sys").modules')).toBe("False");
  const third = await resume(second);
  expect(third.lastRestore?.failed).toEqual([]);
  expect(await evaluate(third, 'import pandas\npandas.get_option("display.width")')).toBe("33");
  const cell = await third.execute('warnings.warn("slow", pandas.errors.PerformanceWarning)');
  expect(cell.error?.ename).toBe("PerformanceWarning");
});

test("the cells' warning filters are laid over the new host's", async ({ open, resume }) => {
  const first = open({ env: { PYTHONWARNINGS: "error::FutureWarning" } });
  await run(first, lines(STANDARD_IMPORTS, 'warnings.filterwarnings("ignore", "noisy")'));
  const second = await resume(first, { env: { PYTHONWARNINGS: "error::UserWarning" } });
  expect(await evaluate(second, 'fate("noisy"), fate("other"), fate("other", FutureWarning)')).toBe(
    "('hidden', 'raised', 'shown')",
  );
});

describe("logging", () => {
  test("prints as it did, once, after each resume", async ({ open, resume }) => {
    const first = open();
    await run(
      first,
      lines(
        "import logging, sys",
        'logging.basicConfig(level="INFO", format="{levelname}|{message}", style="{")',
        "class Loud(logging.Formatter):",
        "    def format(self, record): return record.getMessage().upper()",
        'log = logging.getLogger("app")',
        "log.addHandler(logging.StreamHandler(sys.stdout))",
        "log.handlers[0].setFormatter(Loud())",
        'log.addFilter(lambda record: "secret" not in record.msg)',
      ),
    );
    const cell = await run(await resume(await resume(first)), 'log.info("hello"); log.info("secret"); log.debug("no")');
    expect([cell.stdout, cell.stderr]).toEqual(["HELLO\n", "INFO|hello\n"]);
  });

  test("a handler with a file is named as lost at a resume", async ({ open, resume }) => {
    const first = open();
    await run(first, 'import logging\nlogging.basicConfig(filename="run.log", level="INFO")');
    const second = await resume(first);
    expect(namesOf(second.lastRestore?.failed)).toEqual(["<logging FileHandler of root>"]);
    expect(await evaluate(second, "logging.root.level, logging.root.handlers")).toBe("(20, [])");
  });

  test("an undo removes the handlers that the cell added, and no others", async ({ provision }) => {
    const python = provision({ history: true, ...TIED });
    await run(python, 'import logging\nlogging.basicConfig(filename="run.log")');
    await run(python, 'for name in "ab": logging.root.addHandler(logging.FileHandler(name))');
    expect((await python.undo()).failed ?? []).toEqual([]);
    expect(await evaluate(python, "[each.baseFilename[-7:] for each in logging.root.handlers]")).toBe("['run.log']");
  });
});

describe("what an import has set", () => {
  const module = lines(
    "import logging, os, sys, warnings",
    'os.environ["CHATTY"] = "1"; sys.path.append("plugins")',
    'warnings.filterwarnings("ignore", "from the module")',
    "sys.setrecursionlimit(3000)",
    'log = logging.getLogger("chatty")',
    'log.setLevel("INFO"); log.addHandler(logging.StreamHandler()); log.addHandler(logging.FileHandler("chatty.log"))',
  );
  const probe = "sys.getrecursionlimit(), chatty.log.level, len(chatty.log.handlers), fate('from the module')";

  test("outlasts an undo, since the module does", async ({ dir, provision }) => {
    writeFile(dir, "chatty.py", module);
    const python = provision({ history: true, ...TIED });
    await run(python, STANDARD_IMPORTS);
    await run(python, 'import chatty\nchatty.log.setLevel("ERROR"); warnings.simplefilter("error")');
    await python.undo();
    expect(await evaluate(python, `import chatty\n${probe}, fate("other")`)).toBe("(3000, 20, 2, 'hidden', 'shown')");
    expect(await evaluate(python, 'chatty.os.environ["CHATTY"], sys.path[-1]')).toBe("('1', 'plugins')");
  });

  test("gives way to the cells' later changes at a resume, and is not made twice", async ({ dir, open, resume }) => {
    writeFile(dir, "chatty.py", module);
    const first = open({ history: true });
    await run(
      first,
      lines(STANDARD_IMPORTS, "import chatty", 'chatty.log.setLevel(0); warnings.simplefilter("error")'),
    );
    const second = await resume(first);
    expect(second.lastRestore?.failed).toEqual([]);
    expect(await evaluate(second, probe)).toBe("(3000, 0, 2, 'raised')");
  });
});

describe("a setting that cannot come back", () => {
  const unsaveable = lines(
    "import logging, threading",
    'logging.root.setLevel("INFO")',
    "logging.root.addFilter(lambda record, lock=threading.Lock(): True)",
  );

  test("is named, and costs no other", async ({ open, resume }) => {
    const first = open();
    await run(first, unsaveable);
    const second = await resume(first);
    expect(namesOf(second.lastRestore?.failed)).toEqual(["<logging filters of root>"]);
    expect(reasonFor(second.lastRestore?.failed, "<logging filters of root>")).toContain("lock");
    expect(await evaluate(second, "logging.root.level")).toBe("20");
  });

  test("stays as it is in an undo", async ({ provision }) => {
    const python = provision({ history: true, ...TIED });
    await run(python, unsaveable);
    await run(python, "x = 1");
    await python.undo();
    expect(await evaluate(python, "len(logging.root.filters)")).toBe("1");
  });

  test("is named if its warning category is gone", async ({ open, resume }) => {
    const first = open();
    await run(first, lines(STANDARD_IMPORTS, 'warnings.simplefilter("error", Mine)', "del Mine"));
    expect(namesOf((await resume(first)).lastRestore?.failed)).toEqual(["<warning filter error Mine>"]);
  });
});

test.for(WAYS_TO_SAVE)("a thread inside numpy.random costs a save nothing, %s", async ([, way], { open }) => {
  const python = open(way);
  await run(
    python,
    lines(
      "import numpy, threading",
      "def simulate():",
      "    while True: numpy.random.normal(size=1_000_000)",
      "threading.Thread(target=simulate, daemon=True).start()",
      "while (lock := numpy.random.get_bit_generator().lock).acquire(False): lock.release()",
      "del lock",
    ),
  );
  expect((await save(python)).skipped).toEqual([]);
});

describe("a module that sys.path no longer leads to", () => {
  test("comes back with its objects after a %cd, and not its namesake", async ({ dir, open, resume }) => {
    writeFile(dir, "shapes.py", "import units\nclass Square: sides = units.FOUR");
    writeFile(dir, "units.py", "FOUR = 4");
    writeFile(dir, "src/models/tree.py", "class Tree: pass");
    writeFile(dir, "data/units.py", "FOUR = 'wrong'");
    const first = open();
    await run(first, "from shapes import Square\nfrom src.models.tree import Tree\nboth = Square(), Tree()\n%cd data");
    const third = await resume(await resume(first));
    expect(third.lastRestore?.failed).toEqual([]);
    expect(await evaluate(third, "both[0].sides, isinstance(both[1], Tree)")).toBe("(4, True)");
    expect(await evaluate(third, 'del __import__("sys").modules["units"]\nimport units\nunits.FOUR')).toBe("'wrong'");
  });

  test("is not imported until it is wanted", async ({ dir, open, resume }) => {
    writeFile(dir, "lib/tools/__init__.py", "");
    writeFile(dir, "lib/tools/saw.py", "teeth = 9");
    const first = open();
    await run(first, 'import sys\nsys.path.append("lib")\nimport tools\nsys.path.pop()\ndel tools');
    const third = await resume(await resume(first));
    expect(await evaluate(third, '"tools" in sys.modules')).toBe("False");
    expect(await evaluate(third, "from tools import saw\nsaw.teeth")).toBe("9");
  });

  test("is searched for as usual if its file has moved", async ({ dir, open, resume }) => {
    writeFile(dir, "shapes.py", "sides = 4");
    writeFile(dir, "data/keep");
    const first = open();
    await run(first, "import shapes\n%cd data");
    await first.dispose();
    renameSync(join(dir, "shapes.py"), join(dir, "data/shapes.py"));
    expect(await evaluate(await resume(first), "shapes.sides")).toBe("4");
  });
});
