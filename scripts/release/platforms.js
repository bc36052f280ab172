// The platform packages, which are the folders of `npm/`.
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fail, readJson } from "../run.js";

const RUST_CPU = { x64: "x86_64", arm64: "aarch64" };
const RUST_SYSTEM = { darwin: "apple-darwin", linux: "unknown-linux", win32: "pc-windows-gnu" };

/** Each has its `name` (`linux-x64-gnu`), its `folder` and `manifest`, and the `triple` that Rust knows it by. */
export const platforms = readdirSync("npm", { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map(({ name }) => {
    const [os, cpu, libc] = name.split("-");
    const triple = [RUST_CPU[cpu], RUST_SYSTEM[os], libc].filter(Boolean).join("-");
    return { name, os, libc, triple, folder: `npm/${name}`, manifest: readJson(`npm/${name}/package.json`) };
  });

export const platformNamed = (name) =>
  platforms.find((each) => each.name === name) ??
  fail(`There is no platform package for \`${name}\`\n\nhint: name a folder of npm/`);

/** Has cargo strip a release build, except for macOS. `Cargo.toml` says why. */
export const stripVariables = (os) => (os === "darwin" ? {} : { CARGO_PROFILE_RELEASE_STRIP: "symbols" });

/** What cargo needs in its environment, to build for `platform` with these further `flags` for rustc. */
export function cargoVariables({ os, libc }, flags = []) {
  // For musl it would otherwise link statically, which a shared library cannot.
  const all = [...flags, ...(libc === "musl" ? ["-Ctarget-feature=-crt-static"] : [])];
  return { CARGO_ENCODED_RUSTFLAGS: all.join("\x1f"), ...(os === "win32" && { LIBNODE_PATH: emptyLibnode() }) };
}

/** napi insists on linking `libnode.dll` with MinGW, though the addon looks Node's functions up when it loads. */
function emptyLibnode() {
  const folder = resolve(".cache/libnode");
  mkdirSync(folder, { recursive: true });
  // An archive with no members, which the linker takes under any name.
  writeFileSync(join(folder, "libnode.dll"), "!<arch>\n");
  return folder;
}
