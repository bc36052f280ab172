import { join } from "node:path";
import type { ExecuteOptions, ExecuteResult } from "ipython-provisioner";
import { expect } from "vitest";
import { type Runner, run } from "./cells.js";
import { IS_WINDOWS } from "./platform.js";
import { skipIfUnportable } from "./skip.js";

/** Python source as a template: backslashes are Python's, and the indentation of the first line is taken off all. */
export function py(template: TemplateStringsArray, ...values: unknown[]): string {
  const text = String.raw(template, ...values);
  const margin = /^\n */.exec(text)?.[0];
  return margin ? text.replaceAll(margin, "\n").trim() : text;
}

/** The value of a Python expression, by way of JSON. */
export async function fetchValue<T = unknown>(python: Runner, expression: string, options?: ExecuteOptions) {
  const cell = await run(python, `print(__import__("json").dumps((${expression})))`, options);
  return JSON.parse(cell.stdout) as T;
}

/** `Name: message` of the exception that a cell must raise. */
export async function failure(python: Runner, code: string, options?: ExecuteOptions): Promise<string> {
  skipIfUnportable(code);
  const cell = await python.execute(code, options);
  expect(cell.status, `${cell.result}\n${cell.stdout}${cell.stderr}`).toBe("error");
  return `${cell.error?.ename}: ${cell.error?.evalue}`;
}

export const displaysOf = (cell: ExecuteResult) =>
  cell.outputs.flatMap((output) => (output.type === "display" ? [output.data] : []));

/** The bundle of the final expression. */
export const resultOf = (cell: ExecuteResult) =>
  cell.outputs.flatMap((output) => (output.type === "result" ? [output.data] : []))[0];

/** What `onEvent` hears during a cell that must succeed. */
export async function eventsOf(python: Runner, code: string): Promise<unknown[]> {
  const events: unknown[] = [];
  await run(python, code, { onEvent: (event) => events.push(event) });
  return events;
}

/** Windows cannot list them, so there the lowest free number stands for the count. */
const COUNT_OF_DESCRIPTORS = IS_WINDOWS
  ? '(lambda os: (fd := os.dup(0), os.close(fd))[0])(__import__("os"))'
  : 'len(__import__("os").listdir("/dev/fd"))';

/** The kernel's open descriptors and threads, to show that something leaves none behind. */
export const resourcesOf = (python: Runner) =>
  fetchValue<{ descriptors: number; threads: number }>(
    python,
    `{"descriptors": ${COUNT_OF_DESCRIPTORS}, "threads": __import__("_thread")._count()}`,
  );

/** A path as Python's `repr` gives it, which also serves as a literal in a cell. */
export const pyPath = (...parts: string[]): string => `'${join(...parts).replaceAll("\\", "\\\\")}'`;
