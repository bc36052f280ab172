import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll } from "vitest";
import { deferred, makeTempDir, PYTHON, removeDir } from "../support/index.js";

/** The folder of what `wheels.py` builds. */
export const WHEELS = makeTempDir();
execFileSync(PYTHON, [fileURLToPath(new URL("wheels.py", import.meta.url)), WHEELS]);
afterAll(() => removeDir(WHEELS));

export const wheelOf = (release: string): string => join(WHEELS, `${release}-py3-none-any.whl`);

/** Serves those wheels on the loopback interface, at an address that no cache has seen. */
export class PackageIndex {
  url = "";
  readonly requests: string[] = [];
  /** Releases that are not published yet, such as `apple-2.0`. */
  hidden: string[] = [];
  #hold: { pattern: RegExp; arrive: (response: ServerResponse) => void; released: Promise<void> } | undefined;

  readonly #server = createServer(async ({ url = "" }, response) => {
    const path = url.split("/").slice(2).join("/");
    this.requests.push(path);
    if (this.#hold?.pattern.test(path)) {
      this.#hold.arrive(response);
      await this.#hold.released;
    }
    const body = this.#content(path);
    const headers = { "content-type": "text/html", "content-length": body.length, "cache-control": "no-store" };
    response.writeHead(body.length > 0 ? 200 : 404, headers).end(body);
  });

  async listen(): Promise<void> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/${randomUUID()}`;
  }

  /** Answers no request that matches until `release()`. `dropped` settles when the first one's client has gone. */
  hold(pattern: RegExp) {
    const [reached, dropped, released] = [deferred(), deferred(), deferred()];
    const arrive = (response: ServerResponse) => {
      response.socket?.on("close", () => dropped.resolve());
      reached.resolve();
    };
    this.#hold = { pattern, arrive, released: released.promise };
    return { reached: reached.promise, dropped: dropped.promise, release: () => released.resolve() };
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  /** A wheel, or a project's page. The pages offer metadata, so that only an install asks for a wheel. */
  #content(path: string): Buffer {
    const files = readdirSync(WHEELS).filter((file) => !this.hidden.some((release) => file.startsWith(release)));
    const wheel = files.find((file) => path.startsWith(file));
    if (wheel) {
      const bytes = readFileSync(join(WHEELS, wheel));
      // The wheels are not compressed.
      return path === wheel ? bytes : Buffer.from(/Metadata-Version.*?\n(?=PK)/s.exec(bytes.toString())?.[0] ?? "");
    }
    const own = files.filter((file) => file.startsWith(path.replace("-", "_").replace("/", "-")));
    return Buffer.from(own.map((file) => `<a href="../${file}" data-core-metadata="true">${file}</a>`).join("\n"));
  }
}
