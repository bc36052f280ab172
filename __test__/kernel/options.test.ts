import type { ExecuteOptions } from "ipython-provisioner";
import { expect } from "vitest";
import { evaluate, hasFile, type ProvisionerOptions, rejection, test } from "../support/index.js";

type WrongOption = [name: string, value: unknown, kind: ErrorConstructor, echo: string];

const WRONG_LIMITS: WrongOption[] = [
  ["timeoutMs", "soon", TypeError, "soon"],
  ["timeoutMs", -5, RangeError, "-5"],
  ["killAfterMs", -250, RangeError, "-250"],
  ["killAfterMs", true, TypeError, "true"],
  ["maxOutputChars", -1, RangeError, "-1"],
  ["maxOutputChars", "lots", TypeError, "lots"],
];

function expectExplained(error: unknown, [name, , kind, echo]: WrongOption) {
  expect(error).toBeInstanceOf(kind);
  const { message } = error as Error;
  expect(message).toContain(name);
  expect(message).toContain(echo);
  expect(message).toMatch(/must be|expected|^hint: /im);
}

test.for<WrongOption>([
  ...WRONG_LIMITS,
  ["python", 312, TypeError, "312"],
  ["env", "A=1", TypeError, "A=1"],
  ["env", { PORT: 8080 }, TypeError, "8080"],
  ["inheritEnv", "PATH", TypeError, "PATH"],
  ["sessionId", 17, TypeError, "17"],
  ["bootstrapCode", ["import os"], TypeError, "import os"],
  ["startupTimeoutMs", -30, RangeError, "-30"],
])("the constructor refuses %s set to %j", async (wrong, { provision }) => {
  const construct = async () => provision({ [wrong[0]]: wrong[1] });
  expectExplained(await rejection(construct()), wrong);
});

test.for<WrongOption>([
  ...WRONG_LIMITS,
  ["onStream", "console.log", TypeError, "console.log"],
  ["signal", "SIGINT", TypeError, "SIGINT"],
])("execute rejects %s set to %j and runs nothing", async (wrong, { dir, python }) => {
  expectExplained(await rejection(python.execute('open("ran", "w")', { [wrong[0]]: wrong[1] })), wrong);
  expect(await evaluate(python, "1 + 1")).toBe("2");
  expect(hasFile(dir, "ran")).toBe(false);
});

test("a limit that is not a number is echoed as NaN", async ({ python }) => {
  await expect(python.execute("1", { timeoutMs: Number.NaN })).rejects.toThrow(/timeoutMs.*NaN/s);
});

test("a cwd that is not a string is refused", ({ provision }) => {
  expect(() => provision({}, 404 as never)).toThrow(/cwd.*404/s);
});

test("code that is not a string is refused", async ({ python }) => {
  await expect(python.execute(404 as never)).rejects.toThrow(/code.*404/s);
});

test("unknown keys are ignored, even those that cannot be copied", async ({ provision }) => {
  const foreign: Record<string, unknown> = { model: "large", render: () => {}, budget: 10n };
  foreign.self = foreign;
  const cell = await provision(foreign as ProvisionerOptions).execute("1 + 1", foreign as ExecuteOptions);
  expect(cell.result).toBe("2");
});

test("undefined counts as absent", async ({ provision }) => {
  const absent = (names: string) => Object.fromEntries(names.split(" ").map((name) => [name, undefined]));
  const python = provision({
    ...absent("python env inheritEnv sessionId readyGate bootstrapCode startupTimeoutMs timeoutMs snapshotDir"),
    maxOutputChars: 1000,
  });
  const cell = await python.execute('print("x" * 5000)', absent("signal onStream killAfterMs maxOutputChars"));
  expect(cell.status).toBe("ok");
  expect(cell.stdout.length).toBeLessThanOrEqual(1000);
});

test.for([
  ["in characters", "x".repeat(16 * 2 ** 20)],
  ["only in bytes", "€".repeat(6 * 2 ** 20)],
])("source over 16 MiB %s is refused with the limit and a remedy", async ([, filler], { python }) => {
  await python.execute("keep = 7");
  const { message } = await rejection(python.execute(`# ${filler}`));
  expect(message).toContain("16 MiB");
  expect(message).toMatch(/^hint: /m);
  expect(await evaluate(python, "keep")).toBe("7");
});

test("source just under 16 MiB runs", async ({ python }) => {
  const size = 16 * 2 ** 20 - 100;
  expect(await evaluate(python, `len("${"x".repeat(size)}")`)).toBe(`${size}`);
});
