// Best-of-N: each attempt runs in a fork with its own copy of the files, and the winner's work is adopted.
// Usage: node examples/best-of-n.js EMPTY_FOLDER
import { mkdirSync } from "node:fs";
import { IpythonKernelProvisioner } from "ipython-provisioner";

/** A model would write these. Each defines `predict`. */
const ATTEMPTS = {
  constant: "mean = fmean(ys)\npredict = lambda x: mean",
  linear: "slope, offset = linear_regression(xs, ys)\npredict = lambda x: slope * x + offset",
  quadratic: "slope, offset = linear_regression([x * x for x in xs], ys)\npredict = lambda x: slope * x * x + offset",
};

const LOAD = `
import csv, json
from pathlib import Path
from statistics import fmean, linear_regression
xs, ys = zip(*[map(float, row) for row in csv.reader(Path("points.csv").read_text().splitlines())])`;

const SAVE = `Path("model.json").write_text(json.dumps({"name": name, "at_100": predict(100)}));`;

const folder = process.argv[2] ?? "best-of-n";
mkdirSync(folder, { recursive: true });
const python = new IpythonKernelProvisioner(folder, { history: { files: true } });
await python.files.write("points.csv", Array.from({ length: 50 }, (_, x) => `${x},${3 * x * x + (x % 5)}\n`).join(""));
await python.execute(LOAD);

const attempts = await Promise.all(
  Object.entries(ATTEMPTS).map(async ([name, code]) => {
    const fork = await python.fork({ files: "copy" });
    const { status } = await fork.execute(`${code}\n${SAVE}`, { inputs: { name } });
    const error = status === "ok" ? await fork.get("fmean(abs(predict(x) - y) for x, y in zip(xs, ys))") : Infinity;
    console.log(`${name}: off by ${error.toFixed(1)}`);
    return { name, fork, error };
  }),
);

const [winner] = attempts.sort((one, other) => one.error - other.error);
const { files } = await python.adopt(winner.fork);
await Promise.all(attempts.map(({ fork }) => fork.dispose()));
console.log(`Adopted \`${winner.name}\`, and its ${files.restored.join(", ")}`);
console.log(await python.files.read("model.json", "utf8"));
await python.dispose();
