// `npm run demo`: analyses the interpreter's own standard library, aborts a runaway cell, undoes a mistake, tries
// several forks, and resumes in a second process, which is this script again with the snapshot folder as its argument.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { IpythonKernelProvisioner } from "ipython-provisioner";

const [, script, resumeFrom] = process.argv;
const snapshotDir = resumeFrom ?? mkdtempSync(join(tmpdir(), "demo-state-"));
const python = new IpythonKernelProvisioner(process.cwd(), { snapshotDir, history: true });

const DENSITIES = {
  normal: "-math.log(stdev) - ((n - mean) / stdev) ** 2 / 2 - math.log(math.tau) / 2",
  exponential: "-math.log(mean) - n / mean",
  "log-normal": "math.log(logs.pdf(math.log(n)) / n)",
};

const fit = (name, density) => `
import math, statistics
model, values = "${name}", list(lengths.values())
mean, stdev = statistics.fmean(values), statistics.stdev(values)
logs = statistics.NormalDist.from_samples(map(math.log, values))
(score := round(statistics.fmean(${density} for n in values), 3))`;

async function show(title, source, options) {
  const code = source.trim();
  console.log(`\n# ${title}\n${code.replace(/^/gm, "│ ")}`);
  const cell = await python.execute(code, { onStream: (chunk, name) => process[name].write(chunk), ...options });
  if (cell.status === "error") throw new Error(cell.error.traceback.join("\n"));
  if (cell.result) console.log(cell.result);
  console.log(`[${cell.status} after ${Math.round(cell.durationMs)} ms]`);
}

async function analyse() {
  await python.ensure(console.log);

  await show(
    "Find the standard library's sources",
    `
import ast, collections, pathlib, sysconfig
root = pathlib.Path(sysconfig.get_path("stdlib"))
skipped = {"site-packages", "dist-packages", "test", "tests", "idlelib", "lib2to3"}
files = sorted(path for path in root.rglob("*.py") if skipped.isdisjoint(path.relative_to(root).parts))
f"{len(files)} files in {root}"`,
  );

  await show(
    "Parse them all, with progress streamed as it is printed",
    `
lengths, imported = {}, collections.Counter()
for done, path in enumerate(files, 1):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            lengths[f"{path.relative_to(root)}:{node.lineno} {node.name}"] = node.end_lineno - node.lineno + 1
        elif isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
    if done % 100 == 0 or done == len(files):
        print(f"{done:4} of {len(files)} files, {len(lengths):,} functions")
imported.most_common(5)`,
  );

  const stop = new AbortController();
  const abortSoon = (chunk) => {
    process.stdout.write(chunk);
    setTimeout(() => stop.abort(), 1000);
  };
  await show(
    "A runaway cell, aborted after one second",
    `
print("Looking for a function with no lines...")
attempts = 0
while min(lengths.values()) > 0:
    attempts += 1`,
    { signal: stop.signal, onStream: abortSoon },
  );

  await show(
    "The variables survived",
    `
def longest(count):
    for name in sorted(lengths, key=lengths.get, reverse=True)[:count]:
        print(f"{lengths[name]:5} lines  {name}")

print(f"The runaway made {attempts:,} attempts. The longest of {len(lengths):,} functions:")
longest(5)`,
  );
}

async function undoMistake() {
  await show(
    "Put them into an in-memory database",
    `
import sqlite3
db = sqlite3.connect(":memory:")
db.execute("create table functions (name, lines)").executemany("insert into functions values (?, ?)", lengths.items());`,
  );
  await show("A mistake that wrecks the database and the data", 'db.execute("drop table functions")\nlengths.clear()');
  const began = performance.now();
  const undone = await python.undo();
  console.log(`\npython.undo() takes ${Math.round(performance.now() - began)} ms, and gives`, undone);
  await show("The mistake is undone", 'db.execute("select count(*) from functions").fetchone()');
}

async function adoptBestFork() {
  console.log("\n# Each of three forks fits another distribution to the lengths");
  const attempts = await Promise.all(
    Object.entries(DENSITIES).map(async ([name, density]) => {
      const fork = await python.fork();
      const { result } = await fork.execute(fit(name, density));
      console.log(`${name}: mean log-likelihood ${result}`);
      return { fork, score: Number(result) };
    }),
  );
  const [best] = attempts.toSorted((one, other) => other.score - one.score);
  console.log("python.adopt(best) gives", await python.adopt(best.fork));
  await Promise.all(attempts.map(({ fork }) => fork.dispose()));
  await show("The best fork's state is ours now", "model, score");
}

async function resume() {
  console.log(`\n# That kernel is gone. A new host, process ${process.pid}, opens its snapshot folder`);
  await python.ensure(console.log);
  console.log(`Restored: ${python.lastRestore.restored.join(", ")}`);
  await show("Data and functions are back, with nothing parsed again", "longest(3)");
}

if (resumeFrom) {
  await resume().finally(() => python.dispose());
} else {
  process.on("exit", () => rmSync(snapshotDir, { recursive: true, force: true }));
  await analyse()
    .then(undoMistake)
    .then(adoptBestFork)
    .finally(() => python.dispose());
  execFileSync(process.execPath, [script, snapshotDir], { stdio: "inherit" });
}
