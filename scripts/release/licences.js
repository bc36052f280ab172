// The notices that must go with a platform's binaries.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fail, output } from "../run.js";

const NOTICE = /^(licen[cs]e|copying|copyright|notice|unlicense)/i;
/** Where a crate keeps the C code that it compiles in. */
const VENDORED = { "rquickjs-sys": ["quickjs"] };
const RULE = "=".repeat(80);

const HEADER = `The addon and the guest hold code of the projects below, of SQLite, which is in the public domain, and of
Rust's standard library (MIT OR Apache-2.0; copyright the Rust Project contributors). The texts of their licences follow.`;

/** The text of THIRD-PARTY-LICENSES. A licence that several projects share word for word is given once. */
export function licences({ os, triple }, addon) {
  // A build on Windows itself is made with Microsoft's compiler.
  const runtime = os === "win32" && process.platform === "linux" ? [mingw()] : [];
  const projects = [cloudpickle(addon), ...runtime, ...linkedCrates(triple).map(describeCrate)];
  const holders = new Map();
  for (const { name, texts } of projects) {
    for (const text of texts) holders.set(text.trim(), [...(holders.get(text.trim()) ?? []), name]);
  }
  const list = projects.map(({ name, terms }) => `${name}: ${terms}`).join("\n");
  const sections = [...holders].map(([text, names]) => `${RULE}\n${names.join("\n")}\n${RULE}\n\n${text}`);
  return `${[HEADER, list, ...sections].join("\n\n")}\n`;
}

/** From the addon itself, in which `embed_prelude.rs` has put it. */
function cloudpickle(addon) {
  const text = readFileSync(addon, "utf8").match(/\0vendor\/cloudpickle\.LICENSE\0([^\0]+)/)?.[1];
  if (!text) fail(`Cannot find cloudpickle's licence in ${addon}`);
  return { name: "cloudpickle", terms: "BSD-3-Clause", texts: [text] };
}

function mingw() {
  const text = readFileSync("/usr/share/doc/mingw-w64-common/copyright", "utf8");
  return { name: "the MinGW-w64 runtime", terms: "ZPL-2.1 and others; see below", texts: [text] };
}

function linkedCrates(triple) {
  const cargo = (...args) => output("cargo", [...args, "--quiet", "--locked", "--all-features"]);
  const tree = cargo("tree", "--workspace", `--target=${triple}`, "--edges=normal,no-proc-macro", "--prefix=none");
  const linked = new Set(tree.match(/^\S+ \S+/gm));
  const { packages } = JSON.parse(cargo("metadata", "--format-version=1", `--filter-platform=${triple}`));
  return packages.filter(({ name, version, source }) => source && linked.has(`${name} v${version}`));
}

/** Some crates ship no text. Their terms and authors are then all that there is to pass on. */
function describeCrate({ name, version, license, authors, manifest_path: manifest }) {
  const folders = ["", ...(VENDORED[name] ?? [])].map((folder) => join(dirname(manifest), folder));
  const texts = folders.flatMap((folder) =>
    readdirSync(folder, { withFileTypes: true })
      .filter((entry) => entry.isFile() && NOTICE.test(entry.name))
      .map((entry) => readFileSync(join(folder, entry.name), "utf8")),
  );
  if (!license && texts.length === 0) fail(`The crate ${name} states no licence`);
  const terms = `${license ?? "see below"}${authors.length > 0 ? `; by ${authors.join(", ")}` : ""}`;
  return { name: `${name} ${version}`, terms, texts };
}
