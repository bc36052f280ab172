// `npm run lint` runs every checker, even after one has failed. `npm run format` applies what they can fix.
import { installDevTools } from "./dependencies.js";
import { environment } from "./python.js";
import { fail, succeeds } from "./run.js";
import { build } from "./setup.js";

const bin = environment("lint");
const biome = "node_modules/.bin/biome";

const mypy = (platform, excluded) => [
  `${bin}/mypy`,
  `--platform=${platform}`,
  `--exclude=${excluded}`,
  "--follow-imports=silent",
  `--cache-dir=.cache/mypy-${platform}`,
];

const formatters = [
  ["cargo", "fmt", "--all"],
  [biome, "check", "--write"],
  [`${bin}/ruff`, "check", "--fix-only"],
  [`${bin}/ruff`, "format"],
];

const checkers = [
  ["cargo", "fmt", "--all", "--check"],
  ["cargo", "clippy", "--workspace", "--all-targets", "--all-features", "--", "-D", "warnings"],
  [process.execPath, "scripts/rust-layers.js"],
  [biome, "check", "--error-on-warnings"],
  ["node_modules/.bin/tsc", "--project", "tsconfig.check.json"],
  [`${bin}/ruff`, "check"],
  [`${bin}/ruff`, "format", "--check"],
  mypy("linux", "sys/windows"),
  mypy("darwin", "sys/windows"),
  // Fails on any use of a name that the Windows half lacks, outside of the code for supervisors, copies and launchers.
  mypy("win32", "sys/posix|supervisor/|checkpoint/|relay.py|remote_files.py|start.py"),
  [`${bin}/lint-imports`, "--no-cache", "--no-logo"],
  [process.execPath, "scripts/api/check-comments.js"],
  [process.execPath, "scripts/release/version.js", "--check"],
  [process.execPath, "scripts/release/check-package.js"],
];

const writing = process.argv.includes("--write");
installDevTools();
if (!writing) build(); // tsc needs the addon's generated types.

const failed = (writing ? formatters : checkers).filter(([command, ...args]) => !succeeds(command, args));
if (failed.length > 0) fail(failed.map((words) => `Failed: ${words.join(" ")}`).join("\n"));
