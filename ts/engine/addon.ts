import { createRequire } from "node:module";
import type * as Native from "./native.js";

interface Addon {
  path: string;
  exports: typeof Native;
}

let addon: Addon | undefined;

/** Loads the Rust core, on first use. */
export function loadAddon(): typeof Native {
  addon ??= findAddon();
  return addon.exports;
}

/** The file that the Rust core is loaded from. */
export function addonPath(): string {
  addon ??= findAddon();
  return addon.path;
}

/** The program that runs JavaScript scripts, which is shipped beside the addon. */
export const guestPath = (): string => addonPath().replace(/\.node$/, ".guest");

function findAddon(): Addon {
  const { platform, arch } = process;
  if (platform === "win32") {
    throw new Error("ipython-provisioner does not run on Windows yet\n\nhint: run it inside WSL");
  }
  const require = createRequire(import.meta.url);
  const targets = (platform === "linux" ? ["-gnu", "-musl"] : [""]).map((libc) => `${platform}-${arch}${libc}`);
  for (const target of targets) {
    try {
      const path = require.resolve(`../../ipython-provisioner.${target}.node`);
      return { path, exports: require(path) };
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "MODULE_NOT_FOUND") throw error;
    }
  }
  throw new Error(
    `Cannot load ipython-provisioner: it has no addon for ${platform}-${arch}\n\n` +
      "hint: install it from its git repository with Rust on PATH, which builds one",
  );
}
