import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { PACKAGE, tempVariables, test, waitUntil } from "../support/index.js";

const STAYS = "setInterval(() => {}, 1000);";
/** With its kernel gone, no supervisor is left to clean up after the host. */
const KEEPS_STATE = `
  const python = provision({ history: true });
  await python.execute("x = 7");
  await python.manager.snapshotState();
  await python.kill();`;

function temporaryIn(dir: string) {
  const TMPDIR = join(dir, "tmp");
  mkdirSync(TMPDIR);
  return { options: { env: tempVariables(TMPDIR) }, names: () => readdirSync(TMPDIR).sort() };
}

test.for([
  ["a provisioner's state", `${KEEPS_STATE} report("ready");`],
  [
    "the state of a fork under way",
    `${KEEPS_STATE}
    python.fork({ readyGate: new Promise(() => {}) });
    await python.execute("'after the export'");
    await python.kill();
    report("ready");`,
  ],
  [
    "the full text of a result that outlived its provisioner",
    `const { formatForModel } = await import(${JSON.stringify(PACKAGE)});
    const python = provision();
    const cell = await python.execute("print('long' * 1000)");
    await python.dispose();
    report(formatForModel(cell, { maxChars: 500 }).text);`,
  ],
])("the next host removes %s, left by one that was killed", async ([, script], { dir, startHost }) => {
  const { options, names } = temporaryIn(dir);
  const killed = startHost(`${STAYS} ${script}`, options);
  await killed.next();
  await killed.stop();
  const left = names();
  expect(left).not.toEqual([]);

  startHost(`${STAYS} await provision().ensure();`, options);
  await waitUntil(() => !names().some((name) => left.includes(name)));
});

test("a living host keeps its folder while another sweeps", async ({ dir, startHost }) => {
  const { options, names } = temporaryIn(dir);
  const goOn = join(dir, "go-on");
  const living = startHost(
    `import { existsSync } from "node:fs";
    ${KEEPS_STATE}
    report("ready");
    while (!existsSync(${JSON.stringify(goOn)})) await new Promise((resolve) => setTimeout(resolve, 10));
    report((await python.execute("x")).result);
    await python.dispose();`,
    options,
  );
  await living.next();
  const kept = names();
  const killed = startHost(`${STAYS} ${KEEPS_STATE} report("ready");`, options);
  await killed.next();
  await killed.stop();
  const left = names().filter((name) => !kept.includes(name));

  const isSwept = `!${JSON.stringify(left)}.some((name) => existsSync(process.env.TMPDIR + "/" + name))`;
  const sweeper = startHost(
    `import { existsSync } from "node:fs";
    const python = provision();
    await python.ensure();
    while (!(${isSwept})) await new Promise((resolve) => setTimeout(resolve, 10));
    await python.dispose();`,
    options,
  );
  await sweeper.exit;
  expect(names()).toEqual(kept);
  mkdirSync(goOn);
  expect(await living.next()).toBe("7");
  await living.exit;
  expect(names()).toEqual([]);
});
