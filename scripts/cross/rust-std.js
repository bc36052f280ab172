// Rust's standard library for another target, on a machine whose toolchain lacks it and cannot fetch it.
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { output, run } from "../run.js";

/** The flags for rustc that find the library of `triple`, which is built from conda-forge's sources if need be. */
export function standardLibraryFlags(triple) {
  if (existsSync(output("rustc", ["--print=target-libdir", `--target=${triple}`]))) return [];
  const version = output("rustc", ["--version"]).split(" ")[1];
  const folder = resolve(`.cache/rust-std/${version}`);
  const sysroot = join(folder, triple);
  if (!existsSync(sysroot)) build(triple, sources(version, folder), sysroot);
  return [`--sysroot=${sysroot}`];
}

function sources(version, folder) {
  const library = join(folder, "library");
  if (existsSync(library)) return library;
  const prefix = join(folder, "package");
  const flags = ["--yes", "--quiet", "--no-deps", "--channel=conda-forge"];
  run("micromamba", ["create", ...flags, `--prefix=${prefix}`, `rust-src=${version}`]);
  cpSync(join(prefix, "lib/rustlib/src/rust/library"), library, { recursive: true });
  // As a shared library it would need the target's linker, and nothing here loads one.
  const manifest = join(library, "std/Cargo.toml");
  writeFileSync(manifest, readFileSync(manifest, "utf8").replace(/^crate-type = .*/m, 'crate-type = ["rlib"]'));
  return library;
}

function build(triple, library, sysroot) {
  console.error(`Building Rust's standard library for ${triple}`);
  const [work, draft] = [`${sysroot}.work`, `${sysroot}.draft`];
  // For a target that links statically, cargo needs a warning of rustc's that `--cap-lints` would hide.
  const linking = triple.endsWith("musl") ? " -Ctarget-feature=-crt-static" : "";
  const env = {
    ...process.env,
    RUSTC_BOOTSTRAP: "1",
    // Keeps the library's copies of crates such as `libc` apart from a program's own.
    __CARGO_DEFAULT_LIB_METADATA: "cross",
    CARGO_PROFILE_RELEASE_DEBUG: "0",
    RUSTFLAGS: `-Zforce-unstable-if-unmarked -Cembed-bitcode=yes --cap-lints=allow${linking}`,
  };
  const manifest = `--manifest-path=${library}/sysroot/Cargo.toml`;
  const flags = ["--quiet", "--release", "--features=backtrace,panic-unwind", `--target-dir=${work}`];
  run("cargo", ["build", ...flags, `--target=${triple}`, manifest], { env });

  const [built, libdir] = [join(work, triple, "release/deps"), join(draft, "lib/rustlib", triple, "lib")];
  mkdirSync(libdir, { recursive: true });
  for (const name of readdirSync(built)) if (name.endsWith(".rlib")) cpSync(join(built, name), join(libdir, name));
  for (const name of triple.endsWith("windows-gnu") ? ["rsbegin", "rsend"] : []) {
    const [source, object] = [`${library}/rtstartup/${name}.rs`, `${libdir}/${name}.o`];
    run("rustc", [`--target=${triple}`, "--emit=obj", "-O", "-o", object, source], { env });
  }
  rmSync(work, { recursive: true });
  renameSync(draft, sysroot);
}
