// The platform packages, which are the folders of `npm/`.
import { readdirSync } from "node:fs";
import { readJson } from "../run.js";

const RUST_CPU = { x64: "x86_64", arm64: "aarch64" };

/** Each has its `name` (`linux-x64-gnu`), its `folder` and `manifest`, and the `triple` that Rust knows it by. */
export const platforms = readdirSync("npm", { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map(({ name }) => {
    const [os, cpu, libc] = name.split("-");
    const triple = `${RUST_CPU[cpu]}-${os === "darwin" ? "apple-darwin" : `unknown-linux-${libc}`}`;
    return { name, os, libc, triple, folder: `npm/${name}`, manifest: readJson(`npm/${name}/package.json`) };
  });

/** What cargo needs in its environment. For musl it would otherwise link statically, which a shared library cannot. */
export const cargoVariables = ({ libc, triple }) =>
  libc === "musl"
    ? { [`CARGO_TARGET_${triple.toUpperCase().replaceAll("-", "_")}_RUSTFLAGS`]: "-C target-feature=-crt-static" }
    : {};
