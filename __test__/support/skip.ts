import { TestRunner } from "vitest";
import type { Skip } from "./platform.js";

/** Skips the running test with that reason. Unlike the context's `skip`, it also serves in a helper or `test.each`. */
export function skipIf(...[condition, reason]: Skip): void {
  if (!condition) return;
  const test = TestRunner.getCurrentTest();
  if (!test) throw new Error(`No test is running that could be skipped: ${reason}`);
  test.context.skip(reason);
}
