import { expect } from "vitest";
import { py, run, test } from "../support/index.js";

test("each variable is told in a few words, without modules and private names", async ({ python }) => {
  await run(
    python,
    py`
    import collections, datetime, time
    class Slow:
        def __init__(self): self.size, self._own = 1, 2
        def __repr__(self): time.sleep(600)
        __len__ = __str__ = __repr__
    def scale(frame, by=2, *, inplace=False): pass
    count, day, huge, nothing, slow, _private = 3, datetime.date(2020, 1, 2), 1 << 99_999, None, Slow(), 1
    rows, text, ages, empty = [1, "a", slow], "é" * 10**6, collections.Counter("aab"), set()`,
  );
  expect((await python.manager?.variables())?.map((each) => Object.values(each).join(" | "))).toMatchInlineSnapshot(`
    [
      "Slow | type | ",
      "ages | Counter | length 2, keys: 'a', 'b'",
      "count | int | 3",
      "day | date | datetime.date(2020, 1, 2)",
      "empty | set | length 0",
      "huge | int | int of 100000 bits",
      "nothing | NoneType | None",
      "rows | list | length 3: 1, 'a', <Slow>",
      "scale | function | (frame, by, inplace)",
      "slow | Slow | attributes: size",
      "text | str | length 1000000: 'éééééééééééééééééééééééééééééééééééééééé'...",
    ]
  `);
});

test("the list and each summary are bounded", async ({ python }) => {
  await run(python, 'globals().update({f"v{n:04}": ["x" * 999] * 999 for n in range(2000)})');
  const variables = (await python.manager?.variables()) ?? [];
  expect(variables).toHaveLength(501);
  expect(variables[0]?.summary).toHaveLength(200);
  expect(variables.at(-1)).toEqual({ name: "...", type: "", summary: "1500 more variables" });
});

test("there are none without a kernel, and none is started", async ({ python }) => {
  const kernel = await python.ensure();
  await kernel.kill();
  expect(await kernel.variables()).toEqual([]);
  expect(kernel.isRunning).toBe(false);
});
