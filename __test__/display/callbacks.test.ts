import { expect } from "vitest";
import { NO_FAST_PIPES, py, run, skipIf, test, waitForFile, writeFile } from "../support/index.js";

const upTo = (count: number) => Array.from({ length: count }, (_, n) => `${n}`);

test("onDisplay hears a display while the cell still runs", async ({ python, dir }) => {
  const heard: unknown[] = [];
  const onDisplay = (output: unknown) => {
    heard.push(output);
    writeFile(dir, "seen");
  };
  await run(python, `display([1])\n${waitForFile("seen")}`, { onDisplay });
  expect(heard).toEqual([{ type: "display", data: { "text/plain": "[1]", "application/json": [1] } }]);
});

test("onEvent hears an event while the cell still runs", async ({ python, dir }) => {
  const cell = await python.execute(`log("x")\n${waitForFile("seen")}`, { onEvent: () => writeFile(dir, "seen") });
  expect(cell.status).toBe("ok");
});

test("5,000 displays have all been heard, in order, when the promise settles", async ({ python }) => {
  skipIf(...NO_FAST_PIPES);
  const heard: unknown[] = [];
  await python.execute("for n in range(5000): display(n)", { onDisplay: ({ data }) => heard.push(data["text/plain"]) });
  expect(heard).toEqual(upTo(5000));
});

test("5,000 events have all been heard, in order, when the promise settles", async ({ python }) => {
  const heard: unknown[] = [];
  await python.execute("for n in range(5000): log(n)", { onEvent: (event) => heard.push(event) });
  expect(heard).toEqual(upTo(5000).map((message) => ({ type: "log", message })));
});

test("callbacks of different kinds run in the order of the program", async ({ python }) => {
  const heard: string[] = [];
  await run(python, "for n in range(500):\n    print(n, end='')\n    display(n)\n    log(n)", {
    onStream: () => heard.push("print"),
    onDisplay: () => heard.push("display"),
    onEvent: () => heard.push("log"),
  });
  expect(heard).toEqual(upTo(500).flatMap(() => ["print", "display", "log"]));
});

test("what was displayed before the kernel died is heard and kept", async ({ python }) => {
  let heard = 0;
  const cell = await python.execute("import os\ndisplay(1)\nos._exit(3)", { onDisplay: () => heard++ });
  expect([heard, cell.outputs[0]?.type, cell.error?.ename]).toEqual([1, "display", "KernelDied"]);
});

test("an earlier cell's task does not display into the running cell", async ({ python }) => {
  await run(
    python,
    py`
      go = asyncio.Event()
      async def later():
          await go.wait()
          display("late")
      task = asyncio.create_task(later())
    `,
  );
  const cell = await run(python, "go.set()\nawait task");
  expect(cell.outputs).toEqual([]);
  expect(cell.backgroundOutput).toContain("late");
});

test.for<[string, string]>([
  ["onDisplay", "display"],
  ["onEvent", "log"],
])("an %s that throws is reported once, and the cell goes on", async ([callback, helper], { startHost }) => {
  const host = startHost(`
    const warnings = [];
    process.on("warning", (warning) => warnings.push(warning.message));
    const python = provision();
    const cell = await python.execute("for n in range(3): ${helper}(n)\\n5", { ${callback}() { throw new Error("boom"); } });
    await python.dispose();
    await new Promise(setImmediate);
    report({ result: cell.result, warnings });
  `);
  expect(await host.next()).toEqual({ result: "5", warnings: [expect.stringContaining("boom")] });
});
