import { createRequire } from "node:module";
import type * as Native from "./native.js";

let addon: typeof Native | undefined;

/** Loads the Rust core, on first use. */
export function loadAddon(): typeof Native {
  addon ??= findAddon();
  return addon;
}

function findAddon(): typeof Native {
  const { platform, arch } = process;
  if (platform === "win32") {
    throw new Error("ipython-provisioner does not run on Windows yet\n\nhint: run it inside WSL");
  }
  const require = createRequire(import.meta.url);
  const targets = (platform === "linux" ? ["-gnu", "-musl"] : [""]).map((libc) => `${platform}-${arch}${libc}`);
  for (const target of targets) {
    try {
      return require(`../../ipython-provisioner.${target}.node`);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "MODULE_NOT_FOUND") throw error;
    }
  }
  throw new Error(
    `Cannot load ipython-provisioner: it has no addon for ${platform}-${arch}\n\n` +
      "hint: install it from its git repository with Rust on PATH, which builds one",
  );
}
