// Makes the tarballs that are published. Each is put together in a temporary folder, so the checkout stays as it is.
import { chmodSync, cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { output, readJson } from "../run.js";
import { licences } from "./licences.js";
import { platforms } from "./platforms.js";

/**
 * The root package, with the platform packages in place of binaries. They are named only here: in the checkout's
 * package.json they would tie the lock file to a version that is not yet published.
 */
export function packRoot(destination) {
  const { scripts, devDependencies, overrides, napi, ...manifest } = readJson("package.json");
  const files = manifest.files.filter((name) => !/\.(node|guest)$/.test(name));
  const optionalDependencies = Object.fromEntries(platforms.map((each) => [each.manifest.name, manifest.version]));
  return pack({ ...manifest, files, optionalDependencies }, destination, (folder) => {
    for (const name of [...files, "README.md"]) cpSync(name, join(folder, name), { recursive: true });
  });
}

export function packPlatform(platform, { addon, guest }, destination) {
  return pack(platform.manifest, destination, (folder) => {
    const binary = (ending) => join(folder, `ipython-provisioner.${platform.name}.${ending}`);
    cpSync(addon, binary("node"));
    cpSync(guest, binary("guest"));
    chmodSync(binary("guest"), 0o755);
    cpSync(join(platform.folder, "README.md"), join(folder, "README.md"));
    writeFileSync(join(folder, "THIRD-PARTY-LICENSES"), licences(platform, addon));
  });
}

/** Gives the tarball's path. */
function pack(manifest, destination, fill) {
  const folder = mkdtempSync(join(tmpdir(), "ipython-provisioner-stage-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  fill(folder);
  cpSync("LICENSE", join(folder, "LICENSE"));
  writeFileSync(join(folder, "package.json"), `${JSON.stringify({ ...manifest, ...repository() }, null, 2)}\n`);
  mkdirSync(destination, { recursive: true });
  return resolve(destination, output("npm", ["pack", folder, "--loglevel=error", "--pack-destination", destination]));
}

/** Provenance needs the manifest to name the repository that the workflow runs in. */
function repository() {
  const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: name } = process.env;
  return server && name ? { repository: { type: "git", url: `git+${server}/${name}.git` } } : {};
}
