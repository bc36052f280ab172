// The packages as a release would publish them, on a machine with no Rust.
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { needs } from "../confinement/needs.js";
import { writeFile } from "../support/files.js";
import { barePath, bun, INSTALL_TIMEOUT_MS, inherited, root, runner, temporaryFolder } from "./project.js";
import { type Listing, listFolder, listTarball, startRegistry } from "./registry.js";

const NAME = "ipython-provisioner";
const PASSED = "cell 42\njavascript 42\npython 42\nzod 42\n";
const PLATFORMS = readdirSync(join(root, "npm"));
const hasBun = needs("Bun", bun !== undefined);

let run: ReturnType<typeof runner>;
let registry: Awaited<ReturnType<typeof startRegistry>>;
let tarballs: { root: string; platform: string };
let ours: string;
/** Has installed the two tarballs with npm. */
let project: string;

/** The real manifest, around binaries that would not load. */
function standIn(platform: string): Listing {
  const folder = join(temporaryFolder(), "package");
  cpSync(join(root, "npm", platform), folder, { recursive: true });
  for (const ending of ["node", "guest"]) writeFile(folder, `${NAME}.${platform}.${ending}`, "for another machine");
  return listFolder(folder);
}

function newProject(): string {
  const folder = temporaryFolder();
  writeFile(folder, "package.json", "{}");
  cpSync(join(root, "scripts/release/trial.js"), join(folder, "trial.mjs"));
  return folder;
}

const platformPackagesIn = (folder: string) =>
  readdirSync(join(folder, "node_modules")).filter((name) => name.startsWith(`${NAME}-`));

/** Copies the two binaries as a zip file or a bundler's copy step would, without their mode bits. */
function copyBinaries(to: string): void {
  const from = join(project, "node_modules", ours);
  for (const name of readdirSync(from).filter((each) => /\.(node|guest)$/.test(each))) {
    cpSync(join(from, name), join(to, name));
    chmodSync(join(to, name), 0o644);
  }
}

beforeAll(async () => {
  const into = temporaryFolder();
  const staged = await runner(inherited)(root, "node", "scripts/release/stage.js", "--into", into, "root", "here");
  const [rootTarball = "", platform = ""] = staged.trim().split("\n");
  tarballs = { root: rootTarball, platform };
  const real = listTarball(platform);
  ours = real.manifest.name;
  const others = PLATFORMS.filter((name) => `${NAME}-${name}` !== ours).map(standIn);
  registry = await startRegistry([listTarball(rootTarball), real, ...others]);

  // Nothing is inherited, so no setting of this machine can lead to another registry, a cache or a compiler.
  const { XDG_CACHE_HOME } = process.env;
  run = runner({ PATH: barePath(), HOME: temporaryFolder(), XDG_CACHE_HOME, npm_config_registry: registry.url });
  project = newProject();
  await run(project, "npm", "install", "--no-audit", "--no-update-notifier", tarballs.root, tarballs.platform);
}, INSTALL_TIMEOUT_MS);

afterAll(() => registry?.close());

describe("the tarballs", () => {
  const installed = (...path: string[]) => join(project, "node_modules", ...path);

  test("the root has no binaries and no scripts, and asks for each platform package at its own version", () => {
    const manual = ["CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "README.md", "docs", "examples"];
    expect(readdirSync(installed(NAME)).sort()).toEqual([...manual, "dist", "index.d.ts", "package.json"].sort());
    const { version, scripts, optionalDependencies } = listTarball(tarballs.root).manifest as Record<string, unknown>;
    expect(scripts).toBeUndefined();
    expect(optionalDependencies).toEqual(Object.fromEntries(PLATFORMS.map((name) => [`${NAME}-${name}`, version])));
  });

  test("npm installs this machine's platform package alone, with the guest executable", () => {
    expect(platformPackagesIn(project)).toEqual([ours]);
    const guest = readdirSync(installed(ours)).find((name) => name.endsWith(".guest")) ?? "";
    expect(statSync(installed(ours, guest)).mode & 0o111).toBe(0o111);
  });

  test("the platform package has the licences of what its binaries embed", () => {
    const text = readFileSync(installed(ours, "THIRD-PARTY-LICENSES"), "utf8");
    for (const holder of ["Cloudpickle contributors", "Fabrice Bellard", "Tokio Contributors", "SQLite", "\nnapi 3"]) {
      expect(text).toContain(holder);
    }
    expect(text).not.toContain("proptest");
  });
});

describe("cells and scripts run", () => {
  test("on Node", async () => {
    expect(await run(project, "node", "trial.mjs")).toBe(PASSED);
  });

  test.runIf(hasBun)("on Bun", async () => {
    expect(await run(project, "bun", "trial.mjs")).toBe(PASSED);
  });

  test.runIf(hasBun)("after `bun add`, and with the packages of both C libraries installed", async () => {
    const folder = newProject();
    await run(folder, "bun", "add", NAME);
    expect(platformPackagesIn(folder)).toContain(ours);
    // As Bun and npm before 10 do, unless they know the `libc` field.
    const twin = ours.replace(/-gnu$|-musl$/, (libc) => (libc === "-gnu" ? "-musl" : "-gnu"));
    if (twin !== ours) writeFile(folder, `node_modules/${twin}/${twin.replace(`${NAME}-`, `${NAME}.`)}.node`, "no");
    expect(await run(folder, "bun", "trial.mjs")).toBe(PASSED);
    expect(await run(folder, "node", "trial.mjs")).toBe(PASSED);
  });
});

describe("a bundle runs cells and scripts", () => {
  async function esbuild(format: "esm" | "cjs", outfile: string, from = project): Promise<void> {
    const entryPoints = [join(from, "trial.mjs")];
    const { warnings } = await build({ entryPoints, bundle: true, platform: "node", format, outfile });
    expect(warnings).toEqual([]);
  }

  test.each([
    ["esm", "main.mjs"],
    ["cjs", "main.cjs"],
  ] as const)("from esbuild as %s, in its project, and shipped with only the two binaries", async (format, name) => {
    await esbuild(format, join(project, "out", name));
    expect(await run(project, "node", `out/${name}`)).toBe(PASSED);

    const shipped = temporaryFolder();
    cpSync(join(project, "out", name), join(shipped, name));
    await expect(run(shipped, "node", name)).rejects.toThrow(/no addon for .*A bundle needs that package's/s);
    copyBinaries(shipped);
    expect(await run(temporaryFolder(), "node", join(shipped, name))).toBe(PASSED);
  });

  test("where only the root package can see the platform package, as with pnpm", async () => {
    const folder = newProject();
    mkdirSync(join(folder, "node_modules"));
    symlinkSync(join(project, "node_modules", NAME), join(folder, "node_modules", NAME));
    await esbuild("esm", join(folder, "out/main.mjs"), folder);
    expect(await run(folder, "node", "out/main.mjs")).toBe(PASSED);
  });

  test.runIf(hasBun)("from `bun build`, in its project", async () => {
    await run(project, "bun", "build", "trial.mjs", "--target=bun", "--outfile=out/bun.js");
    expect(await run(project, "bun", "out/bun.js")).toBe(PASSED);
  });

  test.runIf(hasBun).each([
    { flags: ["--target=node", "--outfile=main.mjs"], command: ["node", "main.mjs"] },
    { flags: ["--target=node", "--format=cjs", "--outfile=main.cjs"], command: ["node", "main.cjs"] },
    { flags: ["--target=bun", "--format=cjs", "--outfile=main.cjs"], command: ["bun", "main.cjs"] },
    { flags: ["--compile", "--outfile=main"], command: ["./main"] },
  ])("from `bun build` with $flags, shipped with only the two binaries", async ({ flags, command }) => {
    const shipped = temporaryFolder();
    copyBinaries(shipped);
    await run(shipped, "bun", "build", join(project, "trial.mjs"), ...flags);
    // Bun writes the builder's paths into a CommonJS bundle, and the machine that runs it does not have them.
    renameSync(project, `${project}-away`);
    try {
      expect(await run(shipped, ...(command as [string, ...string[]]))).toBe(PASSED);
    } finally {
      renameSync(`${project}-away`, project);
    }
  });
});

describe("CommonJS", () => {
  test("`require` and `import` give the same classes, also through the CommonJS entry", async () => {
    const script = `
      const names = ["${NAME}", "./node_modules/${NAME}/dist/index.cjs"];
      import("${NAME}").then(({ PythonKernel }) => console.log(names.map((name) => require(name).PythonKernel === PythonKernel).join()));
    `;
    expect(await run(project, "node", writeFile(project, "same.cjs", script))).toBe("true,true\n");
  });

  test("TypeScript finds the types, even in its `node16` mode", async () => {
    const source = `
      import { type ExecuteResult, IpythonKernelProvisioner } from "${NAME}";
      import { CodeMode } from "${NAME}/code-mode";
      import extension from "${NAME}/pi";
      export const register: (api: never) => unknown = extension;
      export const cell: Promise<ExecuteResult> = new IpythonKernelProvisioner(".").execute("1");
      // @ts-expect-error: the types are real, and not \`any\`
      new CodeMode({ tools: 1 });
    `;
    const types = ["--typeRoots", join(root, "node_modules/@types"), "--types", "node", "--lib", "esnext"];
    const tsc = [join(root, "node_modules/typescript/bin/tsc"), "--noEmit", "--strict", "--skipLibCheck", ...types];
    expect(await run(project, "node", ...tsc, "--module", "node16", writeFile(project, "typed.cts", source))).toBe("");
  });
});

test(
  "after an install with `--omit=optional`, the command that the error gives mends it",
  async () => {
    const folder = newProject();
    const npm = (...args: string[]) => run(folder, "npm", ...args, "--no-audit", "--no-update-notifier");
    await npm("install", "--omit=optional", NAME);
    const message = await run(folder, "node", "trial.mjs").catch((error: Error) => error.message);
    expect(message).toContain("hint: install without `--omit=optional`");

    await npm("install", "--omit=optional", message.match(/`npm install (\S+)`/)?.[1] ?? "");
    expect(await run(folder, "node", "trial.mjs")).toBe(PASSED);
  },
  INSTALL_TIMEOUT_MS,
);
