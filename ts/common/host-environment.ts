import { isSystemText } from "./checks.js";

/** The host's variables as they are now. Under Bun and in workers, native code cannot read them itself. */
export function hostEnvironment(): Record<string, string | undefined> {
  return Object.fromEntries(Object.entries(process.env).filter((entry) => entry.every(isSystemText)));
}
