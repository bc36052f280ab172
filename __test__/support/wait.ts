import { setTimeout as sleep } from "node:timers/promises";

export { sleep };

/** Polls for something that has no event of its own, such as a file or another process. */
export async function waitUntil(condition: () => boolean | Promise<boolean>, what = `${condition}`): Promise<void> {
  const deadline = Date.now() + 30_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}`);
    await sleep(10);
  }
}

/** For a fixture's teardown, which vitest would wait for without end. */
export function inTime(work: Promise<unknown>, what: string): Promise<unknown> {
  let timer: NodeJS.Timeout;
  const late = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`Gave up waiting for ${what}`)), 60_000);
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}

/** `Promise.withResolvers`, which Node 20 lacks. */
export function deferred<T = void>(): { promise: Promise<T>; resolve: (value: T) => void } {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** The error that a promise rejects with. */
export function rejection(promise: Promise<unknown>): Promise<Error> {
  return promise.then(
    (value) => Promise.reject(new Error(`Expected a rejection, but got ${JSON.stringify(value)}`)),
    (error) => error,
  );
}
