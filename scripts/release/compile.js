// Builds one platform's two binaries. Linux can build for all of them, and sets up the compilers that it lacks.
import { delimiter, join } from "node:path";
import { install } from "../cross/debian.js";
import { standardLibraryFlags } from "../cross/rust-std.js";
import { environment } from "../python.js";
import { run } from "../run.js";
import { checkMachO } from "./mach-o.js";
import { cargoVariables, stripVariables } from "./platforms.js";

/** The first with `posix_spawn_file_actions_addchdir_np`, which starts every process. */
const OLDEST_GLIBC = "2.29";
/** As old as Node 20 goes on arm64. */
const OLDEST_MACOS = "11.0";

const ADDON = {
  darwin: "libipython_provisioner.dylib",
  linux: "libipython_provisioner.so",
  win32: "ipython_provisioner.dll",
};

/** Gives the paths of the addon and the guest. `profile` is cargo's: `release` or `dev`. */
export function compile(platform, { profile = "release" } = {}) {
  const { os, libc, triple } = platform;
  const { command, variables } = toolchain(os);
  const flags = standardLibraryFlags(triple);
  const env = { ...process.env, ...variables, ...stripVariables(os), ...cargoVariables(platform, flags) };
  const target = `--target=${triple}${libc === "gnu" ? `.${OLDEST_GLIBC}` : ""}`;
  // One at a time, so that neither takes on the features that the other asks of a dependency.
  for (const what of ["--features=binding", "--package=ipython-provisioner-guest"]) {
    run("cargo", [command, `--profile=${profile}`, "--locked", target, what], { env });
  }
  const folder = join(process.env.CARGO_TARGET_DIR ?? "target", triple, profile === "dev" ? "debug" : profile);
  const binaries = {
    addon: join(folder, ADDON[os]),
    guest: join(folder, `ipython-provisioner-guest${os === "win32" ? ".exe" : ""}`),
  };
  if (os === "darwin") Object.values(binaries).forEach(checkMachO);
  return binaries;
}

/** Installs what compiles C and links for `os`, and gives the command of cargo that uses it. */
function toolchain(os) {
  if (os === "win32") {
    if (process.platform === "linux") install("gcc-mingw-w64-x86-64-win32");
    return { command: "build" };
  }
  const variables = os === "darwin" ? { MACOSX_DEPLOYMENT_TARGET: OLDEST_MACOS } : {};
  if (os === "darwin" && process.platform === "darwin") return { command: "build", variables };
  // Zig can aim at any C library from any host.
  const PATH = [environment("cross"), process.env.PATH].join(delimiter);
  return { command: "zigbuild", variables: { ...variables, PATH } };
}
