// Random sessions, against a plain Python that replays the cells which should have survived.
import { execFileSync } from "node:child_process";
import type { IpythonKernelProvisioner } from "ipython-provisioner";
import { expect } from "vitest";
import {
  abortCell,
  CAN_BE_EXACT,
  CRASHES,
  evaluate,
  lines,
  type ProvisionerOptions,
  PYTHON,
  run,
  SLEEPS,
  seeded,
  TIED,
  test,
  WITHOUT_COPIES,
} from "./support.js";

const STEPS = 45;
const SEEDS = (process.env.IPYTHON_PROVISIONER_TEST_SEEDS ?? "1,2").split(",").map(Number);

const FIRST_CELL = lines(
  "import time",
  "class Box:",
  "    def __repr__(self): return f'Box({vars(self)})'",
  "a, b, box, table = [], [], Box(), {}",
  "def scale(n): return n",
);

/** Each is given a number that no other cell has. */
const CELLS = [
  (n: number) => `a.append(${n})`,
  (n: number) => `b = a; b.append(-${n})`,
  (n: number) => `a = [*a, ${n}]`,
  (n: number) => `table[${n % 3}] = b`,
  (n: number) => `box.held = [a, ${n}]`,
  (n: number) => `def scale(n): return n * ${n} + len(a)`,
  (n: number) => `extra${n % 3} = {${n}}`,
  (n: number) => `globals().pop("extra${n % 3}", None);`,
  (n: number) => `Box.size = ${n}`,
];

const DESCRIBE = `repr([a, b, box, table, a is b, [v is b for v in table.values()], scale(1), getattr(box, "size", 0),
  isinstance(box, Box), [globals().get(f"extra{n}") for n in range(3)]])`;

/** They come and go in the mixed way. Being no variables, they are invisible to the model. */
const TIE_CELLS = [TIED.bootstrapCode, 'vars(__import__("sys")).pop("tie", None);'];

/** The cells whose effects a state has, and the state that an undo leads to. */
interface State {
  effects: string[];
  previous?: State;
}

/** One provisioner, and what its state must be. */
class Subject {
  readonly after = new Map<number, State>();

  constructor(
    public python: IpythonKernelProvisioner,
    public state: State,
  ) {}

  ran(cell: number | undefined, ...effects: string[]): void {
    this.state = { effects: [...this.state.effects, ...effects], previous: this.state };
    if (cell) this.after.set(cell, this.state);
  }
}

function replay(states: State[]): string[] {
  const script = lines(
    "import json, sys",
    "for cells in json.load(sys.stdin):",
    "    namespace = {}",
    "    for cell in cells: exec(cell, namespace)",
    `    print(repr(eval(${JSON.stringify(DESCRIBE)}, namespace)))`,
  );
  const input = JSON.stringify(states.map(({ effects }) => [FIRST_CELL, ...effects]));
  return execFileSync(PYTHON, ["-c", script], { input, encoding: "utf8" }).trimEnd().split(/\r?\n/);
}

const WAYS: [string, ProvisionerOptions][] = [
  ["the default way", {}],
  ["the variables way", TIED],
  ["without frozen copies", WITHOUT_COPIES],
  ["mixed", {}],
];

test.for(WAYS.flatMap((way) => SEEDS.map((seed) => [...way, seed] as const)))(
  "%s, %$: a kernel has what its surviving cells give in plain Python",
  { timeout: 180_000 },
  async ([name, way, seed], { open, fork }) => {
    const below = seeded(seed * 7919);
    const oneOf = <Item>(items: Item[]) => items[below(items.length)] as Item;
    const options = { ...way, history: { keep: 999 } };
    const main = new Subject(open(options), { effects: [] });
    const seen: { steps: string; state: State; description: string | undefined }[] = [];
    const [log, ways] = [[`seed ${seed}`], new Set<boolean | undefined>()];
    let count = 0;

    const change = async (subject: Subject) => {
      const code = oneOf(CELLS)(++count);
      subject.ran((await run(subject.python, code)).executionCount, code);
    };
    const look = async (subject: Subject) => {
      const cell = await run(subject.python, DESCRIBE);
      seen.push({ steps: log.join(", "), state: subject.state, description: cell.result });
      subject.ran(cell.executionCount);
    };
    const steps: Record<string, (code: string) => Promise<unknown>> = {
      cell: () => change(main),
      fail: async (code) => main.ran((await main.python.execute(`${code}\n1 / 0`)).executionCount, code),
      abort: async (code) => main.ran((await abortCell(main.python, `${code}\n${SLEEPS}`)).executionCount, code),
      async rollback(code) {
        const cell = await main.python.execute(`${code}\n1 / 0`, { rollbackOnError: true });
        ways.add(cell.exact);
        main.ran(undefined);
      },
      async crash(code) {
        await main.python.execute(`${code}\n${CRASHES}`);
        main.ran(undefined);
      },
      async undo() {
        let cells = 0;
        for (const wanted = 1 + below(4); cells < wanted && main.state.previous; cells++)
          main.state = main.state.previous;
        if (cells > 0) ways.add((await main.python.undo(cells)).exact);
      },
      async checkout() {
        const [cell, state] = oneOf([...main.after]);
        ways.add((await main.python.checkout(cell)).exact);
        main.state = state;
      },
      async fork() {
        const [at, state] = below(2) ? oneOf([...main.after]) : [undefined, main.state];
        const child = new Subject(await fork(main.python, { at }), state);
        await change(child);
        await look(child);
        if (below(2)) {
          await main.python.adopt(child.python);
          main.state = { effects: child.state.effects, previous: main.state };
        }
        await child.python.dispose();
      },
      async resume() {
        await main.python.dispose();
        main.python = open(options);
      },
    };

    main.after.set((await run(main.python, FIRST_CELL)).executionCount ?? 0, main.state);
    for (let step = 0; step < STEPS; step++) {
      const kind = oneOf([...Object.keys(steps), "cell", "cell", "undo"]);
      log.push(kind);
      if (name === "mixed" && below(3) === 0) main.ran((await run(main.python, oneOf(TIE_CELLS))).executionCount);
      await steps[kind]?.(oneOf(CELLS)(++count));
      if (below(2)) await look(main);
    }
    seen.push({ steps: log.join(", "), state: main.state, description: await evaluate(main.python, DESCRIBE) });

    const expected = replay(seen.map(({ state }) => state));
    for (const [index, { steps, description }] of seen.entries()) expect(description, steps).toBe(expected[index]);
    expect(ways.has(true)).toBe(CAN_BE_EXACT && !way.bootstrapCode);
  },
);
