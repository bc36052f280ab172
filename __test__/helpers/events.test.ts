import { join } from "node:path";
import { expect } from "vitest";
import { evaluate, eventsOf, fetchValue, pythonLine, run, test, writeFile } from "../support/index.js";

const status = (event: object) => ({ type: "status", event });

test("env() gives every variable, sorted", async ({ provision }) => {
  const python = provision({ env: { ZZ: "last", AA: "first" } });
  expect(await evaluate(python, "import os\nlist(env().items()) == sorted(os.environ.items())")).toBe("True");
});

test("env(key) gives the value, or None", async ({ provision }) => {
  expect(await fetchValue(provision({ env: { KEY: "v" } }), "env('KEY'), env('NO_SUCH_KEY')")).toEqual(["v", null]);
});

test.for(["v", ""])("env(key, %j) sets the value for commands too, and returns it", async (value, { python }) => {
  const both = `env('KEY', '${value}'), (await bash(${pythonLine("import os; print(os.environ['KEY'])")})).output`;
  expect(await fetchValue(python, both)).toEqual([value, `${value}\n`]);
});

test("log and phase are events, and not output", async ({ python }) => {
  const code = "phase('Load')\nlog('é')\nlog(3)";
  expect(await eventsOf(python, code)).toEqual([
    { type: "phase", title: "Load" },
    { type: "log", message: "é" },
    { type: "log", message: "3" },
  ]);
  expect((await run(python, code)).outputs).toEqual([]);
});

test("read reports its path, its length and 500 characters", async ({ python, dir }) => {
  const path = writeFile(dir, "f", "é".repeat(600));
  expect(await eventsOf(python, "read('f')")).toEqual([
    status({ op: "read", path, chars: 600, preview: "é".repeat(500) }),
  ]);
});

test.for(["write('f', 'éé\\n')", "%%writefile f\néé"])(
  "%j reports its path and length",
  async (code, { python, dir }) => {
    expect(await eventsOf(python, code)).toEqual([status({ op: "write", path: join(dir, "f"), chars: 3 })]);
  },
);

test("%cd reports the new folder", async ({ python, dir }) => {
  writeFile(dir, "sub/f");
  expect(await eventsOf(python, "%cd sub")).toEqual([status({ op: "cd", path: join(dir, "sub") })]);
});

test.for(["env('KEY', 'secret')\nenv('KEY')", "%env KEY=secret\n%env KEY"])(
  "%j reports the key and never the value",
  async (code, { python }) => {
    expect(await eventsOf(python, code)).toEqual(
      ["set", "get"].map((action) => status({ op: "env", key: "KEY", action })),
    );
  },
);

test("env() reports a count and the first 20 keys", async ({ provision }) => {
  const python = provision({ env: Object.fromEntries(Array.from({ length: 30 }, (_, n) => [`K${n}`, "secret"])) });
  const keys = await fetchValue<string[]>(python, "list(env())");
  expect(await eventsOf(python, "env()")).toEqual([status({ op: "env", count: keys.length, keys: keys.slice(0, 20) })]);
});

test("statusEvents: false leaves only log and phase", async ({ provision }) => {
  const events = await eventsOf(
    provision({ statusEvents: false }),
    "read(write('f', 'x'))\nenv()\n%cd .\nlog('a')\nphase('b')",
  );
  expect(events).toEqual([
    { type: "log", message: "a" },
    { type: "phase", title: "b" },
  ]);
});

test("events from the threads of parallel() reach the cell's onEvent", async ({ python }) => {
  expect(await eventsOf(python, "pipeline(range(20), log)")).toHaveLength(20);
});
