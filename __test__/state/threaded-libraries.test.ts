// The exact way with real libraries, at sizes at which they start their threads.
import { expect } from "vitest";
import { CAN_BE_EXACT, CRASHES, evaluate, FORKS_ARE_EXACT, lines, run, test } from "./support.js";

/** For each: a cell that makes state, one that wrecks it, and an expression that computes with it. */
const LIBRARIES: Record<string, [make: string, wreck: string, use: string]> = {
  numpy: [
    "import numpy as np\nrng = np.random.default_rng(0); matrix = rng.integers(9, size=(600, 600)) * 1.0; view = matrix[::2]",
    "matrix[:] = 0",
    "float((view @ matrix).sum()), view.base is matrix",
  ],
  "pandas with Arrow": [
    lines(
      "import pandas as pd, pyarrow.csv",
      "pd.DataFrame({'k': rng.integers(50, size=300_000), 's': rng.integers(999, size=300_000)}).to_csv('rows.csv', index=False)",
      "frame = pd.read_csv('rows.csv', engine='pyarrow', dtype_backend='pyarrow'); arrow = pyarrow.csv.read_csv('rows.csv')",
    ),
    "frame.drop(columns='s', inplace=True)",
    "int(frame.groupby('k').s.sum().max()), arrow.group_by('k').aggregate([('s', 'sum')]).num_rows",
  ],
  polars: [
    "import polars as pl\ntable = pl.read_csv('rows.csv')",
    "table.drop_in_place('s')",
    "table.lazy().group_by('k').agg(pl.col('s').sum()).sort('k').collect().row(7)",
  ],
  DuckDB: [
    "import duckdb\nduck = duckdb.connect(); duck.execute('create table t as select range n from range(2000000)')",
    "duck.execute('drop table t')",
    "duck.execute('select count(distinct n % 1000), sum(n) from t').fetchone()",
  ],
  SQLite: [
    lines(
      "import sqlite3",
      "lite = sqlite3.connect(':memory:'); lite.execute('create table t (n)')",
      "lite.executemany('insert into t values (?)', zip(range(100_000)))",
    ),
    "lite.execute('delete from t')",
    "lite.execute('select sum(n) from t').fetchone(), lite.in_transaction",
  ],
  "scikit-learn": [
    lines(
      "from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor",
      "X = rng.random((3000, 8)); y = X[:, 0] * 9",
      "boosted = HistGradientBoostingRegressor(max_iter=5).fit(X, y); forest = RandomForestRegressor(4, n_jobs=2).fit(X, y)",
    ),
    "forest.estimators_.clear(); boosted.fit(X, -y)",
    "round(boosted.predict(X).sum(), 3), round(forest.predict(X).sum(), 3)",
  ],
  LightGBM: [
    "import lightgbm\nbooster = lightgbm.train({'verbose': -1}, lightgbm.Dataset(X, y), 5, keep_training_booster=True)",
    "booster.rollback_one_iter()",
    "round(booster.predict(X).sum(), 3)",
  ],
  matplotlib: [
    lines(
      "import io, zlib, matplotlib.figure",
      "figure = matplotlib.figure.Figure(); axes = figure.subplots(); axes.plot(y[:99]); axes.set_title('Title')",
      "def draw():",
      "    figure.savefig(pixels := io.BytesIO(), format='raw')",
      "    return zlib.crc32(pixels.getvalue())",
    ),
    "axes.clear(); matplotlib.rcParams['savefig.dpi'] = 10",
    "draw()",
  ],
  openpyxl: [
    lines(
      "import openpyxl",
      "book = openpyxl.Workbook()",
      "for n in range(500): book.active.append([n, f'row {n}'])",
      "def reread():",
      "    book.active.column_dimensions['B'].width = 30; book.save(saved := io.BytesIO())",
      "    return openpyxl.load_workbook(saved).active['B500'].value",
    ),
    "book.active.delete_rows(1, 400)",
    "reread()",
  ],
  "lxml and python-docx": [
    lines(
      "import docx, lxml.etree",
      "tree = lxml.etree.fromstring('<a>' + '<b/>' * 5000 + '</a>'); document = docx.Document(); document.add_paragraph('kept')",
    ),
    "tree.clear(); document.add_paragraph('wrong')",
    "tree.xpath('count(b)'), [each.text for each in document.paragraphs]",
  ],
  asyncio: [
    "import asyncio\nqueue = asyncio.Queue(); await queue.put(1); await asyncio.to_thread(int)",
    "await queue.get()",
    "queue.qsize(), await asyncio.gather(asyncio.to_thread(abs, -1), asyncio.sleep(0.01, 2))",
  ],
  "executors and tqdm": [
    "import concurrent.futures, tqdm\npool = concurrent.futures.ThreadPoolExecutor(4)",
    "pool.shutdown()",
    "sum(tqdm.tqdm(pool.map(abs, range(99)), file=io.StringIO()))",
  ],
};

const all = (part: number) => Object.values(LIBRARIES).map((cells) => cells[part] ?? "");
const WRECK = all(1).join("\n");
const USE = `{${Object.entries(LIBRARIES).map(([name, [, , use]]) => `"${name}": (${use})`)}}`;

test.runIf(CAN_BE_EXACT)(
  "libraries compute the same after an undo, a rollback, a crash and a fork",
  { timeout: 240_000 },
  async ({ provision, fork }) => {
    // Waiting threads must sleep: where tests share the processors, spinning ones starve each other.
    const env = {
      OMP_NUM_THREADS: "3",
      OPENBLAS_NUM_THREADS: "3",
      POLARS_MAX_THREADS: "3",
      OMP_WAIT_POLICY: "passive",
    };
    const python = provision({ history: true, env });
    for (const make of all(0)) await run(python, make);
    const expected = await evaluate(python, USE);
    expect(Number(await evaluate(python, "len(__import__('os').listdir('/proc/self/task'))"))).toBeGreaterThan(10);

    for (let generation = 0; generation < 2; generation++) {
      await run(python, WRECK);
      expect(await python.undo()).not.toHaveProperty("inexactReason");
      expect(await evaluate(python, USE)).toBe(expected);

      expect(await python.execute(`${WRECK}\n1 / 0`, { rollbackOnError: true })).toHaveProperty("exact", true);
      await python.execute(`${WRECK}\n${CRASHES}`);
      expect(await run(python, USE)).toMatchObject({ result: expected, restart: { exact: true } });

      if (!FORKS_ARE_EXACT) continue;
      const child = await fork(python);
      await run(python, WRECK);
      expect(await evaluate(child, USE)).toBe(expected);
      expect((await python.adopt(child)).exact).toBe(true);
    }
    expect(await evaluate(python, USE)).toBe(expected);
  },
);

test("tqdm's lock can still be given to a pool's workers", async ({ python }) => {
  await run(
    python,
    lines(
      "import io, multiprocessing, tqdm",
      "def count(n): return sum(tqdm.tqdm(range(n), file=io.StringIO()))",
      "count(1); lock = tqdm.tqdm.get_lock()",
      "shared = lock if multiprocessing.get_start_method() == 'fork' else lock.mp_lock",
      "with multiprocessing.Pool(2, tqdm.tqdm.set_lock, (shared,)) as pool: got = pool.map(count, [3, 4])",
    ),
  );
  expect(await evaluate(python, "got, count(5)")).toBe("([3, 6], 10)");
});
