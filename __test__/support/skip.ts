import { TestRunner } from "vitest";
import {
  NO_FORK,
  NO_POSIX_MODULE,
  NO_POSIX_SHELL,
  NO_RESOURCE_LIMITS,
  NO_SIGNALS,
  NO_SPECIAL_FILES,
  type Skip,
} from "./platform.js";

/** Skips the running test with that reason. Unlike the context's `skip`, it also serves in a helper or `test.each`. */
export function skipIf(...[condition, reason]: Skip): void {
  if (!condition) return;
  const test = TestRunner.getCurrentTest();
  if (!test) throw new Error(`No test is running that could be skipped: ${reason}`);
  test.context.skip(reason);
}

/** Python that cannot run on every system, and why not. */
const UNPORTABLE: [RegExp, Skip][] = [
  [/^%%(ba)?sh\b|run_cell_magic\(.bash/m, NO_POSIX_SHELL],
  [/\bos\.(fork|register_at_fork|wait)\b|get_context\(.fork/, NO_FORK],
  [/\bSIG(ALRM|CHLD|CONT|HUP|KILL|PIPE|STOP|URG|USR1)\b|\bpthread_|\bos\.kill(pg)?\(|\bsend_signal\b/, NO_SIGNALS],
  [/\b[gs]etrlimit\b/, NO_RESOURCE_LIMITS],
  [/["' ]\/(dev|proc)\/|\bmkfifo\b|\bAF_UNIX\b/, NO_SPECIAL_FILES],
  [/\b(fcntl|termios|getpgid|getsid|setsid|getuid|getrusage|posix_spawn)\b/, NO_POSIX_MODULE],
];

/** Skips the running test if `code` uses what this system's Python lacks. */
export function skipIfUnportable(code: string): void {
  for (const [pattern, skip] of UNPORTABLE) if (skip[0] && pattern.test(code)) skipIf(...skip);
}
