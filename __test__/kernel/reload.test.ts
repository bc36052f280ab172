import { utimesSync } from "node:fs";
import { formatForModel } from "ipython-provisioner";
import { expect } from "vitest";
import { abortCell, evaluate, py, run, test, tracebackOf, WAYS, writeFile } from "../state/support.js";

/** `@V@` is 1 in the first version of a module and 2 in the second, so both have the same size. */
const version = (source: string, number: number) => source.replaceAll("@V@", `${number}`);

test.for<[name: string, source: string, before: string, check: string]>([
  [
    "functions, wherever they are held",
    "def f(n=@V@): return n, @V@",
    "import functools; from m import f as g; held = [g], {g: g}, functools.partial(g)",
    "m.f() == g() == held[0][0]() == held[1][m.f]() == held[2]() == (m.V, m.V)",
  ],
  [
    "decorated functions, and wrappers of a cell's function",
    py`
      import functools
      def tag(f):
          def wrapper(): return f(), @V@
          return wrapper
      @tag
      def plain(): return @V@
      @functools.cache
      def cached(): return @V@
    `,
    "from m import plain; held = [m.cached]; m.cached(); mine = m.tag(lambda: 0)",
    "(plain(), held[0](), mine()) == ((m.V, m.V), m.V, (0, m.V))",
  ],
  [
    "instances, properties, super() and subclasses",
    py`
      import abc
      class Base(abc.ABC):
          def f(self): return @V@
      class A(Base):
          class Inner:
              def f(self): return @V@
          def f(self): return super().f() * 10 + @V@
          @property
          def p(self): return @V@
          @classmethod
          def c(cls): return cls, @V@
      DEFAULT = A()
    `,
    "class Mine(m.A):\n  def f(self): return super().f()\nA = m.A; a = A(); b = Mine(); inner = A.Inner(); bound = a.f",
    py`
      (a.f() == b.f() == bound() == m.DEFAULT.f() == 11 * m.V and a.p == inner.f() == m.V and b.c() == (Mine, m.V)
       and type(m.DEFAULT) is A is m.A and m.Base.__subclasses__() == [A] and type(inner) is A.Inner)
    `,
  ],
  [
    "dataclasses",
    py`
      from dataclasses import dataclass
      @dataclass(frozen=True)
      class P:
          x: int
          y@V@: int = @V@
      @dataclass(slots=True)
      class S:
          x: int = @V@
          def f(self): return self.x, @V@
    `,
    "p = m.P(0); s = m.S(0)",
    'p == m.P(0) and repr(p) == f"P(x=0, y{m.V}={m.V})" and s.f() == (0, m.V) and s == m.S(0) and m.S().x == m.V',
  ],
  [
    "enums",
    py`
      import enum
      class Color(enum.Enum):
          RED = @V@
          ONLY@V@ = 9
          def f(self): return @V@
      class Level(enum.IntEnum):
          LOW = 0
          HIGH = @V@
      class Mode(enum.Flag):
          R = 1
          W = 2
    `,
    "red = (m.Color.RED,); low = m.Level.LOW; high = m.Level.HIGH; both = m.Mode.R | m.Mode.W",
    py`
      (red[0] is m.Color.RED is m.Color(m.V) and red[0].f() == red[0].value == m.V and low is m.Level.LOW
       and [type(each) for each in m.Color] == [m.Color] * 2 and m.Color(9).name == f"ONLY{m.V}"
       and high is m.Level.HIGH == m.V and both is m.Mode.R | m.Mode.W)
    `,
  ],
  [
    "pydantic models and the enums in them",
    py`
      import enum, pydantic
      class Kind(enum.Enum):
          A = "a"
      class Item(pydantic.BaseModel):
          kind: Kind
          size: int = @V@
          def f(self): return @V@
    `,
    'from m import Item, Kind; item = Item(kind="a")',
    py`
      (item.f() == Item(kind="a").size == m.V and Item(kind="a").kind is item.kind is Kind.A
       and type(item) is type(Item.model_validate({"kind": "a"})) is m.Item)
    `,
  ],
  [
    "removed names, and not those that a cell set",
    "def f@V@(): pass\nclass A:\n  def f@V@(self): pass",
    "a = m.A(); m.extra = m.A.extra = 0",
    'all([name for name in dir(each) if name[0] in "ef"] == ["extra", f"f{m.V}"] for each in (m, a))',
  ],
  [
    "constants, unless the cell has assigned them",
    "A = B = C = @V@\nUNSET = object()",
    "from m import A, B as b, C\nC = 1; other = 1; unset = [m.UNSET]",
    "(A, b, C, other) == (m.V, m.V, 1, 1) and unset[0] is m.UNSET",
  ],
  ["a star import", "A = @V@\nB@V@ = 0", "from m import *", 'A == m.V and f"B{m.V}" in globals()'],
])("each edit reaches %s", async ([, source, before, check], { dir, python }) => {
  const write = (number: number) => writeFile(dir, "m.py", version(`${source}\nV = @V@\n`, number));
  write(1);
  await run(python, `import m\n${before}`);
  for (const number of [2, 3]) {
    write(number);
    const cell = await run(python, `m.V, ${check.trim()}`);
    expect([cell.result, cell.notices]).toEqual([`(${number}, True)`, ["Reloaded `m`."]]);
  }
});

test("a method can gain super(), and a class a base", async ({ dir, python }) => {
  writeFile(dir, "m.py", "class A:\n  def f(self): return 1");
  await run(python, "from m import A\nclass Mine(A): pass\na = A(); b = Mine(); bound = a.f");
  writeFile(dir, "m.py", "class B:\n  def f(self): return 2\nclass A(B):\n  def f(self): return super().f() + 1");
  expect(await evaluate(python, "a.f(), b.f(), bound(), isinstance(b, A)")).toBe("(3, 3, 3, True)");
});

test("instances that cannot follow their class are named, and still work", async ({ dir, python }) => {
  const source = (fields: string) => `import typing\nclass P(typing.NamedTuple):\n  ${fields}`;
  writeFile(dir, "m.py", source("x: int"));
  await run(python, "from m import P\np = P(1)");
  writeFile(dir, "m.py", source("w: int; x: int"));
  expect(await run(python, "p, P(1, 2)")).toMatchObject({
    result: "(P(x=1), P(w=1, x=2))",
    notices: ["Reloaded `m`. Existing instances of `P` keep the old class, since its fields or bases changed."],
  });
});

test("modules are reloaded after those that they import, through unchanged ones", async ({ dir, python }) => {
  writeFile(dir, "app.py", "total = 0");
  writeFile(dir, "pkg/__init__.py", "from .rates import *");
  writeFile(dir, "pkg/rates.py", "VAT = 1");
  writeFile(dir, "user.py", 'from pkg import VAT\nprint("ran")\ndef vat(): return VAT');
  writeFile(dir, "local.py", "from pkg import *\nVAT = 1");
  await run(python, "import app, user, local\nfrom pkg import VAT");
  writeFile(dir, "app.py", "from pkg import VAT, FEE\ntotal = VAT + FEE");
  writeFile(dir, "pkg/rates.py", "VAT = 2\nFEE = 10");
  expect(await run(python, "app.total, user.vat(), VAT, local.VAT")).toMatchObject({
    result: "(12, 2, 2, 1)",
    stdout: "",
    notices: ["Reloaded `pkg.rates`, `app`."],
  });
});

test("an import for type checkers does not affect the order", async ({ dir, python }) => {
  const base = "import typing\nif typing.TYPE_CHECKING:\n  import top\nV = @V@";
  const write = (number: number) => {
    writeFile(dir, "base.py", version(base, number));
    writeFile(dir, "top.py", version("from base import V\ntotal = V + @V@", number));
  };
  write(1);
  await run(python, "import base, top");
  write(2);
  expect(await evaluate(python, "top.total")).toBe("4");
});

test("a dataclass in another module inherits a new field", async ({ dir, python }) => {
  const dataclass = "import dataclasses\n@dataclasses.dataclass\nclass";
  writeFile(dir, "base.py", `${dataclass} Base:\n  x: int = 1`);
  writeFile(dir, "child.py", `from base import Base\n${dataclass} Child(Base):\n  z: int = 3`);
  await run(python, "from child import Child");
  writeFile(dir, "base.py", `${dataclass} Base:\n  x: int = 1\n  y: int = 2`);
  expect(await evaluate(python, "Child(y=5)")).toBe("Child(x=1, y=5, z=3)");
});

test("an edit of the same size and time is seen, here and by a new process", async ({ dir, python }) => {
  const write = (number: number) => utimesSync(writeFile(dir, "m.py", `V = ${number}`), 1e9, 1e9);
  write(1);
  await run(python, "import subprocess, sys\nsys.dont_write_bytecode = False\nimport m");
  write(2);
  const inChild = 'subprocess.check_output([sys.executable, "-c", "import m; print(m.V)"])';
  expect(await evaluate(python, `m.V, int(${inChild})`)).toBe("(2, 2)");
});

test("a touch, other line ends and an installed package are no edit", async ({ dir, python }) => {
  writeFile(dir, "m.py", "V = 1\n");
  writeFile(dir, "site-packages/lib.py", "V = 1");
  await run(python, 'import sys; sys.path.append("site-packages")\nimport m, lib');
  writeFile(dir, "site-packages/lib.py", "V = 2");
  for (const source of ["V = 1\n", "V = 1\r\n"]) {
    writeFile(dir, "m.py", source);
    expect(await run(python, "lib.V")).toMatchObject({ result: "1", stderr: "" });
  }
  writeFile(dir, "m.py", 'V = """\r\n"""\r\n');
  expect(await evaluate(python, "m.V")).toBe("'\\n'");
});

test("a cell that edits a module and fails in it is told why", async ({ dir, python }) => {
  writeFile(dir, "m.py", "def f(): return 1 / 0");
  const cell = await python.execute('import m\nwrite("m.py", "def f(): return [][0]")\nm.f()');
  expect(tracebackOf(cell)).toContain("return 1 / 0");
  expect(formatForModel(cell).text).toContain("The source of `m` changed during this cell, which ran the old code.");
  expect(tracebackOf(await python.execute("m.f()"))).toMatch(/return \[\]\[0\].*IndexError/s);
});

test("a reload that fails halfway leaves all of the old code", async ({ dir, python }) => {
  const source = py`
    import enum, registry
    V = @V@
    ONLY@V@ = 0
    def f(): return @V@ / 0
    registry.handlers["f"] = f
    class A:
        def f@V@(self): return super().__init__() or @V@
    class E(enum.Enum):
        X = @V@
  `.trim();
  writeFile(dir, "registry.py", "handlers = {}");
  writeFile(dir, "m.py", version(source, 1));
  await run(python, "import m, registry\nfrom m import V, f\na = m.A()");
  writeFile(dir, "m.py", `${version(source, 2)}\nraise ValueError("no")`);
  const notices = ["Could not reload `m`, so its old code is still in use: ValueError: no (line 10)"];
  const state = 'V, m.V, m.ONLY1, a.f1(), m.E(1).value, hasattr(a, "f2"), hasattr(m, "ONLY2")';
  expect(await run(python, state)).toMatchObject({ result: "(1, 1, 0, 1, 1, False, False)", notices });
  expect(await run(python, 'registry.handlers["f"] is f is m.f')).toMatchObject({ result: "True", stderr: "" });
  const failed = await python.execute("f()");
  expect([failed.notices, tracebackOf(failed)]).toEqual([notices, expect.stringContaining("return 1 / 0")]);

  writeFile(dir, "m.py", "\ndef f(:");
  expect((await run(python, "V")).notices).toEqual([expect.stringMatching(/in use: SyntaxError: .* \(line 2\)$/)]);
  writeFile(dir, "m.py", version(source, 3));
  expect(await evaluate(python, "V, a.f3()")).toBe("(3, 3)");
});

test("a reload that lacked a module is tried again", async ({ dir, python }) => {
  writeFile(dir, "m.py", "V = 1");
  await run(python, "import m");
  writeFile(dir, "m.py", "from later import V");
  expect(await evaluate(python, "m.V")).toBe("1");
  writeFile(dir, "later.py", "V = 2");
  expect(await evaluate(python, "m.V")).toBe("2");
});

test("a reload can be aborted, and does not hold up the next cell", async ({ dir, python }) => {
  writeFile(dir, "m.py", "V = 1");
  await run(python, "import m");
  writeFile(dir, "m.py", 'V = 2\nprint("ready")\nwhile True: pass');
  const cell = await abortCell(python, "ran = True");
  expect(cell).toMatchObject({ status: "aborted", notices: [expect.stringContaining("in use: KeyboardInterrupt")] });
  expect(await evaluate(python, 'm.V, "ran" in globals()')).toBe("(1, False)");
});

test("autoreload: false leaves only the notice", async ({ dir, provision }) => {
  const python = provision({ autoreload: false });
  writeFile(dir, "m.py", "V = 1");
  await run(python, "import m");
  writeFile(dir, "m.py", "V = 2");
  expect(await run(python, "m.V")).toMatchObject({
    result: "1",
    notices: ["The source of `m` changed after it was imported. The old code is still in use."],
  });
  expect((await run(python, "m.V")).stderr).toBe("");
});

const STATEFUL = 'N = 100@V@\nLIMITS = {"rows": @V@}\nclass A:\n  def f(self): return @V@';
const IMPORTS = "import m\nfrom m import N, LIMITS, A\na = A()";
const SEEN = 'N, LIMITS["rows"], m.LIMITS["rows"], a.f(), type(a) is A is m.A';

test.for(WAYS)("the edit holds after an undo and in a fork, %s", async ([, way], { dir, provision, fork }) => {
  const python = provision({ history: true, ...way });
  writeFile(dir, "m.py", version(STATEFUL, 1));
  await run(python, IMPORTS);
  writeFile(dir, "m.py", version(STATEFUL, 2));
  expect(await evaluate(await fork(python), SEEN)).toBe("(1002, 2, 2, 2, True)");
  await run(python, "N = 0");
  await python.undo();
  expect(await evaluate(python, SEEN)).toBe("(1002, 2, 2, 2, True)");
  writeFile(dir, "m.py", version(STATEFUL, 3));
  expect(await evaluate(python, SEEN)).toBe("(1003, 3, 3, 3, True)");
});

test("imported names follow edits after a resume", async ({ dir, open, resume }) => {
  const first = open();
  writeFile(dir, "m.py", version(STATEFUL, 1));
  await run(first, IMPORTS);
  const python = await resume(first);
  writeFile(dir, "m.py", version(STATEFUL, 2));
  expect(await evaluate(python, SEEN)).toBe("(1002, 2, 2, 2, True)");
});

test("a module whose top level used an edited constant runs again, and no other", async ({ dir, python }) => {
  writeFile(dir, "config.py", "VAT = 19");
  writeFile(dir, "price.py", "from config import VAT as RATE\ndef gross(net, vat=RATE): return net + vat");
  writeFile(dir, "rates.py", "import config\nRATES = {'book': config.VAT}");
  writeFile(dir, "late.py", "from config import VAT\nCACHE = {}\ndef vat(): return VAT");
  await run(python, "import late, price, rates\nlate.CACHE['kept'] = 1");
  writeFile(dir, "config.py", "VAT = 25");
  expect(await evaluate(python, "price.gross(100), rates.RATES, late.vat(), late.CACHE")).toBe(
    "(125, {'book': 25}, 25, {'kept': 1})",
  );
});
