// `npm run stage -- NAME...` makes the tarballs of a release, and prints their paths. It publishes nothing.
// A name is `root`, a folder of `npm/`, or `here`: this machine's platform package, with the binaries of `npm run build`.
import { parseArgs } from "node:util";
import { fail } from "../run.js";
import { build, builtPlatform } from "../setup.js";
import { compile } from "./compile.js";
import { platformNamed, platforms } from "./platforms.js";
import { packPlatform, packRoot } from "./tarballs.js";

const options = { into: { type: "string", default: ".cache/release" } };
const { values, positionals: names } = parseArgs({ options, allowPositionals: true });
const usage = `hint: name \`root\`, \`here\`, or any of ${platforms.map(({ name }) => name).join(", ")}`;

function stage(name) {
  if (name === "root" || name === "here") build();
  if (name === "root") return packRoot(values.into);
  if (name !== "here") return packPlatform(platformNamed(name), compile(platformNamed(name)), values.into);
  const built = `ipython-provisioner.${builtPlatform()}`;
  return packPlatform(platformNamed(builtPlatform()), { addon: `${built}.node`, guest: `${built}.guest` }, values.into);
}

if (names.length === 0) fail(`Nothing to stage\n\n${usage}`);
for (const name of names) console.log(stage(name));
