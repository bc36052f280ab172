import { expect } from "vitest";
import { test } from "../support/index.js";

test("a failure that no caller sees goes to the log, without its message", async ({ startHost }) => {
  const script = `
    const readyGate = Promise.reject(Object.assign(new Error("a secret"), { code: "EGATE" }));
    const python = new IpythonKernelProvisioner(".", { readyGate });
    await python.ensure();
    await python.dispose();`;
  const host = startHost(script, { env: { IPYTHON_PROVISIONER_LOG: "warn" } });
  expect((await host.exit).code).toBe(0);
  expect(host.stderr).toMatch(/could not pass `readyGate`.*EGATE/);
  expect(host.stderr).not.toContain("secret");
});
