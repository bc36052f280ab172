// Wine 10, unpacked under .cache/ with its own glibc. Wine 8, which Debian 12 has, lacks a DLL that Rust and Bun import.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { unpackFromDebian13 } from "../cross/debian.js";
import { uv } from "../python.js";
import { run, whenChanged } from "../run.js";

export const FOLDER = resolve(".cache/windows");
const ROOT = join(FOLDER, "wine");
const PREFIX = join(FOLDER, "prefix");
const LIBRARIES = join(ROOT, "usr/lib/x86_64-linux-gnu");
const [LOADER, SERVER] = ["wine64", "wineserver64"].map((name) => join(ROOT, "usr/lib/wine", name));
const PACKAGES = ["wine", "wine64", "libwine", "libz-mingw-w64", "libc6", "libgcc-s1", "libunwind8", "liblzma5"];
const ATTEMPTS = 3;
const SERVER_DIED = Symbol("server died");

export const DRIVE_C = join(PREFIX, "drive_c");

/** Only these: a Linux path in a variable such as `VIRTUAL_ENV` would mislead a Windows program. */
const variables = {
  HOME: FOLDER,
  PATH: "/usr/bin:/bin",
  // Windows programs then get the code pages 1252 and 437, neither of which is UTF-8.
  LC_ALL: "C.UTF-8",
  WINEPREFIX: PREFIX,
  WINELOADER: LOADER,
  WINESERVER: SERVER,
  WINEDEBUG: "-all",
  // No installer of .NET or of a browser, no menus and no debugger. Python's own C runtime comes before Wine's.
  WINEDLLOVERRIDES: "mscoree=;mshtml=;winemenubuilder.exe=;winedbg.exe=;ucrtbase=n,b",
};

/** How Windows programs spell a path under `DRIVE_C`. */
export const onWindows = (path) => path.replace(DRIVE_C, "C:").replaceAll("/", "\\");

export function installWine() {
  whenChanged("wine", { inputs: ["scripts/windows/wine.js"], outputs: [SERVER, DRIVE_C] }, () => {
    console.error("Setting up Wine");
    rmSync(ROOT, { recursive: true, force: true });
    unpackFromDebian13(ROOT, PACKAGES);
    const patchelf = join(ROOT, "patchelf");
    uv("pip", "install", `--target=${patchelf}`, "patchelf");
    const ownLibraries = ["--set-interpreter", `${LIBRARIES}/ld-linux-x86-64.so.2`, "--force-rpath", "--set-rpath"];
    for (const program of [LOADER, SERVER]) run(`${patchelf}/bin/patchelf`, [...ownLibraries, LIBRARIES, program]);
    // The package's script of that name would look in /usr.
    run("ln", ["--symbolic", "--force", "wineserver64", join(ROOT, "usr/lib/wine/wineserver")]);
    // Away from /usr, the server looks for its code pages one folder deeper.
    symlinkSync(".", join(ROOT, "usr/share/wine/wine"));
    // The package's install script would do this: a mark in the header makes a DLL one of Wine's own.
    const zlib = readFileSync(join(ROOT, "usr/x86_64-w64-mingw32/lib/zlib1.dll"));
    zlib.fill(0, 64, 96).write("Wine builtin DLL", 64);
    writeFileSync(join(LIBRARIES, "wine/x86_64-windows/zlib1.dll"), zlib);
    run(LOADER, ["wineboot", "--init"], { env: variables, stdio: "ignore" });
    run(SERVER, ["--wait"], { env: variables });
  });
}

const quietly = { env: variables, stdio: "ignore" };

/** Sets variables that Wine takes from its registry, and not from the environment. */
export function setInRegistry(settings) {
  for (const [name, value] of Object.entries(settings)) {
    run(LOADER, ["reg", "add", "HKCU\\Environment", "/f", "/v", name, "/d", value], quietly);
  }
  run(SERVER, ["--wait"], quietly);
}

/** Runs a Windows program, prints its output once it has ended, and says whether it succeeded. */
export async function succeedsUnderWine(program, args, options) {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const status = await runWithServer(program, args, options);
    if (status !== SERVER_DIED) return status === 0;
    console.error("Wine's own server has died, which leaves its programs hanging");
  }
  return false;
}

async function runWithServer(program, args, { cwd, env }) {
  // Windows programs cannot write to a Unix pipe.
  const log = join(FOLDER, `output-${process.pid}.log`);
  const file = openSync(log, "a");
  // This fails if one is running already, which is then not ours to end.
  run(SERVER, ["--persistent"], { env: variables, stdio: ["ignore", file, file] });
  const serverEnded = once(spawn(SERVER, ["--wait"], quietly), "exit");
  const child = spawn(LOADER, [program, ...args], {
    cwd,
    env: { ...variables, ...env },
    stdio: ["ignore", file, file],
  });
  const [status] = await Promise.race([once(child, "exit"), serverEnded.then(() => [SERVER_DIED])]);
  child.kill("SIGKILL");
  spawnSync(SERVER, ["--kill"], quietly);
  await serverEnded;
  closeSync(file);
  await new Promise((written) => process.stdout.write(readFileSync(log), written));
  rmSync(log);
  return status;
}
