// Debian's packages: installed on this machine, or taken from Debian 13 without touching this machine's own release.
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fail, output, run, succeeds } from "../run.js";

const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";

/** Installs those of `packages` that are missing. */
export function install(...packages) {
  const missing = packages.filter((name) => !succeeds("dpkg", ["--status", name], { stdio: "ignore" }));
  if (missing.length === 0) return;
  const [program, ...words] = [...(process.getuid() === 0 ? [] : ["sudo"]), "env", "DEBIAN_FRONTEND=noninteractive"];
  const apt = (...args) => run(program, [...words, "apt-get", "-qq", ...args], { stdio: ["ignore", "ignore", 2] });
  apt("update");
  apt("install", "--no-install-recommends", ...missing);
}

/**
 * Unpacks `packages` of Debian 13 into `folder`, from the mirror that this machine uses. For another `architecture` it
 * also unpacks all that they depend on, since this machine has none of that.
 */
export function unpackFromDebian13(folder, packages, architecture) {
  const work = resolve(`${folder}.apt`);
  for (const part of ["lists/partial", "archives/partial"]) mkdirSync(join(work, part), { recursive: true });
  writeFileSync(join(work, "status"), "");
  writeFileSync(join(work, "sources.list"), `deb [signed-by=${KEYRING}] ${mirror()} trixie main\n`);
  const settings = {
    "Dir::Etc::SourceList": join(work, "sources.list"),
    "Dir::Etc::SourceParts": "-",
    "Dir::Cache": work,
    "Dir::State::Lists": join(work, "lists"),
    "Dir::State::status": join(work, "status"),
    "APT::Sandbox::User": "root",
    ...(architecture && { "APT::Architecture": architecture, "APT::Architectures": architecture }),
  };
  const flags = ["-qq", ...Object.entries(settings).map(([name, value]) => `-o${name}=${value}`)];
  const debs = join(work, "archives");
  run("apt-get", [...flags, "update"]);
  const fetch = architecture ? ["install", "--download-only", "--no-install-recommends"] : ["download"];
  run("apt-get", [...flags, ...fetch, ...packages], { cwd: debs });
  const names = readdirSync(debs).filter((name) => name.endsWith(".deb"));
  for (const name of names) run("dpkg", ["--extract", join(debs, name), folder]);
  rmSync(work, { recursive: true });
}

function mirror() {
  const sources = output("apt-get", ["indextargets", "--no-release-info", "--format=$(REPO_URI)"]).split("\n");
  return (
    sources.find((address) => address.endsWith("/debian/")) ??
    fail("apt knows no mirror of Debian\n\nhint: run this on Debian, or in a container of it")
  );
}
