// The release build of one platform's two binaries.
import { join } from "node:path";
import { run } from "../run.js";
import { cargoVariables } from "./platforms.js";

/** The first with `posix_spawn_file_actions_addchdir_np`, which starts every process. */
const OLDEST_GLIBC = "2.29";
/** As old as Node 20 goes on arm64. */
const OLDEST_MACOS = "11.0";

/** Gives the paths of the addon and the guest. Linux links through Zig, which can aim at any C library from any host. */
export function compile(platform) {
  const { os, libc, triple } = platform;
  const env = { ...process.env, ...cargoVariables(platform), MACOSX_DEPLOYMENT_TARGET: OLDEST_MACOS };
  const target = `--target=${triple}${libc === "gnu" ? `.${OLDEST_GLIBC}` : ""}`;
  // One at a time, so that neither takes on the features that the other asks of a dependency.
  for (const what of ["--features=binding", "--package=ipython-provisioner-guest"]) {
    run("cargo", [os === "linux" ? "zigbuild" : "build", "--release", "--locked", target, what], { env });
  }
  const folder = join(process.env.CARGO_TARGET_DIR ?? "target", triple, "release");
  return {
    addon: join(folder, `libipython_provisioner.${os === "darwin" ? "dylib" : "so"}`),
    guest: join(folder, "ipython-provisioner-guest"),
  };
}
