// `npm run pin`: resolves the dependency groups of pyproject.toml for every supported Python.
// Existing pins are kept; `npm run pin -- --upgrade` moves them.
import { uv } from "./python.js";

const flags = ["--universal", "--python-version=3.10", "--no-annotate", "--custom-compile-command=npm run pin"];

for (const group of ["bench", "cross", "lint", "test"]) {
  uv("pip", "compile", ...flags, "--group", group, "-o", `scripts/requirements/${group}.txt`, ...process.argv.slice(2));
}
