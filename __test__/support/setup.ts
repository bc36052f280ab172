// A worker runs one test file after another, since a new process for each would cost a tenth of the suite's time.
// This runs before each file.
import { afterAll, vi } from "vitest";

// Support modules have hooks and folders of their own, which every file that imports them needs anew.
vi.resetModules();

afterAll(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
  vi.unstubAllGlobals();
});
