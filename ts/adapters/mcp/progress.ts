import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import type { ServerContext } from "@modelcontextprotocol/server";
import { logFailure } from "../../native/log.js";

const INTERVAL_MS = 100;
const MESSAGE_CHARS = 2000;

/** Previews a call's output for a person. It skips what the client cannot keep up with: the reply has the rest. */
export class Progress {
  readonly #request: ServerContext["mcpReq"];
  #state: "idle" | "sending" | "closed";
  #unsent = "";
  #count = 0;

  constructor(request: ServerContext["mcpReq"]) {
    this.#request = request;
    this.#state = request._meta?.progressToken === undefined ? "closed" : "idle";
  }

  add(text: string): void {
    if (this.#state === "closed") return;
    this.#unsent = (this.#unsent + text).slice(-MESSAGE_CHARS);
    if (this.#state === "idle") void this.#send();
  }

  /** No notification may follow the reply. */
  close(): void {
    this.#state = "closed";
  }

  async #send(): Promise<void> {
    this.#state = "sending";
    while (this.#state === "sending" && this.#unsent) {
      // `add` may have cut a surrogate pair in half.
      const message = stripVTControlCharacters(this.#unsent).replace(/^\p{Cs}/u, "");
      this.#unsent = "";
      const params = { progressToken: this.#request._meta?.progressToken, progress: ++this.#count, message };
      await this.#request.notify({ method: "notifications/progress", params }).catch((error) => {
        logFailure("send an MCP progress notification", error);
        this.close();
      });
      await sleep(INTERVAL_MS);
    }
    if (this.#state === "sending") this.#state = "idle";
  }
}
