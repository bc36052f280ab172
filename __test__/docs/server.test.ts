import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { expect, onTestFinished } from "vitest";
import { SLEEPS, signalProcess, test } from "../support/index.js";
import { ROOT } from "./pages.js";

async function serve(folder: string) {
  const child = spawn(process.execPath, [join(ROOT, "examples/server/index.js"), folder, "0"], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const [url] = await once(createInterface(child.stdout), "line");
  const ask = (method: string, path: string, body?: string, headers = {}) =>
    fetch(`${url}/conversations${path}`, { method, body, headers });
  return {
    ask,
    /** Gives the last line of the reply, and shows the others to `onOutput`. */
    async say(id: string, message: object, onOutput?: (output: string) => unknown) {
      const { body } = await ask("POST", `/${id}/messages`, JSON.stringify(message));
      for await (const line of createInterface(Readable.fromWeb(body as never))) {
        const parsed = JSON.parse(line);
        if (parsed.output === undefined) return parsed;
        onOutput?.(parsed.output);
      }
    },
    async end(signal: NodeJS.Signals) {
      signalProcess(child.pid, signal);
      return (await once(child, "exit"))[0];
    },
  };
}

test("the example server keeps a conversation through a restart, until it is deleted", { timeout: 120_000 }, async ({
  dir,
}) => {
  const rows = Array.from({ length: 200_000 }, (_, n) => `${["Zürich", "Oslo"][n % 2]},${n}\r\n`);
  let server = await serve(dir);
  await server.ask("PUT", "/ann/files/sales%20caf%C3%A9.csv", `\ufeffcity,amount\r\n${rows.join("")}`);
  await server.say("ann", { code: "sales = pd.read_csv('sales café.csv')" });
  const report = (how: string) => `sales = sales.groupby('city').amount.${how}()\nsales.to_csv('report.csv')`;
  expect(await server.say("ann", { code: report("min") })).toMatchObject({
    message: 2,
    files: [{ path: "report.csv", change: "created" }],
  });

  const stopped = await server.say("ann", { code: `open('junk', 'w').close()\n${SLEEPS}` }, () =>
    server.ask("POST", "/ann/stop"),
  );
  expect(stopped).toMatchObject({ status: "aborted", text: expect.stringContaining("ready") });
  expect((await server.ask("GET", "/bob/files/report.csv")).status).toBe(404);
  expect((await server.ask("GET", "/ann/files/..%2Fid.json")).status).toBe(403);
  expect((await server.ask("POST", "/ann/messages", "{")).status).toBe(400);
  expect((await server.ask("DELETE", "/ann", undefined, { origin: "https://example.com" })).status).toBe(403);

  let ended: Promise<unknown> | undefined;
  const last = await server.say("ann", { code: "print('ready')\n__import__('time').sleep(0.5)\nlate = 7" }, () => {
    ended ??= server.end("SIGTERM");
  });
  expect([last.status, await ended]).toEqual(["ok", 0]);

  server = await serve(dir);
  expect((await server.say("ann", { code: "late * len(sales)" })).text).toBe("14");
  expect((await server.say("ann", { code: report("max"), replaces: 2 })).status).toBe("ok");
  expect(await (await server.ask("GET", "/ann/files/report.csv")).text()).toBe(
    "city,amount\nOslo,199999\nZürich,199998\n",
  );
  expect(await (await server.ask("GET", "/ann/files")).json()).toMatchObject([
    { path: "report.csv" },
    { path: "sales café.csv" },
  ]);
  expect(await (await server.ask("GET", "/ann/messages")).json()).toMatchObject([{ cell: 1 }, { cell: 6 }]);

  await Promise.all(["ann", "bob"].map((id) => server.ask("DELETE", `/${id}`)));
  expect([await (await server.ask("GET", "")).json(), readdirSync(dir)]).toEqual([[], []]);
  expect(await server.end("SIGTERM")).toBe(0);
});
