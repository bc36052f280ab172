import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import type { ExecuteResult } from "ipython-provisioner";
import { describe, expect } from "vitest";
import {
  NO_FILE_MODES,
  NO_OUTPUT_IN_STORE,
  NO_START_WITHOUT_TEMP,
  run,
  skipIf,
  tempVariables,
  test,
  tracebackOf,
  writeFile,
} from "../support/index.js";

const LONG = '"HEAD" + "~" * 200_000 + "TAIL"';
const WHOLE = `HEAD${"~".repeat(200_000)}TAIL`;

const fullOutput = (cell: ExecuteResult) => readFileSync(`${cell.fullOutputPath}`, "utf8");

describe("maxOutputChars", () => {
  test.for<[string, string, (cell: ExecuteResult) => string | undefined]>([
    ["stdout", `print(${LONG})`, (cell) => cell.stdout],
    ["stderr", `import sys\nprint(${LONG}, file=sys.stderr)`, (cell) => cell.stderr],
    ["a result", LONG, (cell) => cell.result],
    ["an error's value", `raise ValueError(${LONG})`, (cell) => cell.error?.evalue],
    ["a traceback", `raise ValueError(${LONG})`, tracebackOf],
  ])("keeps the head and tail of %s and names a file with the whole", async ([, code, pick], { python }) => {
    const cell = await python.execute(code);
    const kept = `${pick(cell)}`;
    expect(kept.length).toBeLessThanOrEqual(65_536);
    expect(kept.length).toBeGreaterThan(60_000);
    expect([kept.includes("HEAD~~~"), kept.includes("~~~TAIL")]).toEqual([true, true]);
    expect(kept.replaceAll("~", "")).toContain(`${cell.fullOutputPath}`);
    expect(fullOutput(cell).includes(WHOLE)).toBe(true);
  });

  test("the marker says how much is missing", async ({ python }) => {
    const { stdout } = await run(python, 'print("~" * 200_000, end="")', { maxOutputChars: 1000 });
    const marker = stdout.replaceAll("~", "");
    expect(marker.replaceAll(",", "")).toContain(`${200_000 - (stdout.length - marker.length)}`);
  });

  test("text of exactly the limit is whole, and one more character is cut", async ({ provision }) => {
    const python = provision({ maxOutputChars: 1000 });
    const whole = await run(python, 'print("é" * 1000, end="")');
    expect([whole.stdout, whole.fullOutputPath]).toEqual(["é".repeat(1000), undefined]);
    const cut = await run(python, 'print("é" * 1001, end="")');
    expect(cut.stdout.length).toBeLessThanOrEqual(1000);
    expect(fullOutput(cut)).toBe("é".repeat(1001));
  });

  test("a cell's limit overrides the provisioner's", async ({ provision }) => {
    const cell = await run(provision({ maxOutputChars: 1000 }), `print(${LONG})\n${LONG}`, { maxOutputChars: 300_000 });
    expect([cell.stdout.length, cell.result?.length, cell.fullOutputPath]).toEqual([200_009, 200_010, undefined]);
  });

  test("a flood on one stream takes nothing from the others", async ({ python }) => {
    const cell = await run(python, `import sys\nprint(${LONG})\nprint("warned", file=sys.stderr)\n5`);
    expect([cell.stderr, cell.result]).toEqual(["warned\n", "5"]);
  });

  test.for([1000, 1001, 1002, 1003])("a cut at %d splits no character", async (maxOutputChars, { python }) => {
    const cell = await run(python, 'print("😀" * 5000)\n"😀" * 5000', { maxOutputChars });
    for (const text of [cell.stdout, `${cell.result}`]) {
      expect(text.length).toBeLessThanOrEqual(maxOutputChars);
      expect(text).not.toMatch(/[\p{Surrogate}\ufffd]/u);
    }
  });

  test("a tiny limit still names the file", async ({ python }) => {
    const cell = await run(python, `print(${LONG})`, { maxOutputChars: 10 });
    expect(cell.stdout).toContain(`${cell.fullOutputPath}`);
    expect(cell.stdout.length).toBeLessThan(500);
  });

  test("outputs are bounded too, even when the streams alternate", async ({ python }) => {
    const code =
      'import os\nfor _ in range(20_000):\n    os.write(1, b"o" * 50)\n    os.write(2, b"e" * 50)\n"r" * 10**6';
    const cell = await run(python, code, { maxOutputChars: 2000 });
    const streamed = (name: string) =>
      cell.outputs
        .map((output) => (output.type === "stream" && output.name === name ? output.data["text/plain"] : ""))
        .join("");
    expect([streamed("stdout"), streamed("stderr")]).toEqual([cell.stdout, cell.stderr]);
    expect(JSON.stringify(cell.outputs).length).toBeLessThan(20_000);
  });

  test("onStream still hears everything", async ({ python }) => {
    let streamed = "";
    const onStream = (chunk: string) => {
      streamed += chunk;
    };
    await run(python, `print(${LONG}, end="")`, { maxOutputChars: 1000, onStream });
    expect(streamed === WHOLE).toBe(true);
  });
});

describe("carriage returns", () => {
  test.for<[string, string, string]>([
    ["a redrawn line keeps its last state", "one\\n10%\\r50%\\r100%\\ntwo\\n", "one\n100%\ntwo\n"],
    ["a redraw that is never ended is kept", "\\r1/2\\r2/2", "2/2"],
  ])("%s", async ([, written, kept], { python }) => {
    expect((await run(python, `print("${written}", end="")`)).stdout).toBe(kept);
  });

  test("a trailing one erases nothing", async ({ python }) => {
    expect((await run(python, 'for n in (1, 2): print(f"{n}/2", end="\\r")')).stdout).toMatch(/^2\/2\r?$/);
  });

  test("Windows line ends erase nothing, even when split across writes", async ({ python }) => {
    const code = 'import os, time\nos.write(1, b"one\\r\\ntwo\\r")\ntime.sleep(0.06)\nos.write(1, b"\\nthree")';
    expect((await run(python, code)).stdout.split(/\r?\n/)).toEqual(["one", "two", "three"]);
  });

  test("a long progress bar is one line when kept, and raw when streamed", async ({ python }) => {
    let streamed = "";
    const onStream = (chunk: string) => {
      streamed += chunk;
    };
    const code = 'import sys\nfor n in range(1, 20_001): sys.stderr.write(f"\\rrow {n}")\nprint(file=sys.stderr)';
    expect((await run(python, code, { onStream })).stderr).toBe("row 20000\n");
    expect(streamed.split("\r")).toHaveLength(20_001);
  });
});

describe("the file with the whole text", () => {
  test("is private", async ({ python }) => {
    skipIf(...NO_FILE_MODES);
    const cell = await run(python, `print(${LONG})`);
    expect(statSync(`${cell.fullOutputPath}`).mode & 0o077).toBe(0);
  });

  test("belongs to one cell, and outlasts a restart", async ({ python }) => {
    const first = await run(python, 'print("a" * 100_000, end="")');
    await python.kill();
    const second = await run(python, 'print("b" * 100_000, end="")');
    expect([fullOutput(first) === "a".repeat(100_000), fullOutput(second) === "b".repeat(100_000)]).toEqual([
      true,
      true,
    ]);
  });

  test("is complete when the kernel dies", async ({ python }) => {
    expect(fullOutput(await python.execute(`import os\nprint(${LONG})\nos._exit(1)`)).includes(WHOLE)).toBe(true);
  });

  test("goes with the provisioner, folder and all", async ({ python }) => {
    const folder = dirname(`${(await run(python, `print(${LONG})`)).fullOutputPath}`);
    expect(existsSync(folder)).toBe(true);
    await python.dispose();
    expect(existsSync(folder)).toBe(false);
  });

  test("stays under the snapshotDir, where a later provisioner does not overwrite it", async ({
    dir,
    provision,
    skip,
  }) => {
    skip(...NO_OUTPUT_IN_STORE);
    const snapshotDir = join(dir, "state");
    const python = provision({ snapshotDir });
    const cell = await run(python, `print(${LONG}, end="")`);
    await python.dispose();
    await run(provision({ snapshotDir }), 'print("b" * 100_000)');
    expect(cell.fullOutputPath?.startsWith(snapshotDir + sep)).toBe(true);
    expect(fullOutput(cell) === WHOLE).toBe(true);
  });

  test("costs the cell nothing when it cannot be written", async ({ dir, startHost, skip }) => {
    skip(...NO_START_WITHOUT_TEMP);
    const script = `
      const { status, stdout, fullOutputPath } = await provision().execute(${JSON.stringify(`print(${LONG})`)});
      report({ status, ends: stdout.slice(0, 4) + stdout.slice(-5), fullOutputPath });
    `;
    const host = startHost(script, { env: tempVariables(join(writeFile(dir, "not-a-folder"), "tmp")) });
    expect(await host.next()).toEqual({ status: "ok", ends: "HEADTAIL\n" });
  });
});
