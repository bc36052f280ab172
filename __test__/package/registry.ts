import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { basename, dirname, join } from "node:path";
import { root } from "./project.js";

export interface Listing {
  manifest: { name: string; version: string };
  tarball: Buffer;
}

const tar = (...args: string[]) => execFileSync("tar", args, { maxBuffer: 64 << 20 });

export const listTarball = (path: string): Listing => ({
  manifest: JSON.parse(tar("-xOf", path, "package/package.json").toString()),
  tarball: readFileSync(path),
});

export const listFolder = (path: string): Listing => ({
  manifest: JSON.parse(readFileSync(join(path, "package.json"), "utf8")),
  // Half of the dependencies' files are sources and maps, which only make each install slower.
  tarball: tar("-czf", "-", "--exclude=src", "--exclude=*.map", "-C", dirname(path), basename(path)),
});

/** A registry on loopback, so that the package managers themselves choose among the platform packages. */
export async function startRegistry(listings: Listing[]): Promise<{ url: string; close: () => void }> {
  const known = new Map(listings.map((listing) => [listing.manifest.name, listing]));
  const server = createServer((request, response) => {
    const [name = "", file] = decodeURIComponent(request.url?.slice(1) ?? "").split("/-/");
    // Dependencies come from the checkout.
    const installed = join(root, "node_modules", name);
    if (!known.has(name) && existsSync(join(installed, "package.json"))) known.set(name, listFolder(installed));
    const listing = known.get(name);
    if (!listing) return response.writeHead(404).end("{}");
    if (file) return response.end(listing.tarball);
    const { version } = listing.manifest;
    const dist = { tarball: `${url}${name}/-/${basename(name)}-${version}.tgz` };
    const packument = {
      name,
      "dist-tags": { latest: version },
      versions: { [version]: { ...listing.manifest, dist } },
    };
    return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(packument));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  return { url, close: () => server.close().closeAllConnections() };
}
