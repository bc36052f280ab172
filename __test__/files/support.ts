import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { IS_WINDOWS, MODE } from "../support/index.js";

export const FOLLOWING = { history: { files: true } };

export const NO_LOCAL_FILES = [
  MODE === "launcher",
  "the files of a kernel elsewhere neither follow nor are copied",
] as const;

/** Python that writes `text` to a file, and makes its folders. */
export const writes = (path: string, text: string): string =>
  `(p := __import__("pathlib").Path(${JSON.stringify(path)})).parent.mkdir(parents=True, exist_ok=True); p.write_bytes(${JSON.stringify(text)}.encode()); del p`;

/** Each file's text, each link's target and each folder, by path. */
export function contentsOf(dir: string, { withModes = false } = {}, under = ""): Record<string, string> {
  const entries = readdirSync(join(dir, under)).flatMap((name): [string, string][] => {
    const path = under + name;
    const stat = lstatSync(join(dir, path));
    const mode = withModes && !IS_WINDOWS ? ` ${stat.mode.toString(8)}` : "";
    if (stat.isSymbolicLink()) return [[path, `-> ${readlinkSync(join(dir, path))}`]];
    if (!stat.isDirectory()) return [[path, readFileSync(join(dir, path), "utf8") + mode]];
    return [[path, `/${mode}`], ...Object.entries(contentsOf(dir, { withModes }, `${path}/`))];
  });
  return Object.fromEntries(entries);
}
