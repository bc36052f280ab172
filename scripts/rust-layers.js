// Checks that the modules of `src/` depend on each other one way, and that only `sys` knows the operating system.
// rustc allows cycles within a crate, and has no lint for either rule.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** A module may use only those on earlier lines. */
const LAYERS = [
  ["checkpoint", "types"],
  ["error", "frame", "log", "runtime"],
  ["sys"],
  ["cache", "output", "store"],
  ["files", "process"],
  ["events", "launcher", "sandbox"],
  ["packages"],
  ["placement", "session"],
  ["state"],
  ["code_mode", "kernel", "report"],
  ["binding", "typescript"],
];
const SYSTEM =
  /\b(?:(?:nix|libc|windows_sys)(?=::)|os::(?:fd|unix|linux|macos|windows)|net::(?:unix|windows)|Unix(?:Stream|Listener)|(?:Owned|Raw)(?:Fd|Handle)|cfg!?\((?:not\()?(?:unix|windows))\b/g;

const layerOf = (name) => LAYERS.findIndex((layer) => layer.includes(name));

/** The first names of the paths at the start of `text`: `a::b` gives a, and `{a::{b, c}, d}` gives a and d. */
function firstNames(text) {
  if (!text.startsWith("{")) return text.match(/^\w+/) ?? [];
  const names = [];
  let depth = 0;
  for (const [, mark, name] of text.matchAll(/([{},])\s*(\w*)/g)) {
    depth += { "{": 1, "}": -1, ",": 0 }[mark];
    if (depth === 0) break;
    if (depth === 1 && name) names.push(name);
  }
  return names;
}

function* violations(file, source) {
  const path = file.replace(/(\/mod)?\.rs$/, "").split("/");
  const [own, code] = [path[0], source.replace(/^\s*\/\/.*$/gm, "")];
  if (layerOf(own) < 0) return yield `\`${own}\` has no layer in scripts/rust-layers.js`;
  for (const match of code.matchAll(/\bcrate::|(?:\bsuper::)+/g)) {
    const reachesRoot = match[0] === "crate::" || match[0].length / "super::".length >= path.length;
    for (const name of reachesRoot ? firstNames(code.slice(match.index + match[0].length)) : []) {
      if (name !== own && layerOf(name) >= layerOf(own)) yield `\`${own}\` must not use \`${name}\``;
    }
  }
  // The JavaScript guest is a program of its own, with its own `sys.rs`.
  if (!/^sys\/(unix\/|windows\/|mod\.rs)/.test(file) && !file.endsWith("/sys.rs")) {
    const withoutTests = code.split(/^#\[cfg\(test\)\]\nmod tests \{/m)[0];
    for (const name of new Set(withoutTests.match(SYSTEM))) yield `\`${name}\` belongs in sys/unix or sys/windows`;
  }
}

const root = process.argv[2] ?? "src";
for (const file of readdirSync(root, { recursive: true }).sort()) {
  if (!file.endsWith(".rs") || file === "lib.rs") continue;
  for (const violation of violations(file, readFileSync(join(root, file), "utf8"))) {
    console.error(`${join(root, file)}: ${violation}`);
    process.exitCode = 1;
  }
}
