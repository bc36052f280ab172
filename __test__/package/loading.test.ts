// What a user is told when the addon cannot be loaded.
import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { writeFile } from "../support/files.js";
import { inherited, root, runner, temporaryFolder } from "./project.js";

// Reading extra certificates can take Node longer than the rest of its start.
const run = runner({ ...inherited, NODE_EXTRA_CA_CERTS: undefined });
const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const ADDON = readdirSync(root).find((name) => name.endsWith(".node")) ?? "";
const PLATFORM = ADDON.split(".")[1];
const isGlibc = ADDON.includes("-gnu");

/** A project that has the package's JavaScript, and no addon. */
function bareProject(): string {
  const folder = temporaryFolder();
  for (const name of ["dist", "package.json"]) {
    cpSync(join(root, name), join(folder, "node_modules/ipython-provisioner", name), { recursive: true });
  }
  return folder;
}

const addonFile = (platform = PLATFORM) =>
  `node_modules/ipython-provisioner-${platform}/ipython-provisioner.${platform}.node`;

/** The message with which a cell is refused, or its result. `machine` overrides fields of `process`. */
async function refusal(folder: string, machine = {}): Promise<string> {
  const script = `
    import { IpythonKernelProvisioner } from "ipython-provisioner";
    for (const [name, value] of Object.entries(${JSON.stringify(machine)})) Object.defineProperty(process, name, { value });
    const python = new IpythonKernelProvisioner(".");
    console.log(await python.execute("6 * 7").then((cell) => cell.result, (error) => error.message));
    await python.dispose();
  `;
  const message = await run(folder, process.execPath, writeFile(folder, "main.mjs", script));
  return message.trim().replaceAll(folder, "/app").replaceAll(version, "VERSION");
}

test("each folder of npm/ that this C library can ask for is named when it is missing", async () => {
  const folder = bareProject();
  const otherLibc = isGlibc ? "-musl" : "-gnu";
  for (const name of readdirSync(join(root, "npm")).filter((each) => !each.endsWith(otherLibc))) {
    const { os, cpu } = JSON.parse(readFileSync(join(root, "npm", name, "package.json"), "utf8"));
    expect(await refusal(folder, { platform: os[0], arch: cpu[0] })).toBe(
      `Cannot load ipython-provisioner: it has no addon for ${name}\n\n` +
        "hint: install without `--omit=optional`. If you did, remove node_modules and package-lock.json, from which " +
        `npm can drop optional packages, and install again; or run \`npm install ipython-provisioner-${name}@VERSION\`. ` +
        "A bundle needs that package's .node and .guest files beside it",
    );
  }
});

test("node_modules from other systems is recognized, and none of its addons is loaded", async () => {
  const folder = bareProject();
  const others = readdirSync(join(root, "npm")).filter((name) => name !== PLATFORM);
  for (const other of others) writeFile(folder, addonFile(other), "for another machine");
  expect(await refusal(folder)).toBe(
    `Cannot load ipython-provisioner: it has no addon for ${PLATFORM}, only for ${others.join(" and ")}\n\n` +
      "hint: it was installed for another system. Remove node_modules and install again on this one, or run " +
      `\`npm install ipython-provisioner-${PLATFORM}@VERSION\``,
  );
});

test("a platform with no prebuilt addon is told how to build one", async () => {
  const folder = bareProject();
  expect(await refusal(folder, { platform: "freebsd", arch: "x64" })).toMatchInlineSnapshot(`
    "Cannot load ipython-provisioner: it has no addon for freebsd-x64; there are prebuilt ones for darwin-arm64, darwin-x64, linux-arm64-gnu, linux-arm64-musl, linux-x64-gnu, linux-x64-musl, win32-x64

    hint: install it from its git repository with Rust on PATH, which builds one"
  `);
});

test("an addon of another version is refused", async () => {
  const folder = bareProject();
  symlinkSync(join(root, ADDON), join(folder, "node_modules/ipython-provisioner", ADDON));
  expect(await refusal(folder)).toBe("42");
  writeFile(folder, "node_modules/ipython-provisioner/dist/common/version.js", 'export const version = "99.0.0";');
  expect(await refusal(folder)).toBe(
    "Cannot load ipython-provisioner: it is version 99.0.0, but the addon at " +
      `\`/app/node_modules/ipython-provisioner/${ADDON}\` is VERSION\n\n` +
      `hint: run \`npm install ipython-provisioner-${PLATFORM}@99.0.0\`; beside a bundle, copy the .node and .guest ` +
      "files again",
  );
});

test("a damaged addon is named, with the system's reason", async () => {
  const folder = bareProject();
  writeFile(folder, addonFile(), "cut short");
  expect(await refusal(folder)).toMatch(
    /^Cannot load .*: the system refuses the addon at `\/app\/.*\.node`: .+\n\nhint: the file may be damaged/s,
  );
});

test.runIf(isGlibc)("an addon that needs a newer glibc says so", async () => {
  const folder = bareProject();
  const future = readFileSync(join(root, ADDON), "latin1").replaceAll("GLIBC_2.29", "GLIBC_9.99");
  writeFileSync(writeFile(folder, addonFile()), future, "latin1");
  expect(await refusal(folder)).toMatch(/GLIBC_9\.99.*\n\nhint: this system's glibc is older than that addon's/s);
});
