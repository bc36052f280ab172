import { type CellOutput, type ExecuteResult, formatForModel } from "ipython-provisioner";
import { expect } from "vitest";
import { py, test } from "../support/index.js";
import { seeded } from "../support/random.js";
import { filesNamedIn } from "./support.js";

type Random = ReturnType<typeof seeded>;

const namesOf = (random: Random) => Array.from({ length: 1 + random(2) * random(60) }, (_, n) => `variable_${n}`);

/** Each line of its text is unlike any other. */
function failedCell(random: Random) {
  const written: string[] = [];
  const text = () =>
    Array.from({ length: 1 + random([3, 30, 600][random(3)] ?? 0) }, () => {
      written.push(`<${written.length}${["x", "é", "😀"][random(3)]?.repeat(random(40))}>`);
      return `${written.at(-1)}\n`;
    }).join("");
  const outputs = Array.from({ length: random(7) }, (): CellOutput => {
    const data = { "text/plain": text() };
    return random(3) ? { type: "stream", name: random(2) ? "stdout" : "stderr", data } : { type: "display", data };
  });
  const evalue = random(4) ? "bad value" : `bad value\n${text().trim()}`;
  const traceback = ['  File "<cell 1>", line 1, in <module>', "    fail()", ...`ValueError: ${evalue}`.split("\n")];
  const lost = namesOf(random).map((name) => ({ name, reason: "no saved state" }));
  const cell: ExecuteResult = {
    ...{ stdout: "", stderr: "", durationMs: 1, executionCount: 1, outputs },
    ...(random(2) ? { status: "error" } : { status: "aborted", timedOut: true }),
    ...(random(2) ? { restart: { exact: false, reason: "crash", restored: namesOf(random), lost } } : {}),
    ...(random(3) ? {} : { backgroundOutput: text() }),
    error: { ename: "ValueError", evalue, traceback },
    changes: { added: namesOf(random), changed: namesOf(random), removed: [], unknown: [] },
  };
  return { cell, written };
}

test("no text passes its budget, however small, or splits a character", () => {
  const random = seeded(1);
  for (let round = 0; round < 300; round++) {
    const maxChars = 1 + random([20, 300, 3000][round % 3] ?? 0);
    const { text } = formatForModel(failedCell(random).cell, { maxChars });
    expect(text.length, `round ${round}`).toBeLessThanOrEqual(maxChars);
    expect(text).not.toMatch(/[\p{Surrogate}\ufffd]/u);
  }
});

test("status, error and state are whole, and every line is in the text or in the file that it names", () => {
  const random = seeded(2);
  for (let round = 0; round < 100; round++) {
    const { cell, written } = failedCell(random);
    const maxChars = 4000 + random(20_000);
    const { text } = formatForModel(cell, { maxChars });
    const whole = formatForModel(cell, { maxChars: 1e9 }).text.split("\n");
    const shown = new Set(text.split("\n"));
    const kept = new Set([...shown, ...filesNamedIn(text).split("\n")]);
    const vital = whole.filter((line) => !/^(<\d|\[background)/.test(line));
    expect(text.length).toBeLessThanOrEqual(maxChars);
    expect([...vital.filter((line) => !shown.has(line)), ...written.filter((line) => !kept.has(line))]).toEqual([]);
  }
});

test("long lists of names do not push the error out of a small budget", () => {
  const random = seeded(3);
  for (let round = 0; round < 100; round++) {
    const { cell } = failedCell(random);
    const { text } = formatForModel(cell, { maxChars: 700 + random(600) });
    expect(text).toContain("ValueError: bad value");
    expect(text).toContain("[state] The cell changed");
    expect(text.includes("<ipython_kernel_reset>")).toBe("restart" in cell);
  }
});

test("a file that holds only the background's text is not offered for the cell's own", async ({ python }) => {
  await python.execute(py`
    import threading
    go = threading.Event()
    (thread := threading.Thread(target=lambda: (go.wait(), [print("earlier", n) for n in range(10_000)]))).start()`);
  const mixed = await python.execute("go.set(); thread.join()\nfor n in range(3000): print('own', n)");
  const files = filesNamedIn(formatForModel(mixed, { maxChars: 3000 }).text);
  expect(files.includes("own 1500\n") && files.includes("earlier 5000\n")).toBe(true);
});

test("the file goes with its provisioner, and a result can still be formatted after that", async ({ python }) => {
  const cell = await python.execute("for n in range(3000): print(n)");
  const { text } = formatForModel(cell, { maxChars: 1000 });
  expect(filesNamedIn(text)).toBe(cell.stdout);
  await python.dispose();
  expect(() => filesNamedIn(text)).toThrow("ENOENT");
  expect(filesNamedIn(formatForModel(cell, { maxChars: 1000 }).text)).toBe(cell.stdout);
});
