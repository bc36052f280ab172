import { expect } from "vitest";
import { printed, test } from "./support.js";

test("an evicted kernel comes back with its settings", async ({ manage }) => {
  const manager = manage({ maxKernels: 1 });
  const ada = await manager.get("ada");
  await ada.execute("import decimal\ndecimal.getcontext().prec = 3");
  await manager.get("bob");
  expect(ada.ready).toBe(false);
  expect(await printed(await manager.get("ada"), "decimal.Decimal(1) / 3")).toBe("0.333");
});
