import { join } from "node:path";
import { formatForModel } from "ipython-provisioner";
import { expect } from "vitest";
import { NO_LAUNCHERS, skipIf, writeFile } from "../support/index.js";
import { test, userEnvironment } from "./support.js";

test("a missing module's error says what is true of it", async ({ dir, provision }) => {
  writeFile(dir, "src/shop/__init__.py");
  const python = provision({ python: userEnvironment(dir).python });
  const install = (name: string) => [`To install it, run \`%pip install ${name}\` in a cell.`];
  const expected = {
    "sklearn.linear_model": install("scikit-learn"),
    PIL: install("pillow"),
    old_pie: install("old-pie"),
    shop: [`That module is in ${join(dir, "src")}, which is not on \`sys.path\`.`],
    winreg: undefined,
    _absent: undefined,
    "json.absent": undefined,
  };
  for (const [module, notices] of Object.entries(expected)) {
    expect((await python.execute(`import ${module}`)).notices, module).toEqual(notices);
  }
  const cell = await python.execute("import yaml");
  expect(cell.error?.evalue).toBe("No module named 'yaml'");
  expect(formatForModel(cell).text).toMatch(/import yaml\n\[To install it, run `%pip install pyyaml` in a cell.]$/);
});

test("behind a launcher it does not send the model to %pip", async ({ dir, provision }) => {
  skipIf(...NO_LAUNCHERS);
  const python = provision({ python: userEnvironment(dir).python, launcher: ["/bin/sh", "-c", 'eval "$*"', "sh"] });
  expect((await python.execute("import bs4")).notices).toEqual([
    "`%pip` cannot install here: beautifulsoup4 has to be added to the kernel's interpreter.",
  ]);
});
